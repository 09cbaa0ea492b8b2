package apply

import (
	"context"
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// PreviewWithoutSecrets says which nodes would change. It cannot show how, since plans hold passwords.
func (o *Operator) PreviewWithoutSecrets(ctx context.Context) (*Report, error) {
	c, err := o.survey(ctx)
	if err != nil {
		return nil, err
	}
	wanted, err := o.Fleet.Wanted()
	if err != nil {
		return nil, fmt.Errorf("working out the cluster file's plans: %w", err)
	}
	r := &Report{Format: Format, Cluster: o.Fleet.Name(), Rollout: c.rollout, Nodes: []NodeChange{}, left: c.left()}
	r.unknown = c.rollout.ID != 0 && c.rollout.State != nodeapi.RolloutDone
	r.Notes = []string{"without the secrets file there is no diff, no check of whether the change is safe, and no word on this rekindle's own firstboot"}
	running := map[string][]nodeapi.PlanStatus{}
	for _, a := range c.answers.Where(runs) {
		running[a.Status.Plan.Owner] = append(running[a.Status.Plan.Owner], a.Status.Plan)
	}
	var uncompared []fleet.Node
	for _, owner := range append(o.Fleet.Declared(), o.Fleet.Pools...) {
		n := NodeChange{Name: owner.Name, Standing: Running, unseen: true}
		for _, p := range running[owner.Name] {
			if n.From == n.To {
				// The new plan's hash cannot be known, unless it is the present one.
				if n.From, n.To, n.Was = p.Good, p.Good, p.Versions; p.Outline != wanted[owner.Name] || p.Versions.Keys != o.Fleet.Keys.Stage {
					n.To = plan.Ref{}
				}
			}
		}
		switch {
		case owner.Undeclared:
		case n.From.IsZero():
			uncompared = append(uncompared, owner)
		default:
			r.Nodes, r.Changed = append(r.Nodes, n), r.Changed || n.From.Hash != n.To.Hash
		}
	}
	if r.unknown = r.unknown || len(uncompared) > 0; len(uncompared) == 1 {
		r.Notes = append(r.Notes, uncompared[0].Name+" was not compared, since no machine that runs its plan answers")
	} else if len(uncompared) > 1 {
		r.Notes = append(r.Notes, fleet.Names(uncompared)+" were not compared, since no machine that runs their plans answers")
	}
	return r, nil
}
