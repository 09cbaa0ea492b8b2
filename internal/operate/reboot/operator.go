// Package reboot takes machines down and up again, in turn and drained, while the cluster
// goes on: into the system on their disk, into a newer one, or into the installer. Each node lifts its own cordon when
// it is back, so a run can be interrupted at any point.
package reboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/bmc"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/localdata"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Operator reboots and reimages the machines of one cluster.
type Operator struct {
	Fleet   *fleet.Fleet
	Armings *arming.Store
	// Results gets a line for each node that is dealt with, and Progress the findings and the steps.
	Results, Progress io.Writer
	// Confirm asks a question, and returns an error unless the answer is yes.
	Confirm func(question string) error
	// Timeout bounds each wait that follows the question; zero means never to give up.
	Timeout time.Duration
	// DeleteLocalData is the consent to lose pods without a controller, and volumes outside a node's disks.
	DeleteLocalData bool
	// Snapshots is the folder that gets one before an etcd node is reimaged.
	Snapshots string
	// BMCs are those of the nodes that have one, by name.
	BMCs map[string]*bmc.Controller
	// Parallel is how many workers may be down at once. Zero means one.
	Parallel int
}

// writing keeps apart the lines of nodes that are taken side by side.
var writing sync.Mutex

func (o *Operator) say(format string, args ...any) {
	writing.Lock()
	defer writing.Unlock()
	fmt.Fprintf(o.Progress, format+"\n", args...)
}

// survey asks some nodes, and all that the cluster rests on.
func (o *Operator) survey(ctx context.Context, nodes ...fleet.Node) fleet.Answers {
	return o.Fleet.Survey(ctx, o.Fleet.Where(func(n fleet.Node) bool {
		return isCore(n) || among(nodes, n)
	}))
}

func among(nodes []fleet.Node, node fleet.Node) bool {
	return slices.ContainsFunc(nodes, func(n fleet.Node) bool { return n.Name == node.Name })
}

// drainOf uses another node's API server if there is one. It reports false if none is ready.
func (o *Operator) drainOf(node fleet.Node, answers fleet.Answers) (drain.Node, bool, error) {
	planes := answers.Where(fleet.Answer.Serves).Nodes()
	if len(planes) == 0 {
		return drain.Node{}, false, nil
	}
	via := planes[0]
	if via.Name == node.Name {
		via = planes[len(planes)-1]
	}
	api, err := o.Fleet.Kubernetes(via)
	return drain.Node{API: api, Name: node.Name, EvictBare: o.DeleteLocalData}, err == nil, err
}

// review makes every check that needs no change, and says what the restarts will cost.
func (o *Operator) review(ctx context.Context, restarts []*restart, answers fleet.Answers) error {
	if len(restarts) == 0 {
		return nil
	}
	if err := o.noRollout(ctx, answers); err != nil {
		return err
	}
	var costs []string
	for _, r := range restarts {
		now := answers.Of(r.node)
		if holdsData(now) && r.losesEtcd(now) && hasEtcdDisk(r.install) {
			o.say("%s does not use the etcdDisk that is now declared, so its etcd data is not kept.", r.node)
		}
		cost, err := answers.Spare(r.node, r.absence(now))
		if err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		if r.undrained = !slices.ContainsFunc(answers, fleet.Answer.Serves); r.undrained {
			cost = "No API server is ready, so no pod can be moved away first."
		}
		if cost != "" && !slices.Contains(costs, cost) {
			costs = append(costs, cost)
		}
	}
	for _, cost := range costs {
		o.say("%s", cost)
	}
	return nil
}

// reviewData lists what exists only on the nodes, and refuses to lose it without consent. The silent
// nodes are wiped without a drain.
func (o *Operator) reviewData(ctx context.Context, restarts []*restart, silent, answers fleet.Answers) error {
	var sites []localdata.Site
	for _, r := range restarts {
		sites = append(sites, localdata.Site{Node: r.node, Drained: true, Wiped: r.install != nil})
	}
	planes := answers.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		// Where none answers, this may be a first install.
		if i := slices.IndexFunc(sites, func(s localdata.Site) bool { return s.Wiped && s.Node.Has(pki.Worker) }); i >= 0 && !o.DeleteLocalData {
			return fmt.Errorf("without an API server the local volumes of %s cannot be listed, so nothing was changed; "+
				"pass --%s to wipe it all the same", sites[i].Node, localdata.Flag)
		}
		return nil
	}
	for _, a := range silent {
		sites = append(sites, localdata.Site{Node: a.Node, Wiped: true})
	}
	found, err := localdata.Find(ctx, o.Fleet, planes[0].Node, sites)
	for _, sentence := range found.Sentences() {
		o.say("%s", sentence)
	}
	if err = cmp.Or(err, found.Refusal(o.DeleteLocalData)); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

// noRollout keeps a reboot out of a node's trial of a plan, which it would fail. A control plane
// without etcd quorum cannot say, but neither can it give a node its turn.
func (o *Operator) noRollout(ctx context.Context, answers fleet.Answers) error {
	planes := answers.Where(func(a fleet.Answer) bool { return a.Serves() && a.Done(nodeapi.StepEtcd) })
	if len(planes) == 0 {
		return nil
	}
	switch rollout, _, err := o.Fleet.Rollout(ctx, planes.Nodes()); {
	case err != nil:
		return fmt.Errorf("asking whether a rollout is changing the nodes: %w; nothing was changed", err)
	case rollout.State == nodeapi.RolloutMoving:
		return fmt.Errorf("rollout %d is changing the nodes, so nothing was changed; follow it with `rekindle status`, and try again when it has ended", rollout.ID)
	}
	return nil
}

// restartAll begins no other node once one has failed, so that a fault costs few. Those that the cluster rests on come first, and go alone.
func (o *Operator) restartAll(ctx context.Context, restarts []*restart, outcome string) (failed error) {
	ended, running := make(chan error), 0
	for len(restarts) > 0 && failed == nil || running > 0 {
		if len(restarts) == 0 || failed != nil || running >= max(o.Parallel, 1) {
			failed, running = errors.Join(failed, <-ended), running-1
			continue
		}
		r := restarts[0]
		restarts = restarts[1:]
		take := func() error {
			began := time.Now()
			if err := r.take(ctx); err != nil {
				return err
			}
			writing.Lock()
			defer writing.Unlock()
			fmt.Fprintf(o.Results, "%s is %s and back, after %s.\n", r.node, outcome, time.Since(began).Round(time.Second))
			return nil
		}
		if isCore(r.node) {
			failed = take()
		} else {
			running++
			go func() { ended <- take() }()
		}
	}
	return untouched(failed, restarts)
}

func untouched(failed error, left []*restart) error {
	if failed != nil && len(left) > 0 {
		return fmt.Errorf("%w; not touched: %s", failed, fleet.Names(left))
	}
	return failed
}
