package apply

import (
	"errors"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// This file is about the rollout that takes a cluster off plans of format 1.

// format1AdminGroup is bound at every start by a control plane on such a plan.
const format1AdminGroup = "rekindle:admins"

const migrationNote = "the nodes begin to reserve memory for their own programs, from 384 MiB on a worker to 1408 MiB on a control plane, " +
	"and a node whose pods request more than is left ends some of them; the changelog has the other new defaults"

func migrates(nodes []NodeChange) bool {
	return slices.ContainsFunc(nodes, func(n NodeChange) bool { return n.migrated })
}

// sealForFormat1 lets the nodes read their new plans, which have only gained fields, so that each sees
// what its change takes and downloads that before its turn. No other plan says that it may be read so:
// a machine that boots from a config of format 1 must leave the choice of its plan to a later firstboot.
func (o *Operator) sealForFormat1(r *Report) error {
	if !migrates(r.Nodes) {
		return nil
	}
	for name, sealed := range r.out.Plans {
		envelope, _, err := plan.Unseal(o.Fleet.Trust, sealed)
		if err != nil {
			return err
		}
		envelope.Format = 1
		if r.out.Plans[name], err = envelope.Seal(o.Fleet.Root); err != nil {
			return err
		}
	}
	return nil
}

func (o *Operator) checkAdminGroup(nodes []NodeChange) error {
	if o.Workspace.Cluster.AdminGroup() != format1AdminGroup && migrates(where(nodes, func(n NodeChange) bool { return n.present != nil })) {
		return errors.New("a control plane still has a plan of the last release, and would bind the earlier group again whenever it starts; " +
			"change kubernetes.adminGroup once every control plane has been upgraded or removed")
	}
	return nil
}
