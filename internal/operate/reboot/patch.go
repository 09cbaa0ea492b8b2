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
	// No other node takes an update before the one that it has harmed is well again.
	harmed := func(r *restart) bool { return answers.Of(r.node).Status.Patch.Harm != "" }
	restarts = slices.Concat(slices.DeleteFunc(slices.Clone(restarts), func(r *restart) bool { return !harmed(r) }), slices.DeleteFunc(restarts, harmed))
	rows := o.findUpdates(ctx, restarts)
	for _, r := range restarts {
		report.Nodes = append(report.Nodes, rows[r])
		fmt.Fprintf(o.Results, "%s: %s\n", r.node, rows[r].finding())
		if harmed(r) && rows[r].Outcome != Failed {
			rows[r].Outcome = Pending
			o.say("%s is tried again, since %s.", r.node, nodeapi.OneLine(answers.Of(r.node).Status.Patch.Harm))
		}
	}
	for _, a := range silent {
		report.Nodes = append(report.Nodes, &PatchedNode{Name: a.Node.Name, Outcome: Silent, Error: a.Err.Error()})
	}
	named := len(nodes) > 0
	restarts = slices.DeleteFunc(restarts, func(r *restart) bool { return rows[r].Outcome == Failed || rows[r].Outcome == Current && !named })
	if pending := slices.DeleteFunc(slices.Clone(restarts), func(r *restart) bool { return rows[r].Outcome != Pending }); len(pending) > 0 {
		if !slices.ContainsFunc(answers, fleet.Answer.Serves) {
			return errors.New("no API server is ready, so no node can be drained; nothing was changed")
		}
		if err := o.reviewAll(ctx, pending, answers); err != nil || dryRun {
			return err
		}
		if err := o.Confirm(fmt.Sprintf("Drain and update %s%s, and reboot where that is due?", fleet.Names(pending), o.pace(pending))); err != nil {
			return err
		}
	}
	for i := 0; i < len(restarts) && !dryRun; i++ {
		r, began := restarts[i], time.Now()
		ended, err := r.patch(ctx, nodeapi.PatchOrder{ID: rand.Text(), Timeout: o.Timeout, EvictBare: o.DeleteLocalData, Override: named, TurnOnly: rows[r].Outcome == Current})
		switch row := rows[r]; {
		case err != nil:
			row.Outcome, row.Error, row.Rebooted = Failed, err.Error(), ended.Rebooted
			return untouched(err, restarts[i+1:])
		case row.Outcome == Pending:
			row.Outcome, row.Rebooted = Patched, ended.Rebooted
			fmt.Fprintf(o.Results, "%s is %s and healthy, after %s.\n", r.node, map[bool]string{true: "patched, rebooted", false: "patched"}[ended.Rebooted], time.Since(began).Round(time.Second))
		}
	}
	return nil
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
	if r.Operator = new(*r.Operator); r.Timeout > 0 {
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
