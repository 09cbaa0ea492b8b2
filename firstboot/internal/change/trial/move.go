package trial

import (
	"context"
	"fmt"
	"log/slog"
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
	if err := n.Store.keep(p); err != nil {
		return err
	}
	if err := n.Store.save(State{Good: p.Ref, Why: "the operator gave it that plan for its new address"}); err != nil {
		return err
	}
	slog.Info("taking the plan for a new address", "serial", p.Ref.Serial)
	// The answer has to go out first.
	time.AfterFunc(time.Second, func() {
		if err := n.System.Control(context.WithoutCancel(ctx), "restart", plan.FirstbootUnit); err != nil {
			slog.Error("the new plan waits for firstboot's next start", "error", err)
		}
	})
	return nil
}
