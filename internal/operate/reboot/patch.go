package reboot

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

const (
	// checksAtOnce spares the repositories.
	checksAtOnce = 16
	// patchSlack lets a node's own timeout come first, since the node knows more.
	patchSlack = 2 * time.Minute
)

// PatchReport is what Patch has found and done. Fields may be added while Format stays 1.
type PatchReport struct {
	Format  int            `json:"format"`
	Cluster string         `json:"cluster"`
	Nodes   []*PatchedNode `json:"nodes"`
	Error   string         `json:"error,omitempty"`
}

// Outcome is what has become of one node.
type Outcome string

// The outcomes.
const (
	Current Outcome = "current"
	Pending Outcome = "pending"
	Patched Outcome = "patched"
	Failed  Outcome = "failed"
	Silent  Outcome = "silent"
)

// PatchedNode is one node of a PatchReport.
type PatchedNode struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	nodeapi.Updates
	Rebooted bool   `json:"rebooted,omitempty"`
	Error    string `json:"error,omitempty"`
}

func (n *PatchedNode) String() string { return n.Name }

func (n *PatchedNode) finding() string {
	const most = 6
	var parts []string
	switch count := len(n.Packages); {
	case n.Error != "":
		return "cannot say what there is: " + nodeapi.OneLine(n.Error)
	case count > most:
		parts = append(parts, fmt.Sprintf("%s and %d more", strings.Join(n.Packages[:most], ", "), count-most))
	case count > 0:
		parts = append(parts, strings.Join(n.Packages, ", "))
	case n.Held == 0 && n.RebootDue == "":
		parts = append(parts, "up to date")
	}
	if n.Held > 0 {
		parts = append(parts, fmt.Sprintf("its package manager keeps %d back", n.Held))
	}
	if n.RebootDue != "" {
		parts = append(parts, "a reboot is due, since "+n.RebootDue)
	}
	return nodeapi.OneLine(strings.Join(parts, "; "))
}

// Patch has each node bring its OS up to date in turn, or every node and clone if there are none. It stops at the first that fails.
// Nodes that are named go ahead although patching has stopped at another.
func (o *Operator) Patch(ctx context.Context, nodes []fleet.Node, dryRun bool) (PatchReport, error) {
	report := PatchReport{Format: 1, Cluster: o.Fleet.Name(), Nodes: []*PatchedNode{}}
	err := o.patch(ctx, &report, nodes, dryRun)
	left := slices.DeleteFunc(slices.Clone(report.Nodes), func(n *PatchedNode) bool { return n.Outcome != Failed && n.Outcome != Silent })
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("not known to be up to date: %s", fleet.Names(left))
	}
	if err != nil {
		report.Error = err.Error()
	}
	return report, err
}

func (o *Operator) patch(ctx context.Context, report *PatchReport, nodes []fleet.Node, dryRun bool) error {
	restarts, silent, answers, err := o.targets(ctx, nodes)
	if err == nil {
		err = knowSystems(restarts, answers)
	}
	if err != nil {
		return err
	}
	stop, err := o.patchStop(ctx, answers)
	if err != nil {
		return err
	}
	// No other node takes an update before the one that it has harmed is well again.
	harm := func(r *restart) string { return answers.Of(r.node).Status.Patch.Harm }
	rank := func(r *restart) int {
		return slices.Index([]bool{r.node.Name == stop.Node, harm(r) != "", true}, true)
	}
	slices.SortStableFunc(restarts, func(a, b *restart) int { return rank(a) - rank(b) })
	rows := o.findUpdates(ctx, restarts)
	for _, r := range restarts {
		report.Nodes = append(report.Nodes, rows[r])
		fmt.Fprintf(o.Results, "%s: %s\n", r.node, rows[r].finding())
		if harm(r) != "" && rows[r].Outcome != Failed {
			rows[r].Outcome = Pending
			o.say("%s is tried again, since %s.", r.node, nodeapi.OneLine(harm(r)))
		}
	}
	for _, a := range silent {
		report.Nodes = append(report.Nodes, &PatchedNode{Name: a.Node.Name, Outcome: Silent, Error: a.Err.Error()})
	}
	restarts = slices.DeleteFunc(restarts, func(r *restart) bool { return rows[r].Outcome == Failed })
	pending := slices.DeleteFunc(slices.Clone(restarts), func(r *restart) bool { return rows[r].Outcome != Pending })
	overrules := stop.Stopped() && len(nodes) > 0 && len(restarts) > 0
	retries := len(pending) > 0 && pending[0].node.Name == stop.Node && harm(pending[0]) != ""
	switch {
	case overrules:
		o.say("warning: %s. If %s is well after its turn, the other nodes get that update too.", stop, restarts[0].node)
	case stop.Stopped() && !retries:
		return errors.New(stop.Advice())
	default:
		restarts = pending
	}
	if err := o.reviewPatch(ctx, pending, answers); err != nil || dryRun || len(restarts) == 0 {
		return err
	}
	question := "Let patching go on?"
	if len(pending) > 0 {
		question = fmt.Sprintf("Drain and update %s%s, and reboot where that is due?", fleet.Names(pending), o.pace(pending))
	}
	if err := o.Confirm(question); err != nil {
		return err
	}
	for i, r := range restarts {
		// The first node's success ends the stop, and any later one is news that nobody has agreed to overrule.
		if err := r.patchAndReport(ctx, rows[r], i == 0 && stop.Stopped()); err != nil {
			return untouched(err, restarts[i+1:])
		}
	}
	return nil
}

