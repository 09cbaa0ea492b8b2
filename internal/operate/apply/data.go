package apply

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/localdata"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

// atStake returns what exists only on the nodes that are drained. Without an API server it finds
// nothing, since the change may be the cure: the rollout's own drains then wait for what they may not evict.
func (o *Operator) atStake(ctx context.Context, c *cluster, nodes []NodeChange) (localdata.Findings, error) {
	drained := map[string]bool{}
	for _, n := range nodes {
		drained[n.Name] = n.takesPart() && n.Drain
	}
	var sites []localdata.Site
	for _, a := range c.answers {
		if drained[a.Node.Name] || drained[a.Node.Pool] {
			sites = append(sites, localdata.Site{Node: a.Node, Drained: true})
		}
	}
	planes := c.answers.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		return localdata.Findings{}, nil
	}
	return localdata.Find(ctx, o.Fleet, planes[0].Node, sites)
}

// keepSnapshot comes before a minor upgrade, from which the way back wipes every machine.
func (o *Operator) keepSnapshot(ctx context.Context, r *Report) error {
	taking := where(r.Nodes, NodeChange.takesPart)
	_, _, kubernetes := minorUpgrade(taking, func(v plan.Versions) plan.Version { return v.APIServer })
	if _, _, etcd := minorUpgrade(taking, func(v plan.Versions) plan.Version { return v.Etcd }); !kubernetes && !etcd {
		return nil
	}
	saved, err := snapshot.Keep(ctx, o.Fleet, filepath.Join(o.Workspace.Dir, workspace.SnapshotsName))
	if err != nil {
		return fmt.Errorf("saving a snapshot before the upgrade: %w", err)
	}
	o.say("Saved a snapshot of etcd as %s.", saved.Path)
	return nil
}
