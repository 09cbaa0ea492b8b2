package rollout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Committed reads an owner's committed plan with quorum.
func (s *Store) Committed(ctx context.Context, lineage nodeapi.Lineage, owner string) (nodeapi.Committed, error) {
	own, revision, err := s.entries(ctx, nodeapi.KeyCommitted+owner)
	answer := nodeapi.Committed{Current: true, Epoch: lineage.Epoch, Revision: revision}
	if err != nil {
		return answer, err
	}
	r, err := s.record(ctx, lineage.Cluster)
	if err != nil {
		return answer, err
	}
	published, err := s.published(ctx, r)
	if err != nil {
		return answer, err
	}
	core, _, err := s.entries(ctx, nodeapi.KeyCore, clientv3.WithPrefix())
	if err != nil {
		return answer, err
	}
	answer.Seen, answer.Core, answer.Stored = max(own[owner].Serial, published[owner].Serial), versionsOf(core), storedOf(core)
	if len(own) > 0 {
		answer.Sealed, err = s.toSend(ctx, own[owner])
	}
	if err == nil && published[owner].Serial > own[owner].Serial {
		answer.Published, err = s.sshKeysOf(ctx, published[owner])
	}
	return answer, err
}

// sshKeysOf returns nil for a plan that only another firstboot, or another root, can open. That must not keep a node
// from its committed one.
func (s *Store) sshKeysOf(ctx context.Context, e Entry) (*nodeapi.PlanSSHKeys, error) {
	sealed, err := s.blob(ctx, blobOf(e.Ref))
	if err != nil {
		return nil, err
	}
	if _, p, _ := plan.Unseal(s.Trust, sealed); p != nil {
		return &nodeapi.PlanSSHKeys{Serial: e.Serial, Lines: p.Machine.SSHKeys}, nil
	}
	return nil, nil
}

// Copy is the committed plans of the control-plane and etcd nodes, as a file. An etcd node needs its
// plan before etcd runs. Workers' plans are only in etcd, without which no worker starts anything.
type Copy struct {
	Cluster string `json:"cluster"`
	Epoch   int    `json:"epoch"`
	// Revision is etcd's when the copy last changed.
	Revision int64          `json:"revision"`
	Entries  Entries        `json:"entries"`
	Seen     map[string]int `json:"seen"`
	// Sealed is where format 1 has the plans, in the clear. Refresh empties it, and keeps each in a file
	// of its own, encrypted as the blobs are, since the disk may outlive the node.
	Sealed map[string][]byte `json:"sealed,omitempty"`
}

func plansBeside(copyPath string) string { return copyPath + ".d" }

// planOf returns nil if the copy lacks an owner's plan, or the key does not open it.
func (s *Store) planOf(c Copy, path, owner string) []byte {
	e, listed := c.Entries[owner]
	if !listed || c.Sealed != nil {
		return c.Sealed[owner]
	}
	var sealed []byte
	aead, err := s.cipher()
	if err == nil {
		sealed, err = os.ReadFile(filepath.Join(plansBeside(path), blobOf(e.Ref)))
	}
	if err == nil {
		sealed, err = aead.open(nil, sealed, []byte(owner))
	}
	if err != nil {
		slog.Warn("the copy of a committed plan does not open", "owner", owner, "error", err)
		return nil
	}
	return sealed
}

// copyPlan writes a plan beside the copy, unless it is there. One that opened when it was last changed is not read again.
func (s *Store) copyPlan(ctx context.Context, path, owner string, e Entry) error {
	file := filepath.Join(plansBeside(path), blobOf(e.Ref))
	if info, err := os.Stat(file); err == nil {
		if opened, _ := s.opened.Load(file); opened == info.ModTime() || s.planOf(Copy{Entries: Entries{owner: e}}, path, owner) != nil {
			s.opened.Store(file, info.ModTime())
			return nil
		}
	}
	aead, err := s.cipher()
	if err != nil {
		return err
	}
	sealed, err := s.blob(ctx, blobOf(e.Ref))
	if err != nil {
		return err
	}
	return durable.Write(file, 0o600, aead.seal(sealed, []byte(owner)))
}

