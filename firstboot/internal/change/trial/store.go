package trial

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// State is what a node knows of its plans. During a trial only the guard writes it. An older and a
// newer firstboot both read it, so it may only ever gain fields.
type State struct {
	// Good is zero for the embedded plan.
	Good plan.Ref `json:"good,omitzero"`
	// Why is empty until a node with etcd quorum has said what is committed.
	Why     string          `json:"why,omitempty"`
	Trial   *Trial          `json:"trial,omitempty"`
	Failure nodeapi.Failure `json:"failure,omitzero"`
}

// Trial is a plan that has not proved itself yet.
type Trial struct {
	nodeapi.Try
	// Excused are the steps that were not done before it began, and Troubled the units that failed
	// then. A broken node must be able to take a change.
	Excused  []nodeapi.StepName `json:"excused,omitempty"`
	Troubled []string           `json:"troubled,omitempty"`
	// Boots are the IDs of those that it has lasted.
	Boots []string `json:"boots"`
	// Irreversible is true once the last member has run a new minor release of etcd.
	Irreversible bool `json:"irreversible,omitempty"`
	// Failure is set while the node goes back.
	Failure *nodeapi.Failure `json:"failure,omitempty"`
}

// Store holds a node's plans.
type Store struct {
	// Config holds the root and the identity that the machine was installed with.
	Config Keys
	// Trust is that of the plan which Begin has returned.
	Trust    *pki.Trust
	Embedded *plan.Opened
	Dir      string
	Shelf    artifacts.Shelf
	// FetchEnv is the file that names the firstboot in use.
	FetchEnv string

	// versions holds those of each plan that was asked for, since opening a large one takes a second.
	versions sync.Map
}

// NewStore returns the store of this machine.
func NewStore(config Keys, embedded *plan.Opened) (*Store, error) {
	s := &Store{
		Config: config, Embedded: embedded, Dir: plan.StateDir + "/plans", FetchEnv: plan.FetchEnvPath,
		Shelf: artifacts.Shelf{Cache: plan.CacheDir, Receipts: plan.ReceiptsDir},
	}
	return s, s.unlock(embedded)
}

func (s *Store) statePath() string { return filepath.Join(s.Dir, "state.json") }

func (s *Store) planPath(ref plan.Ref) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%d-%.16s.plan", ref.Serial, ref.Hash))
}

// State reads the state. Its Good is never zero.
func (s *Store) State() (State, error) {
	state, err := durable.Load[State](s.statePath())
	if state.Good.IsZero() {
		state.Good = s.Embedded.Ref
	}
	return state, err
}

func (s *Store) save(state State) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	return durable.Save(s.statePath(), state)
}

// Wanted is the plan that should be in place.
func (s State) Wanted() plan.Ref {
	if s.Trial != nil && s.Trial.Failure == nil {
		return s.Trial.Plan
	}
	return s.Good
}

// Verify opens a plan if the root key has signed it for this node.
func (s *Store) Verify(sealed []byte) (*plan.Opened, error) { return s.open(s.Trust, sealed) }

func (s *Store) open(trust *pki.Trust, sealed []byte) (*plan.Opened, error) {
	p, err := plan.Open(trust, sealed)
	if err != nil {
		return nil, err
	}
	if owner, self := p.Node.Owner().Name, s.owner(); owner != self {
		return nil, fmt.Errorf("the plan is that of %s, and this is %s", owner, self)
	}
	return p, nil
}

func (s *Store) owner() string { return s.Embedded.Node.Owner().Name }

// Plan returns a plan that was kept, with its keys among its files. Its signature is checked again.
func (s *Store) Plan(ref plan.Ref) (*plan.Opened, error) {
	if ref == s.Embedded.Ref {
		return s.Embedded, nil
	}
	path := s.planPath(ref)
	sealed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p, err := s.openKept(sealed)
	if err == nil && p.Ref != ref {
		err = errors.New("it is another plan than its name says")
	} else if err == nil {
		err = s.unlock(p)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// versionsOf returns false for a plan that cannot be read.
func (s *Store) versionsOf(ref plan.Ref) (plan.Versions, bool) {
	if versions, known := s.versions.Load(ref); known {
		return versions.(plan.Versions), true
	}
	p, err := s.Plan(ref)
	if err != nil || p.Plan == nil {
		return plan.Versions{}, false
	}
	s.versions.Store(ref, p.Plan.Versions())
	return p.Plan.Versions(), true
}

func (s *Store) keep(p *plan.Opened) error {
	if p.Plan != nil {
		if _, err := s.KeysOf(p); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	return durable.Write(s.planPath(p.Ref), 0o600, p.Sealed)
}

// prune drops the plans, programs and firstboots that only other plans need.
func (s *Store) prune(keep ...*plan.Opened) error {
	var readable []*plan.Plan
	for _, p := range keep {
		if p.Plan != nil {
			readable = append(readable, p.Plan)
		}
	}
	errs := []error{s.Shelf.Prune(readable...)}
	keep = append(keep, s.Embedded)
	paths, _ := filepath.Glob(filepath.Join(s.Dir, "*.plan")) // the pattern is well formed
	for _, path := range paths {
		if slices.ContainsFunc(keep, func(p *plan.Opened) bool { return s.planPath(p.Ref) == path }) {
			continue
		}
		sealed, _ := os.ReadFile(path) // then it names no firstboot
		if old, err := s.openKept(sealed); err == nil && !slices.ContainsFunc(keep, func(p *plan.Opened) bool { return p.Envelope.Firstboot == old.Envelope.Firstboot }) {
			errs = append(errs, durable.Remove(s.cached(old)))
		}
		errs = append(errs, os.Remove(path))
	}
	return errors.Join(errs...)
}
