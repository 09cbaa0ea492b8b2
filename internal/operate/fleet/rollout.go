package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// Rollout asks control-plane nodes for the latest rollout, side by side so that one which is off
// costs no time. It returns the first answer and who gave it, or else every node's error.
func (f *Fleet) Rollout(ctx context.Context, controlPlanes []Node) (nodeapi.Rollout, Node, error) {
	if len(controlPlanes) == 0 {
		return nodeapi.Rollout{}, Node{}, errors.New("no control-plane node answers")
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	type answer struct {
		rollout nodeapi.Rollout
		from    int
		err     error
	}
	answers := make(chan answer, len(controlPlanes))
	for i, node := range controlPlanes {
		go func() {
			rollout, err := f.Client(node).Rollout(ctx)
			answers <- answer{rollout, i, Explain(node, err)}
		}()
	}
	errs := make([]error, len(controlPlanes))
	for range controlPlanes {
		a := <-answers
		if a.err == nil {
			return a.rollout, controlPlanes[a.from], nil
		}
		errs[a.from] = a.err
	}
	return nodeapi.Rollout{}, Node{}, errors.Join(errs...)
}

// CommittedPlan asks a node for an owner's, and waits while that is sending other large plans.
func (f *Fleet) CommittedPlan(ctx context.Context, via Node, owner string) (nodeapi.Committed, error) {
	for {
		committed, err := f.Client(via).CommittedPlan(ctx, nodeapi.CommittedQuery{Owner: owner})
		if !nodeapi.IsCode(err, nodeapi.CodeBusy) || !Pause(ctx, 200*time.Millisecond) {
			return committed, err
		}
	}
}
