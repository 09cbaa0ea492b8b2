package pki

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A rotation takes the secrets through three phases. Begin makes every new key, and Advance only moves
// them, so that any copy of the secrets file from after Begin arrives at the same result.

// KeyKind is a set of keys that are rotated together.
type KeyKind string

// The kinds. RootKind is the root key and the seed of all identities.
const (
	EncryptionKind     KeyKind = "encryption-key"
	ServiceAccountKind KeyKind = "service-account"
	CAKind             KeyKind = "ca"
	RootKind           KeyKind = "root"
)

// KeyKinds are all kinds, in the order in which they are listed.
var KeyKinds = []KeyKind{EncryptionKind, ServiceAccountKind, CAKind, RootKind}

// KindsText names some kinds for a sentence.
func KindsText(kinds []KeyKind) string {
	if slices.Contains(kinds, RootKind) {
		return "all keys"
	}
	names := map[KeyKind]string{EncryptionKind: "the encryption key", ServiceAccountKind: "the service-account key", CAKind: "the CAs"}
	var parts []string
	for _, kind := range kinds {
		parts = append(parts, names[kind])
	}
	return cmp.Or(strings.Join(parts, " and "), "the keys")
}

// Phase says what the nodes do with the new and the old keys.
type Phase string

// The phases. A cluster whose keys were never rotated is at Drop too.
const (
	TrustPhase Phase = "trust"
	UsePhase   Phase = "use"
	DropPhase  Phase = "drop"
)

// Phases are in their order.
var Phases = []Phase{TrustPhase, UsePhase, DropPhase}

// Stage names one state of a cluster's keys. Nodes whose steps differ by one can work together.
type Stage struct {
	// Step counts the phases of all rotations so far.
	Step int `json:"step"`
	// ID is random, and the same throughout one rotation.
	ID string `json:"id"`
}

// Phase returns the step's.
func (s Stage) Phase() Phase { return Phases[(s.Step%3+2)%3] }

// Number counts the rotations, with the one that is under way.
func (s Stage) Number() int { return (s.Step + 2) / 3 }

// Rotation is the latest one.
type Rotation struct {
	Stage
	Kinds []KeyKind `json:"kinds"`
	// Used is when every node had come to trust the new keys.
	Used time.Time `json:"used,omitzero"`
	// Done is true once no node accepts the old ones.
	Done bool `json:"done,omitempty"`
	// OtherSeed is the new IdentitySeed until that is used, and then the old one until it is dropped.
	OtherSeed []byte `json:"otherSeed,omitempty"`
}

// Underway reports whether a rotation has begun and is not done.
func (r Rotation) Underway() bool { return r.Step > 0 && !r.Done }

// Is reports whether a kind of key is at a phase of its rotation.
func (r Rotation) Is(kind KeyKind, phase Phase) bool {
	return slices.Contains(r.Kinds, kind) && r.Phase() == phase
}

// Retired is what earlier snapshots still need, newest first. No key of it reaches a node.
type Retired struct {
	// Roots are certificates, in PEM.
	Roots          []string `json:"roots,omitempty"`
	IdentitySeeds  [][]byte `json:"identitySeeds,omitempty"`
	EncryptionKeys [][]byte `json:"encryptionKeys,omitempty"`
}

// Begin returns the secrets with new keys of some kinds, which are trusted and not yet used.
func (s *Secrets) Begin(kinds []KeyKind, now time.Time) (*Secrets, error) {
	if s.Rotation.Underway() {
		return nil, errors.New("the last rotation is not done")
	}
	trust, err := s.Trust()
	if err != nil {
		return nil, err
	}
	next := *s
	if next.PlanKeys, err = s.planKeys(); err != nil {
		return nil, err
	}
	next.Format, next.Founder = rotatedFormat, trust.Fingerprint()
	next.Rotation = Rotation{Stage: Stage{Step: s.Rotation.Step + 1, ID: rand.Text()}, Kinds: kinds}
	// Clients pick a CA by its name, so no two may share one.
	suffix := fmt.Sprint("-", next.Rotation.Number()+1)
	for _, kind := range kinds {
		switch kind {
		case EncryptionKind:
			next.EncryptionKeys = with(s.EncryptionKeys, randomSeed())
		case ServiceAccountKind:
			var key string
			key, err = newServiceAccountKey()
			next.ServiceAccountKeys = with(s.ServiceAccountKeys, key)
		case CAKind:
			err = next.addCAs(suffix, now)
		case RootKind:
			var root KeyPair
			root, err = s.newCA(rootName+suffix, ed25519.NewKeyFromSeed(randomSeed()), now)
			next.RootCA, next.PlanKeys, next.Rotation.OtherSeed = with(s.RootCA, root), with(next.PlanKeys, randomSeed()), randomSeed()
		default:
			err = fmt.Errorf("%q is no kind of key", kind)
		}
		if err != nil {
			return nil, err
		}
	}
	return &next, nil
}

