// Package reboot takes machines down and up again, one at a time and drained, while the cluster
// goes on: into the system on their disk, or into the installer. Each node lifts its own cordon when
// it is back, so a run can be interrupted at any point.
package reboot

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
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
}

func (o *Operator) say(format string, args ...any) {
	fmt.Fprintf(o.Progress, format+"\n", args...)
}

// survey asks some nodes, and all that the cluster rests on.
func (o *Operator) survey(ctx context.Context, nodes ...fleet.Node) fleet.Answers {
	return o.Fleet.Survey(ctx, o.Fleet.Where(func(n fleet.Node) bool {
		return n.Has(pki.Etcd) || n.Has(pki.ControlPlane) || among(nodes, n)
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
	return drain.Node{API: api, Name: node.Name}, err == nil, err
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
	var bare []drain.Pod
	for _, r := range restarts {
		now := answers.Of(r.node)
		if holdsData(now) && r.losesEtcd(now) && hasEtcdDisk(r.install) {
			o.say("%s does not use the etcdDisk that is now declared, so its etcd data is not kept.", r.node)
		}
		cost, err := answers.Spare(r.node, r.absence(now))
		if err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		node, ok, err := o.drainOf(r.node, answers)
		if err != nil {
			return err
		}
		if r.undrained = !ok; r.undrained {
			cost = "No API server is ready, so no pod can be moved away first."
		} else {
			pods, err := node.Pods(ctx)
			if err != nil {
				return err
			}
			bare = append(bare, slices.DeleteFunc(pods, func(p drain.Pod) bool { return !p.Bare })...)
		}
		if cost != "" && !slices.Contains(costs, cost) {
			costs = append(costs, cost)
		}
	}
	for _, cost := range costs {
		o.say("%s", cost)
	}
	if len(bare) > 0 {
		o.say("No controller will bring back %s.", fleet.Names(bare))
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

// restartAll stops at the first node that fails, so that a fault costs one node.
func (o *Operator) restartAll(ctx context.Context, restarts []*restart, outcome string) error {
	for i, r := range restarts {
		began := time.Now()
		if err := r.take(ctx); err != nil {
			if left := restarts[i+1:]; len(left) > 0 {
				return fmt.Errorf("%w; not touched: %s", err, fleet.Names(left))
			}
			return err
		}
		fmt.Fprintf(o.Results, "%s is %s and back, after %s.\n", r.node, outcome, time.Since(began).Round(time.Second))
	}
	return nil
}
