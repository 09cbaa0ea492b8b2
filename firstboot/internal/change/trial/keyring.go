package trial

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// keyring is what earlier plans have brought, and a later one may need to be opened. Without it, the
// node would have only the root and the identity of its config.
type keyring struct {
	// Roots are those of the last plan that had any.
	Roots      pki.Roots `json:"roots"`
	Identities []string  `json:"identities,omitempty"`
}

// Keys are what a node works with under one plan.
type Keys struct {
	Trust *pki.Trust
	// Identity is its certificate and key, in PEM.
	Identity []byte
	plan.PrivateKeys
}

func (s *Store) keyringPath() string { return filepath.Join(s.Dir, "keyring.json") }

// keyring is empty if the file is damaged. The plans that needed it then say so.
func (s *Store) keyring() keyring {
	ring, _ := durable.Load[keyring](s.keyringPath())
	return ring
}

// KeysOf returns those of a plan that this firstboot can read.
func (s *Store) KeysOf(p *plan.Opened) (Keys, error) {
	if p.Plan.Keys.Step == 0 {
		return s.Config, nil
	}
	for _, identity := range append(s.keyring().Identities, string(s.Config.Identity)) {
		private, err := p.Plan.Keys.Unlock([]byte(identity))
		if errors.Is(err, plan.ErrOtherIdentity) {
			continue
		} else if err != nil {
			return Keys{}, err
		}
		trust, err := p.Plan.Keys.Roots.Trust()
		return Keys{Trust: trust, Identity: []byte(identity), PrivateKeys: private}, err
	}
	return Keys{}, fmt.Errorf("plan %d: %w", p.Ref.Serial, plan.ErrOtherIdentity)
}

// unlock adds a plan's keys to its files, so that they are put in place like any other.
func (s *Store) unlock(p *plan.Opened) error {
	if p.Plan == nil {
		return nil
	}
	keys, err := s.KeysOf(p)
	p.Plan.Files = append(p.Plan.Files, keys.Files...)
	return err
}

// take makes a plan's roots the ones that the node trusts.
func (s *Store) take(p *plan.Opened) error {
	keys, err := s.KeysOf(p)
	if err != nil {
		return err
	}
	s.Trust = keys.Trust
	ring := s.keyring()
	known := keys.NextIdentity == "" || slices.Contains(ring.Identities, keys.NextIdentity)
	if p.Plan.Keys.Step == 0 || known && ring.Roots == p.Plan.Keys.Roots {
		return nil
	}
	if ring.Roots = p.Plan.Keys.Roots; !known {
		ring.Identities = append(ring.Identities, keys.NextIdentity)
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	return durable.Save(s.keyringPath(), ring)
}

// openKept opens a plan from the node's own disk, which any root that it has known may have signed.
func (s *Store) openKept(sealed []byte) (*plan.Opened, error) {
	p, err := s.open(s.Config.Trust, sealed)
	if roots := s.keyring().Roots; errors.Is(err, pki.ErrNotSigned) && roots.Trusted != "" {
		trust, err := roots.Trust()
		if err != nil {
			return nil, err
		}
		return s.open(trust.WithRetired(), sealed)
	}
	return p, err
}
