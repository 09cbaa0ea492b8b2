package peers

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Grave is a verified tombstone with its signature.
type Grave struct {
	plan.Tombstone
	Signed plan.Signed[plan.Tombstone]
}

// Tombstones are kept on disk as well as in etcd: they hold without quorum, and outlast the restore
// of a snapshot that is older than they are.
type Tombstones struct {
	// Changed is raised when one is added.
	Changed live.Signal

	path  string
	trust *pki.Trust

	mu     sync.Mutex
	graves map[string]Grave
}

// OpenTombstones reads those that the node has kept. A tombstone outlasts the root that signed it, so
// whoever adds one from outside the cluster's own keeping checks its signature first.
func OpenTombstones(path string, trust *pki.Trust) *Tombstones {
	trust = trust.WithRetired()
	t := &Tombstones{path: path, trust: trust, graves: map[string]Grave{}}
	kept, err := durable.Load[map[string]plan.Signed[plan.Tombstone]](path)
	if err != nil {
		slog.Warn("the tombstones will be taken from the cluster again", "error", err)
	}
	for _, signed := range kept {
		if tombstone, err := signed.Open(trust); err == nil {
			t.graves[tombstone.Name] = Grave{tombstone, signed}
		}
	}
	return t
}

// Add verifies a tombstone and keeps it, unless a later one for that name is known.
func (t *Tombstones) Add(signed plan.Signed[plan.Tombstone]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, grave := range t.graves {
		if grave.Signed.Signature == signed.Signature {
			return nil
		}
	}
	tombstone, err := signed.Open(t.trust)
	if err != nil {
		return err
	}
	if known, ok := t.graves[tombstone.Name]; ok && known.Generation >= tombstone.Generation {
		return nil
	}
	t.graves[tombstone.Name] = Grave{tombstone, signed}
	t.Changed.Raise()
	kept := map[string]plan.Signed[plan.Tombstone]{}
	for name, grave := range t.graves {
		kept[name] = grave.Signed
	}
	return durable.Save(t.path, kept)
}

// AddFrom adds those in a file of the config, which need not exist.
func (t *Tombstones) AddFrom(path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var all []plan.Signed[plan.Tombstone]
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	for _, signed := range all {
		err = errors.Join(err, t.Add(signed))
	}
	return err
}

// Of returns the tombstone that retires an identity.
func (t *Tombstones) Of(id pki.Identity) (plan.Signed[plan.Tombstone], bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	grave := t.graves[id.Name]
	return grave.Signed, grave.Covers(id)
}

// All returns the tombstones by name.
func (t *Tombstones) All() map[string]Grave {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.graves)
}

// Revocations returns those of credentials, sorted by name.
func (t *Tombstones) Revocations() (signed []plan.Signed[plan.Tombstone]) {
	all := t.All()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if _, isCredential := pki.RevokedName(name); isCredential {
			signed = append(signed, all[name].Signed)
		}
	}
	return signed
}