// with returns a copy of a list that has one more entry at its end.
func with[S ~[]E, E KeyPair | string | []byte](list S, last E) S {
	return append(slices.Clone(list), last)
}

// lastFirst returns a copy of a list whose last entry has moved to the front.
func lastFirst[S ~[]E, E KeyPair | string | []byte](list S) S {
	return slices.Concat(list[len(list)-1:], list[:len(list)-1])
}

// Advance returns the secrets at the next phase. Those at the last are returned as they are.
func (s *Secrets) Advance(now time.Time) *Secrets {
	next, r := *s, s.Rotation
	if r.Phase() == DropPhase {
		return &next
	}
	if next.Rotation.Step++; r.Phase() == TrustPhase {
		next.Rotation.Used = now.UTC().Truncate(time.Second)
	}
	for _, kind := range r.Kinds {
		if r.Phase() == TrustPhase {
			next.use(kind)
		} else {
			next.drop(kind)
		}
	}
	return &next
}

func (s *Secrets) use(kind KeyKind) {
	switch kind {
	case EncryptionKind:
		s.EncryptionKeys = lastFirst(s.EncryptionKeys)
	case ServiceAccountKind:
		s.ServiceAccountKeys = lastFirst(s.ServiceAccountKeys)
	case CAKind:
		s.KubernetesCA, s.FrontProxyCA, s.EtcdCA = lastFirst(s.KubernetesCA), lastFirst(s.FrontProxyCA), lastFirst(s.EtcdCA)
	case RootKind:
		s.RootCA, s.PlanKeys = lastFirst(s.RootCA), lastFirst(s.PlanKeys)
		s.IdentitySeed, s.Rotation.OtherSeed = s.Rotation.OtherSeed, s.IdentitySeed
	}
}

func (s *Secrets) drop(kind KeyKind) {
	switch kind {
	case EncryptionKind:
		s.EncryptionKeys, s.Retired.EncryptionKeys = s.EncryptionKeys[:1], slices.Concat(s.EncryptionKeys[1:], s.Retired.EncryptionKeys)
	case ServiceAccountKind:
		s.ServiceAccountKeys = s.ServiceAccountKeys[:1]
	case CAKind:
		s.KubernetesCA, s.FrontProxyCA, s.EtcdCA = s.KubernetesCA[:1], s.FrontProxyCA[:1], s.EtcdCA[:1]
	case RootKind:
		s.RootCA, s.Retired.Roots = s.RootCA[:1], slices.Concat([]string{s.RootCA[1:].Bundle()}, s.Retired.Roots)
		s.Rotation.OtherSeed, s.Retired.IdentitySeeds = nil, slices.Concat([][]byte{s.Rotation.OtherSeed}, s.Retired.IdentitySeeds)
	}
}

// check refuses a rotation that lacks the keys which its next phase would move.
func (r Rotation) check(s *Secrets) error {
	counts := map[KeyKind]int{
		EncryptionKind: len(s.EncryptionKeys), ServiceAccountKind: len(s.ServiceAccountKeys),
		CAKind: min(len(s.KubernetesCA), len(s.FrontProxyCA), len(s.EtcdCA), len(s.Bridges)+1), RootKind: min(len(s.RootCA), len(s.PlanKeys)),
	}
	if r.Step < 0 || r.Step > 0 && (len(s.PlanKeys) == 0 || s.Founder == "") {
		return errors.New("rotation does not fit the rest of the file")
	}
	for _, kind := range r.Kinds {
		if r.Phase() != DropPhase && (counts[kind] < 2 || kind == RootKind && len(r.OtherSeed) != seedSize) {
			return fmt.Errorf("rotation: a key of the kind %q is missing", kind)
		}
	}
	return nil
}
