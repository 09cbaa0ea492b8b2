package trial

import (
	"context"
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// MayJoin is Decide, and also keeps a settled node from joining a cluster that was upgraded too far
// while it was off. Such a node takes its committed plan if it can. Where nobody with quorum answers,
// the node goes ahead and asks again later: a cluster must be able to start from cold.
func (n *Node) MayJoin(ctx context.Context) error {
	if err := n.Decide(ctx); err != nil || n.fits.Load() {
		return err
	}
	answer, _ := best(n.ask(ctx))
	n.mu.Lock()
	defer n.mu.Unlock()
	if !answer.Current {
		return n.behind
	}
	cause := plan.CheckNotBehind(answer.Core, n.Running.Plan.Versions())
	if n.behind = nil; cause == nil {
		n.fits.Store(true)
		return nil
	}
	n.behind = n.needsConfig(cause, answer)
	committed, err := n.committedIn(answer)
	if err != nil || committed == nil || committed.Ref.Serial <= n.Running.Ref.Serial {
		return n.behind
	}
	if _, err := n.idle(ctx); err != nil {
		return n.behind // its turn has come
	}
	if change := changeTo(n.Running, committed); change.Reimage != nil || change.Impossible != nil || !within(answer.Core, committed) {
		return n.behind
	}
	return n.adopt(ctx, committed, fmt.Sprintf("the cluster has committed it, and plan %d was outside the version skew: %v", n.Running.Ref.Serial, cause))
}

// within leaves a plan that it cannot read to the firstboot that can.
func within(core map[string]plan.Versions, p *plan.Opened) bool {
	return p.Plan == nil || plan.CheckNotBehind(core, p.Plan.Versions()) == nil
}
