package trial

import (
	"context"
	"errors"
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// MayJoin is Decide, and also keeps a settled node from joining a cluster that was upgraded too far, or got
// new keys, while it was off. Such a node takes its committed plan if it can. Where nobody with quorum answers,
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
	if cause == nil && n.missedKeys(answer) {
		cause = errors.New("its keys are being retired")
	}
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

// missedKeys reports whether a rotation has gone on without the node. Its API server could otherwise store a
// Secret under a key that is about to be dropped.
func (n *Node) missedKeys(answer nodeapi.Committed) bool {
	own := n.Running.Plan.Keys.Step
	if _, newest := plan.NewestKeys(answer.Core); newest.Step <= own {
		return false
	}
	state, _ := n.Store.State() // Begin has mended it
	committed, _ := n.committedIn(answer)
	return committed != nil && committed.Plan != nil && committed.Plan.Keys.Step > own && committed.Ref != state.Failure.Plan
}

// within leaves a plan that it cannot read to the firstboot that can.
func within(core map[string]plan.Versions, p *plan.Opened) bool {
	return p.Plan == nil || plan.CheckNotBehind(core, p.Plan.Versions()) == nil
}
