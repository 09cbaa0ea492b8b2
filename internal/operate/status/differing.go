package status

import (
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// CompareWithFile sets each node's Differs. A rollout that moves is already an account of the difference.
func (r *Report) CompareWithFile(f *fleet.Fleet) error {
	if f.Wanted == nil || !r.hasPlans() || r.Rollout != nil && r.Rollout.State == nodeapi.RolloutMoving {
		return nil
	}
	wanted, err := f.Wanted()
	for i, row := range r.Nodes {
		p := row.plan()
		r.Nodes[i].Differs = p.Why != "" && wanted[p.Owner] != "" && wanted[p.Owner] != p.Outline
	}
	return err
}

// DiffersText is said of a node whose plan is not the cluster file's, and DiffersRemedy follows it.
const (
	DiffersText   = "the plan that it runs is not what the cluster file says"
	DiffersRemedy = "`rekindle apply --dry-run` shows the difference"
)
