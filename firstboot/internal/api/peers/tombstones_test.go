package peers

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestTombstones(t *testing.T) {
	newRoot := func() *pki.Root { return must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root()) }
	root, other, path := newRoot(), newRoot(), filepath.Join(t.TempDir(), "tombstones.json")
	of := func(root *pki.Root, name string, generation int) plan.Signed[plan.Tombstone] {
		return must.Get(plan.Sign(root, plan.Tombstone{Name: name, Generation: generation}))
	}
	kept := OpenTombstones(path, root.Trust)
	changed := kept.Changed.Next()
	must.Do(errors.Join(kept.Add(of(root, "w-1", 2)), kept.Add(of(root, "w-1", 1))))
	select {
	case <-changed:
	default:
		t.Error("nobody hears of a new tombstone")
	}
	if kept.Add(of(other, "w-2", 1)) == nil {
		t.Error("another cluster's tombstone was taken")
	}
	for when, tombstones := range map[string]*Tombstones{"at once": kept, "after a restart": OpenTombstones(path, root.Trust)} {
		for _, row := range []struct {
			name       string
			generation int
			retired    bool
		}{{"w-1", 1, true}, {"w-1", 2, true}, {"w-1", 3, false}, {"w-2", 1, false}} {
			if _, retired := tombstones.Of(pki.Identity{Name: row.name, Generation: row.generation}); retired != row.retired {
				t.Errorf("%s: want %+v", when, row)
			}
		}
	}
	if all := OpenTombstones(path, other.Trust).All(); len(all) > 0 {
		t.Errorf("another cluster takes %v from the file", all)
	}
}
