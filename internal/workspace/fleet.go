package workspace

import (
	"maps"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Fleet returns the declared nodes and pools, and after them those that have left the cluster file
// without being removed.
func (w *Workspace) Fleet() (*fleet.Fleet, error) {
	var nodes, pools []fleet.Node
	left := maps.Clone(w.Lock.Nodes)
	declared := func(n generator.Node) fleet.Node {
		locked := left[n.Name]
		delete(left, n.Name)
		if locked.Removed {
			locked.Generation++
		}
		return fleet.Node{Identity: pki.Identity{Name: n.Name, Generation: max(locked.Generation, 1), Roles: n.Roles}, Removed: locked.Removed}
	}
	// While the lock file has the name as the other kind, that is the one to remove.
	stale := func(name string, pool bool) bool {
		locked, known := left[name]
		return known && !locked.Removed && locked.Pool != pool
	}
	for _, n := range w.Cluster.Nodes() {
		if !stale(n.Name, false) {
			node := declared(n)
			node.Address = n.Addresses[0]
			nodes = append(nodes, node)
		}
	}
	for _, pool := range w.Cluster.Pools() {
		if !stale(pool.Name, true) {
			pools = append(pools, declared(pool.Node))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		locked := left[name]
		node := fleet.Node{Identity: pki.Identity{Name: name, Generation: locked.Generation, Roles: locked.Roles}, Address: locked.Address, Undeclared: true}
		switch {
		case locked.Removed:
		case locked.Pool:
			pools = append(pools, node)
		default:
			nodes = append(nodes, node)
		}
	}
	var f *fleet.Fleet
	var err error
	if w.Credential != nil {
		f, err = fleet.WithCredential(w.Credential, nodes, nil)
	} else {
		f, err = fleet.New(w.Secrets, nodes, nil)
	}
	if err == nil {
		f.OwnNetwork = !w.Cluster.BuiltinNetwork()
		f.Pools, f.Revoked, f.Keys = pools, w.Lock.Revocations(), w.Secrets.Rotation
		if w.Credential != nil {
			f.Keys = pki.Rotation{Stage: w.Lock.Stage, Done: w.Lock.Stage.Phase() == pki.DropPhase}
		}
		f.Wanted = func() (map[string]string, error) {
			if err := w.CheckLock(); err != nil {
				return nil, err
			}
			return generator.Outlines(w.Cluster, w.Secrets, w.Lock)
		}
	}
	return f, err
}

// Epoch returns how many recoveries the lock file knows of.
func (w *Workspace) Epoch() int { return w.Lock.Epoch }

// Tombstones returns the last generation that was removed, of each name that has one, and the revocations.
func (w *Workspace) Tombstones() []plan.Tombstone {
	var tombstones []plan.Tombstone
	for _, name := range slices.Sorted(maps.Keys(w.Lock.Nodes)) {
		locked := w.Lock.Nodes[name]
		if !locked.Removed {
			locked.Generation--
		}
		if locked.Generation > 0 {
			tombstones = append(tombstones, plan.Tombstone{Name: name, Generation: locked.Generation})
		}
	}
	return append(tombstones, w.Lock.Revocations()...)
}
