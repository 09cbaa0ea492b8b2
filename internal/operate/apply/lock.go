package apply

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

const lockRemedy = "get the cluster file and the lock file that were last applied, and make your change on top of them; if they are lost, --force replaces what the cluster runs with this cluster file"

func refOf(n generator.LockedNode) plan.Ref { return plan.Ref{Serial: n.Serial, Hash: n.Plan} }

// checkLock returns an error unless the lock that was read descends from all that the cluster has
// seen. next is the lock of the new plans: where those are the cluster's own, nobody's work is lost.
func (c *cluster) checkLock(read, next generator.Lock) error {
	knows := func(owner string, ref plan.Ref) bool {
		return ref == refOf(read.Nodes[owner]) || ref == refOf(next.Nodes[owner])
	}
	newest := c.newest()
	for _, owner := range slices.Sorted(maps.Keys(newest)) {
		switch ours, theirs := read.Nodes[owner], newest[owner]; {
		case theirs.IsZero(), knows(owner, theirs):
		case ours.Serial < theirs.Serial:
			return fmt.Errorf("%s is older than the cluster: it has serial %d for %s, and the cluster has %d%s; %s",
				workspace.LockName, ours.Serial, owner, theirs.Serial, c.lastPublished(), lockRemedy)
		case ours.Serial == theirs.Serial && ours.Plan != "":
			return fmt.Errorf("%s has diverged from the cluster: each has a different plan with serial %d for %s%s; %s",
				workspace.LockName, ours.Serial, owner, c.lastPublished(), lockRemedy)
		}
	}
	// Serials alone miss a copy in which `generate` has run more often than in the one that was applied.
	if read.Rollout < c.rollout.ID {
		for owner, plans := range c.rollout.Plans {
			if !plans.Published.IsZero() && !knows(owner, plans.Published) {
				return fmt.Errorf("%s has diverged from the cluster: it does not know of the latest rollout%s; %s", workspace.LockName, c.lastPublished(), lockRemedy)
			}
		}
	}
	return nil
}

func (c *cluster) lastPublished() string {
	if c.rollout.ID == 0 {
		return ""
	}
	return fmt.Sprintf(" (rollout %d was %s)", c.rollout.ID, c.rollout.Origin())
}
