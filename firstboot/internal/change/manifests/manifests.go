// Package manifests applies a plan's Kubernetes objects on the server's side. It deletes only those of a built-in
// add-on that was turned off.
package manifests

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/objects"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Applier applies manifests to one cluster.
type Applier struct {
	Server    string
	CA        *pki.Authority
	Records   *store.Records
	Manifests []plan.Manifest
	// Trial is true if the manifests are the operator's latest, so that content which was put back is
	// applied again. A node that merely starts may be behind the others.
	Trial bool
	// MayRollBack is true while the trial lasts. Nothing is deleted until then, since going back would not make it again.
	MayRollBack func() bool

	// done holds the hashes of the manifests and objects that this Applier is finished with.
	done map[string]bool
	// declared holds the objects of each manifest, by its name.
	declared map[string]map[objects.Identity]bool
}

func hash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Apply tries each object that is still to do, and returns the first failure. It goes on after one,
// so that an object may come before the CRD, namespace or webhook that it needs.
func (a *Applier) Apply(ctx context.Context) error {
	if a.done == nil {
		a.done, a.declared = map[string]bool{}, map[string]map[objects.Identity]bool{}
	}
	var s *session
	var first error
	for i, manifest := range a.Manifests {
		id := hash([]byte(manifest.Content))
		if a.done[id] {
			continue
		}
		due, err := a.Records.BeginManifest(ctx, id, manifest.Name, a.Trial)
		if err != nil {
			return err
		}
		if due || manifest.Essential {
			if s == nil {
				if s, err = a.newSession(); err != nil {
					return err
				}
				defer s.api.Close()
			}
			if err := a.applyManifest(ctx, s, id, manifest, a.Manifests[i+1:]); err != nil {
				first = cmp.Or(first, steps.Wait("the manifest "+manifest.Name+" to apply", err, "it keeps trying"))
				continue
			}
		}
		a.done[id] = true
	}
	return first
}

// applyManifest leaves an object to a later manifest that declares it too, unless it is essential.
func (a *Applier) applyManifest(ctx context.Context, s *session, id string, manifest plan.Manifest, later []plan.Manifest) error {
	all, err := split(manifest.Content)
	if err != nil {
		return err
	}
	var first error
	for _, o := range all {
		key := id + hash(o.Body)
		if a.done[key] || !manifest.Essential && slices.ContainsFunc(later, func(m plan.Manifest) bool { return a.declares(m, o) }) {
			continue
		}
		err := s.apply(ctx, o, manifest)
		if a.done[key] = err == nil; err != nil {
			first = cmp.Or(first, fmt.Errorf("%s %s: %w", o.Kind, o.Metadata.Name, objects.WithoutValues(o.Object, err)))
		}
	}
	if first != nil {
		return first
	}
	return a.Records.MarkApplied(ctx, id, manifest.Name)
}

func (a *Applier) declares(m plan.Manifest, o object) bool {
	if a.declared[m.Name] == nil {
		a.declared[m.Name] = map[objects.Identity]bool{}
		all, _ := split(m.Content) // it fails when its own turn comes
		for _, other := range all {
			a.declared[m.Name][objects.IdentityOf(other.Object)] = true
		}
	}
	return a.declared[m.Name][objects.IdentityOf(o.Object)]
}
