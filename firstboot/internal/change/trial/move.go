package trial

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Move takes the plan for the machine's new address.
func (n *Node) Move(ctx context.Context, move nodeapi.Move) error {
	p, err := n.Store.Verify(move.Sealed)
	if err != nil {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "the plan is refused: %v", err)
	}
	keys, err := ownKeys()
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if state, err := n.idle(ctx); state.Good == p.Ref {
		return nil
	} else if err != nil {
		return err
	}
	err = plan.CheckMove(n.Running, p, keys)
	for _, address := range p.Node.Addresses {
		if err == nil && !n.Has(address) {
			err = fmt.Errorf("the machine does not have the address %s", address)
		}
	}
	if err != nil {
		return nodeapi.Errorf(nodeapi.CodeRefused, "%v", err)
	} else if move.DryRun {
		return nil
	}
	return n.takeAtOnce(ctx, p, "the operator gave it that plan for its new address")
}

// Rekey takes a plan with later keys, whether or not the node has heard from a cluster.
func (n *Node) Rekey(ctx context.Context, move nodeapi.Move) error {
	p, err := n.Store.Verify(move.Sealed)
	if err != nil {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "the plan is refused: %v", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	state, err := n.Store.State()
	switch change := changeTo(n.Running, p); {
	case err != nil || state.Good == p.Ref:
		return err
	case state.Trial != nil:
		return nodeapi.Errorf(nodeapi.CodeNotYet, "%s is trying plan %d", n.Self.Name, state.Trial.Plan.Serial)
	case p.Plan == nil:
		return nodeapi.Errorf(nodeapi.CodeRefused, "its firstboot cannot read the plan")
	case p.Plan.Keys.Step <= n.Running.Plan.Keys.Step:
		return nodeapi.Errorf(nodeapi.CodeRefused, "the plan has no later keys than its own")
	case change.Impossible != nil || change.Reimage != nil:
		return nodeapi.Errorf(nodeapi.CodeRefused, "a running node cannot change its %s", strings.Join(append(change.Impossible, change.Reimage...), ", "))
	}
	if err := n.fetchFirstboot(ctx, p); err != nil {
		return nodeapi.Errorf(nodeapi.CodeRefused, "%v", err)
	} else if move.DryRun {
		return nil
	}
	return n.takeAtOnce(ctx, p, "the operator gave it that plan for the keys in it")
}

func (n *Node) takeAtOnce(ctx context.Context, p *plan.Opened, why string) error {
	if err := n.Store.keep(p); err != nil {
		return err
	}
	if err := n.Store.save(State{Good: p.Ref, Why: why}); err != nil {
		return err
	}
	n.decided.Store(true)
	slog.Info("taking a plan without a trial", "serial", p.Ref.Serial, "why", why)
	// The answer has to go out first.
	time.AfterFunc(time.Second, func() {
		if err := n.System.Control(context.WithoutCancel(ctx), "restart", plan.FirstbootUnit); err != nil {
			slog.Error("the new plan waits for firstboot's next start", "error", err)
		}
	})
	return nil
}
