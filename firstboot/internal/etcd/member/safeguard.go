package member

import (
	"context"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// keepSafeguards is how many snapshots from before upgrades are kept.
const keepSafeguards = 2

// Safeguard saves a snapshot in a folder of its own, where the scheduled ones do not push it out.
func (m *Member) Safeguard(ctx context.Context) (nodeapi.Safeguard, error) {
	state, err := m.withQuorum(ctx)
	if err != nil {
		return nodeapi.Safeguard{}, err
	}
	dir := plan.SnapshotsOnEtcdDisk
	if schedule := m.world.Plan.Snapshots; schedule != nil {
		dir = schedule.Dir
	}
	folder := m.folder(plan.Snapshots{Dir: filepath.Join(dir, "before-upgrade"), Keep: keepSafeguards}, state.Cluster)
	m.safeguarding.Lock()
	defer m.safeguarding.Unlock()
	path, err := m.takeSnapshot(ctx, folder)
	return nodeapi.Safeguard{Node: state.Name, Path: path}, err
}