// patchStop asks a control plane that has quorum. Without one, no node gets a turn anyway.
func (o *Operator) patchStop(ctx context.Context, answers fleet.Answers) (nodeapi.PatchStop, error) {
	planes := answers.Where(func(a fleet.Answer) bool {
		return a.Serves() && a.Done(nodeapi.StepEtcd) && a.Status.System != nil
	})
	if len(planes) == 0 {
		return nodeapi.PatchStop{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	stop, err := o.Fleet.Client(planes[0].Node).PatchStop(ctx)
	if err != nil {
		return stop, fmt.Errorf("asking whether patching has stopped: %w; nothing was changed", fleet.Explain(planes[0].Node, err))
	}
	return stop, nil
}

func (o *Operator) reviewPatch(ctx context.Context, pending []*restart, answers fleet.Answers) error {
	switch {
	case len(pending) == 0:
		return nil
	case !slices.ContainsFunc(answers, fleet.Answer.Serves):
		return errors.New("no API server is ready, so no node can be drained; nothing was changed")
	}
	return o.reviewAll(ctx, pending, answers)
}

func (r *restart) patchAndReport(ctx context.Context, row *PatchedNode, override bool) error {
	began := time.Now()
	ended, err := r.patch(ctx, nodeapi.PatchOrder{
		ID: rand.Text(), Timeout: r.Timeout, EvictBare: r.DeleteLocalData, Override: override, TurnOnly: row.Outcome == Current,
	})
	row.Rebooted = ended.Rebooted
	switch {
	case err != nil:
		row.Outcome, row.Error = Failed, err.Error()
	case row.Outcome == Pending:
		row.Outcome = Patched
		done := map[bool]string{true: "patched, rebooted", false: "patched"}[ended.Rebooted]
		fmt.Fprintf(r.Results, "%s is %s and healthy, after %s.\n", r.node, done, time.Since(began).Round(time.Second))
	}
	return err
}

func (o *Operator) findUpdates(ctx context.Context, restarts []*restart) map[*restart]*PatchedNode {
	o.say("Asking the updaters of %s.", fleet.Names(restarts))
	rows := map[*restart]*PatchedNode{}
	var calls errgroup.Group
	calls.SetLimit(checksAtOnce)
	for _, r := range restarts {
		row := &PatchedNode{Name: r.node.Name, Outcome: Current}
		rows[r] = row
		calls.Go(func() error {
			ctx, cancel := fleet.Within(ctx, o.Timeout)
			defer cancel()
			var err error
			if row.Updates, err = o.Fleet.Client(r.node).Updates(ctx); err != nil {
				row.Outcome, row.Error = Failed, err.Error()
			} else if row.Any() {
				row.Outcome = Pending
			}
			return nil
		})
	}
	_ = calls.Wait() // each keeps its own error
	return rows
}

// patch gives the order, and follows the node from phase to phase.
func (r *restart) patch(ctx context.Context, order nodeapi.PatchOrder) (now nodeapi.Patch, err error) {
	r.Operator = new(*r.Operator)
	if r.Timeout > 0 {
		r.Timeout += patchSlack
	}
	for err == nil && now.Phase != nodeapi.PatchEnded && (now.Phase != nodeapi.PatchEnding || now.Error == "" || now.Harm == "") {
		phase := now.Phase
		err = r.await(ctx, func(ctx context.Context) (nodeapi.Wait, error) {
			a := r.Fleet.Survey(ctx, []fleet.Node{r.node})[0]
			if last := a.Status.Patch.LastOrder; last != nil && last.ID == order.ID {
				a.Status.Patch = *last
			}
			switch {
			case !a.Answered() && phase.Disruptive():
				return nodeapi.Wait{For: "it to be back", Error: a.Err.Error(), Remedy: "if this lasts, see its console"}, nil
			case !a.Answered():
				return a.Wait(), nil
			case a.Status.Patch.ID != order.ID && phase != "":
				return nodeapi.Wait{}, fmt.Errorf("%s has been reimaged, or has had another order to patch", r.node)
			case a.Status.Patch.ID != order.ID:
				return r.order(ctx, order)
			}
			if now = a.Status.Patch; now.Phase != phase {
				return nodeapi.Wait{}, nil
			}
			return cmp.Or(now.Wait, nodeapi.Wait{For: "its " + string(phase)}), nil
		})
	}
	if err == nil && now.Error != "" {
		err = fmt.Errorf("%s: %s", r.node, nodeapi.OneLine(now.Error))
	}
	return now, err
}

func (r *restart) order(ctx context.Context, order nodeapi.PatchOrder) (nodeapi.Wait, error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	wait := nodeapi.Wait{For: "it to begin"}
	err := r.Fleet.Client(r.node).Patch(ctx, order)
	if refusal, refused := errors.AsType[*nodeapi.Error](err); refused && refusal.Code != nodeapi.CodeNotYet {
		return wait, fleet.Explain(r.node, err)
	} else if r.ordered = r.ordered || !refused; err != nil {
		wait.Error = err.Error()
	}
	return wait, nil
}
