package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// publish tries each control-plane node in turn. A publication names the rollout that it replaces,
// so repeating one cannot begin two.
func (o *Operator) publish(ctx context.Context, r *Report) (int, error) {
	var plans [][]byte
	for _, n := range r.Nodes {
		plans = append(plans, r.out.Plans[n.Name])
	}
	var errs []error
	for _, node := range r.controlPlanes {
		id, err := o.publishThrough(ctx, node, r.Rollout.ID, plans)
		if err == nil {
			return id, nil
		}
		// A call whose answer was lost may have taken effect.
		if now, _, err := o.Fleet.Rollout(ctx, r.controlPlanes); err == nil && now.ID != r.Rollout.ID {
			if !slices.ContainsFunc(r.Nodes, func(n NodeChange) bool { return now.Plans[n.Name].Published != n.To }) {
				return now.ID, nil
			}
			return 0, fmt.Errorf("nothing was published, since rollout %d was %s in the meantime; get its cluster file and lock file, and make your change on top of them", now.ID, now.Origin())
		}
		if nodeapi.IsCode(err, nodeapi.CodeRefused) || nodeapi.IsCode(err, nodeapi.CodeInvalid) {
			return 0, fmt.Errorf("nothing was published: %w", fleet.Explain(node, err))
		}
		if errs = append(errs, fleet.Explain(node, err)); ctx.Err() != nil {
			errs = []error{context.Cause(ctx)}
			break
		}
	}
	return 0, fmt.Errorf("publishing the plans: %w\n`rekindle status` shows whether a rollout has begun, and apply can be repeated", errors.Join(errs...))
}

func (o *Operator) publishThrough(ctx context.Context, node fleet.Node, replaces int, plans [][]byte) (int, error) {
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	return o.Fleet.Client(node).Publish(ctx, nodeapi.Publication{Replaces: replaces, By: o.By, KeepBarePods: !o.DeleteLocalData}, plans)
}
