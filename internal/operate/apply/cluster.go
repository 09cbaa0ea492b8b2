package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// cluster is what the machines said.
type cluster struct {
	answers fleet.Answers
	rollout nodeapi.Rollout
	// uncounted is why the clones are not among the answers.
	uncounted error
	// controlPlanes are those that answer. The first gave the rollout.
	controlPlanes []fleet.Node
}

func (o *Operator) survey(ctx context.Context) (*cluster, error) {
	_ = o.Fleet.FindClones(ctx) // they matter only to the skew rules, and a failure becomes a note
	c := &cluster{uncounted: o.Fleet.Census.Err, answers: o.Fleet.Survey(ctx, o.Fleet.Nodes)}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	planes := c.answers.Where(func(a fleet.Answer) bool { return a.Answered() && a.Status.Has(pki.ControlPlane) && !a.Removed() })
	if len(planes) == 0 {
		silent := c.answers.Where(func(a fleet.Answer) bool { return a.Node.Has(pki.ControlPlane) && a.Err != nil })
		none := errors.New("no control-plane node answers, and this command needs a running cluster: a new one starts from the configs of `rekindle generate`")
		if len(silent) > 0 {
			return nil, fmt.Errorf("%w\n%w", none, fleet.Explain(silent[0].Node, silent[0].Err))
		}
		return nil, none
	}
	able := planes.Nodes()
	rollout, from, err := o.Fleet.Rollout(ctx, able)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's plans, which needs etcd quorum: %w\n`rekindle doctor` says what is wrong", err)
	}
	c.rollout = rollout
	c.controlPlanes = append([]fleet.Node{from}, slices.DeleteFunc(able, func(n fleet.Node) bool { return n.Name == from.Name })...)
	return c, nil
}

// runs reports whether a node has settled on a plan. One that was removed runs none that counts.
func runs(a fleet.Answer) bool {
	return a.Answered() && !a.Removed() && a.Status.Plan.Why != ""
}

// newest returns, for each owner, the plan with the highest serial that the cluster has or runs.
func (c *cluster) newest() map[string]plan.Ref {
	newest := map[string]plan.Ref{}
	for owner, plans := range c.rollout.Plans {
		newest[owner] = plans.Newest()
	}
	for _, a := range c.answers.Where(runs) {
		if p := a.Status.Plan; p.Good.Serial > newest[p.Owner].Serial {
			newest[p.Owner] = p.Good
		}
	}
	return newest
}

// failures returns the plans that nodes have gone back from, by owner.
func (c *cluster) failures() map[string]nodeapi.Failure {
	failures := map[string]nodeapi.Failure{}
	if failure := c.rollout.Failure; !failure.Plan.IsZero() {
		for owner, plans := range c.rollout.Plans {
			if plans.Published == failure.Plan {
				failures[owner] = failure
			}
		}
	}
	for _, a := range c.answers.Where(runs) {
		if p := a.Status.Plan; p.Failure.Plan.Serial > failures[p.Owner].Plan.Serial {
			failures[p.Owner] = p.Failure
		}
	}
	return failures
}

// lacks reports whether these plans need a rollout. One that has not got through is begun anew even
// with the same plans, since the fault may have lain on a machine.
func (c *cluster) lacks(nodes []NodeChange) bool {
	return c.rollout.State == nodeapi.RolloutStopped || c.rollout.State == nodeapi.RolloutStalled || slices.ContainsFunc(nodes, func(n NodeChange) bool {
		plans := c.rollout.Plans[n.Name]
		has := plans.Newest()
		if n.Standing == Pool {
			has = plans.Published // one clone on a plan says nothing of the others
		}
		return has != n.To && (!plans.Published.IsZero() || n.From != n.To)
	})
}

// drainWaitsForConsent reports whether a node that catches up late may be held by a pod without a controller.
func (c *cluster) drainWaitsForConsent() bool {
	return c.rollout.KeepBarePods && slices.ContainsFunc(c.rollout.Nodes, func(p nodeapi.Progress) bool { return p.Phase == nodeapi.PhaseDraining })
}

// left returns the nodes that have been in the cluster, and have left the cluster file without being removed.
func (c *cluster) left() fleet.Answers {
	return c.answers.Where(func(a fleet.Answer) bool {
		return a.Node.Undeclared && a.Node.Pool == "" && (runs(a) || !c.rollout.Plans[a.Node.Name].Committed.IsZero())
	})
}
