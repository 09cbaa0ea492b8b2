package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Relock returns the workspace's lock, or what is left of it, with all that the running cluster knows.
func (o *Operator) Relock(ctx context.Context) (generator.Lock, error) {
	c, err := o.survey(ctx)
	if err != nil {
		return generator.Lock{}, err
	}
	return o.relock(ctx, c)
}

// relock lowers no serial, generation or epoch.
func (o *Operator) relock(ctx context.Context, c *cluster) (generator.Lock, error) {
	// Only etcd has every tombstone.
	stored, err := snapshot.Peek(ctx, o.Fleet, o.Workspace.Dir)
	if err != nil {
		return generator.Lock{}, fmt.Errorf("reading which names were removed: %w", err)
	}
	lock := o.Workspace.Lock.Clone()
	lock.Rollout, lock.Issuers = c.rollout.ID, nil
	if lock.Keys == nil {
		lock = lock.WithKeys(o.Workspace.Secrets)
	}
	for owner, theirs := range c.newest() {
		if ours := lock.Nodes[owner]; ours.Serial <= theirs.Serial && !theirs.IsZero() {
			ours.Serial, ours.Plan, ours.Generation = theirs.Serial, theirs.Hash, max(ours.Generation, 1)
			lock.Nodes[owner] = ours
		}
	}
	names := slices.Concat(slices.Collect(maps.Keys(c.rollout.Plans)), slices.Collect(maps.Keys(stored.Tombstones)))
	names = slices.DeleteFunc(names, func(name string) bool {
		_, isCredential := pki.RevokedName(name)
		return isCredential
	})
	for _, declared := range slices.Concat(o.Fleet.Declared(), o.Fleet.Pools) {
		names = append(names, declared.Name)
	}
	if err := o.adoptCommitted(ctx, c, &lock, slices.Compact(slices.Sorted(slices.Values(names)))); err != nil {
		return generator.Lock{}, err
	}
	for _, pool := range o.Workspace.Cluster.Pools() {
		if n, found := lock.Nodes[pool.Name]; found && !n.Address.IsValid() && !n.Removed {
			n.Pool = true
			lock.Nodes[pool.Name] = n
		}
	}
	for _, a := range c.answers.Where(runs) {
		lock.Epoch = max(lock.Epoch, a.Status.Epoch)
		if ours := lock.Nodes[a.Status.Plan.Owner]; a.Status.Generation > ours.Generation {
			ours.Generation, ours.Removed = a.Status.Generation, false
			lock.Nodes[a.Status.Plan.Owner] = ours
		}
	}
	for _, signed := range stored.Tombstones {
		if grave, err := signed.Open(o.Fleet.Trust.WithRetired()); err == nil { // nodes ignore any other too
			// The plan may be the next generation's, published for a machine that has not run it yet.
			published := lock.Nodes[grave.Name].Plan
			if lock = lock.WithRemoved(grave.Name, grave.Generation); published != "" && !c.rollout.Plans[grave.Name].Published.IsZero() {
				n := lock.Nodes[grave.Name]
				n.Plan = published
				lock.Nodes[grave.Name] = n
			}
		}
	}
	return lock, nil
}

func (o *Operator) adoptCommitted(ctx context.Context, c *cluster, lock *generator.Lock, owners []string) error {
	var mu sync.Mutex
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxCalls)
	for _, owner := range owners {
		calls.Go(func() error {
			committed, err := o.committed(ctx, c, owner)
			var opened *plan.Opened
			if err == nil && committed.Sealed != nil {
				opened, err = o.open(committed.Sealed)
			}
			if err != nil {
				return fmt.Errorf("reading the committed plan of %s: %w", owner, err)
			}
			mu.Lock()
			defer mu.Unlock()
			if ours := lock.Nodes[owner]; ours.Serial < committed.Seen {
				ours.Serial, ours.Plan, ours.Generation = committed.Seen, "", max(ours.Generation, 1)
				lock.Nodes[owner] = ours
			}
			if opened != nil {
				adoptPlan(lock, opened)
			}
			return nil
		})
	}
	return calls.Wait()
}

func adoptPlan(lock *generator.Lock, committed *plan.Opened) {
	p, id := committed.Plan, committed.Node.Owner()
	if ours := lock.Nodes[id.Name]; id.Generation > ours.Generation || id.Generation == ours.Generation && !ours.Removed {
		ours.Generation, ours.Removed, ours.Roles, ours.Pool = id.Generation, false, id.Roles, p.Node.Pool != nil
		if !ours.Pool {
			ours.Address = p.Node.Peer().Address
		}
		if lock.Nodes[id.Name] = ours; id.Has(pki.Etcd) {
			lock.Etcd[id.Name] = ours.Address
		}
	}
	if lock.Firstboot[p.Machine.Arch] == "" {
		lock.Firstboot[p.Machine.Arch] = committed.Envelope.Firstboot
	}
	for _, issuer := range p.APIServer.Issuers {
		if !slices.Contains(lock.Issuers, issuer) {
			lock.Issuers = append(lock.Issuers, issuer)
		}
	}
	for _, a := range p.Artifacts {
		if a.SHA256 != "" && lock.Artifacts[a.URL] == "" {
			lock.Artifacts[a.URL] = a.SHA256
		}
	}
	for _, image := range p.Images {
		if lock.Images == nil {
			lock.Images = map[string]generator.LockedImage{}
		}
		if _, pinned := lock.Images[image.Name]; !pinned {
			lock.Images[image.Name] = generator.LockedImage{Archives: map[string]string{}}
		}
		if locked := lock.Images[image.Name]; locked.Digest == "" {
			locked.Archives[p.Machine.Arch] = image.SHA256
		}
	}
}