// Refresh brings the copy at a path up to date.
func (s *Store) Refresh(ctx context.Context, lineage nodeapi.Lineage, path string) error {
	core, revision, err := s.entries(ctx, nodeapi.KeyCore, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	r, err := s.record(ctx, lineage.Cluster)
	if err != nil {
		return err
	}
	published, err := s.published(ctx, r)
	if err != nil {
		return err
	}
	have, _ := durable.Load[Copy](path) // if unreadable, it is made anew
	next := Copy{Cluster: lineage.Cluster, Epoch: lineage.Epoch, Revision: revision, Entries: core, Seen: map[string]int{}}
	// Another cluster's plans may be under another key.
	if have.Cluster != next.Cluster {
		if err := os.RemoveAll(plansBeside(path)); err != nil {
			return err
		}
	}
	named := map[string]bool{}
	for owner, e := range core {
		next.Seen[owner], named[blobOf(e.Ref)] = max(e.Serial, published[owner].Serial), true
		if err := s.copyPlan(ctx, path, owner, e); err != nil {
			return fmt.Errorf("keeping the committed plan of %s: %w", owner, err)
		}
	}
	if have.Sealed == nil && have.Cluster == next.Cluster && reflect.DeepEqual(have.Entries, next.Entries) && maps.Equal(have.Seen, next.Seen) {
		return nil
	}
	if err := durable.Save(path, next); err != nil {
		return fmt.Errorf("keeping the committed plans: %w", err)
	}
	files, _ := os.ReadDir(plansBeside(path)) // there is none before the first commit
	for _, file := range files {
		if !named[file.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(plansBeside(path), file.Name())))
		}
	}
	return err
}

// Changes returns a channel that gets a value when the rollout or a core node's committed plan changes.
func (s *Store) Changes(ctx context.Context) <-chan struct{} {
	changes := make(chan struct{}, 1)
	for _, watch := range []clientv3.WatchChan{s.Etcd.Watch(ctx, nodeapi.KeyRollout), s.Etcd.Watch(ctx, nodeapi.KeyCore, clientv3.WithPrefix())} {
		go func() {
			for range watch {
				select {
				case changes <- struct{}{}:
				default:
				}
			}
		}()
	}
	return changes
}

// FromCopy answers without quorum. The answer is empty if the copy lacks the owner or is another cluster's.
func (s *Store) FromCopy(path string, lineage nodeapi.Lineage, owner string) nodeapi.Committed {
	kept, err := durable.Load[Copy](path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// To refuse would keep etcd, which alone can mend the copy, from starting.
		slog.Warn("the copy of the committed plans is unreadable, so a blank node may go by its config", "error", err)
	}
	if kept.Cluster != lineage.Cluster {
		return nodeapi.Committed{Epoch: lineage.Epoch}
	}
	return nodeapi.Committed{
		SealedPlan: nodeapi.SealedPlan{Sealed: s.planOf(kept, path, owner)}, Seen: kept.Seen[owner], Core: versionsOf(kept.Entries),
		Epoch: kept.Epoch, Revision: kept.Revision,
	}
}

func storedOf(entries Entries) (digests []string) {
	for _, e := range entries {
		if e.Stored != "" {
			digests = append(digests, e.Stored)
		}
	}
	return digests
}

func versionsOf(entries Entries) map[string]plan.Versions {
	versions := map[string]plan.Versions{}
	for owner, e := range entries {
		versions[owner] = e.Versions
	}
	return versions
}

// Files returns the digests that a published or committed plan names, and for each whether it is a
// firstboot. It returns nil if there was no rollout, and so no upload that matters.
func (s *Store) Files(ctx context.Context, cluster string) (map[string]bool, error) {
	r, published, committed, err := s.all(ctx, cluster)
	if err != nil || r.ID == 0 {
		return nil, err
	}
	digests := map[string]bool{}
	for _, entries := range []Entries{published, committed} {
		for _, e := range entries {
			for _, digest := range e.Files {
				digests[digest] = false
			}
			if !e.Dropped {
				digests[e.Firstboot] = true
			}
		}
	}
	return digests, nil
}
