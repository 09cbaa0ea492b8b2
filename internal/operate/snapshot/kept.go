package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/bucket"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Places are where scheduled snapshots are kept: the etcd nodes, and the bucket.
type Places struct {
	Fleet   *fleet.Fleet
	Secrets *pki.Secrets
	// Bucket returns nil if there is none.
	Bucket func() (*bucket.Bucket, error)
}

// Kept is one snapshot, and where it is.
type Kept struct {
	nodeapi.KeptSnapshot
	Nodes    []string `json:"nodes,omitempty"`
	InBucket bool     `json:"inBucket,omitempty"`
}

// bucketError is why the bucket could not be listed.
type bucketError struct{ error }

// List returns them oldest first. The error names the places that could not be asked.
func (p Places) List(ctx context.Context) ([]Kept, error) {
	all := map[string]*Kept{}
	note := func(s nodeapi.KeptSnapshot) *Kept {
		if all[s.Name] == nil {
			all[s.Name] = &Kept{KeptSnapshot: s}
		}
		return all[s.Name]
	}
	var errs []error
	for _, a := range p.Fleet.Survey(ctx, p.Fleet.Where(func(n fleet.Node) bool { return n.Has(pki.Etcd) && !n.Removed && !n.Undeclared })) {
		var kept []nodeapi.KeptSnapshot
		if a.Answered() {
			call, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
			kept, a.Err = p.Fleet.Client(a.Node).Snapshots(call)
			cancel()
		}
		errs = append(errs, fleet.Explain(a.Node, a.Err))
		for _, s := range kept {
			note(s).Nodes = append(note(s).Nodes, a.Node.Name)
		}
	}
	b, err := p.Bucket()
	if err == nil && b != nil {
		defer b.Close()
		var kept []nodeapi.KeptSnapshot
		kept, err = b.List(ctx)
		for _, s := range kept {
			note(s).InBucket = true
		}
	}
	if err != nil {
		errs = append(errs, bucketError{err})
	}
	list := []Kept{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, *all[name])
	}
	return list, errors.Join(errs...)
}

// Fetch saves one as Save does, from the first place that has it whole.
func (p Places) Fetch(ctx context.Context, name, path string, replace bool) (Saved, error) {
	if err := checkTarget(path, replace); err != nil {
		return Saved{}, err
	}
	partial, err := durable.Stage(path, 0o600)
	if err != nil {
		return Saved{}, fmt.Errorf("cannot write beside %s: %w", path, err)
	}
	defer partial.Discard()
	saved, err := p.fetch(ctx, name, partial)
	if err != nil {
		return Saved{}, err
	}
	saved.Path = path
	return saved, publish(partial, path, replace)
}

// fetch asks the bucket first, since that is the copy which a drill should try.
func (p Places) fetch(ctx context.Context, name string, to *durable.Pending) (Saved, error) {
	list, unasked := p.List(ctx)
	i := slices.IndexFunc(list, func(k Kept) bool { return k.Name == name })
	if i < 0 {
		return Saved{}, errors.Join(fmt.Errorf("no node or bucket that answers has %s; `rekindle snapshot --list` shows what they have", name), unasked)
	}
	var errs []error
	if unlisted, ok := errors.AsType[bucketError](unasked); ok {
		errs = append(errs, unlisted)
	}
	try := func(place string, read func(io.Writer) error) (Saved, bool) {
		info, err := receive(p.Fleet, to, read)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", place, err))
		}
		return Saved{Format: Format, Node: place, Info: info, PassedOver: errors.Join(errs...)}, err == nil
	}
	if list[i].InBucket && (len(list[i].Nodes) == 0 || !p.Secrets.IsPublic()) {
		if saved, ok := try("the bucket", func(w io.Writer) error { return p.fromBucket(ctx, name, w) }); ok {
			return saved, nil
		}
	}
	for _, node := range p.Fleet.Where(func(n fleet.Node) bool { return slices.Contains(list[i].Nodes, n.Name) }) {
		if saved, ok := try(node.Name, func(w io.Writer) error { return p.Fleet.Client(node).KeptSnapshot(ctx, name, w) }); ok {
			return saved, nil
		}
	}
	return Saved{}, errors.Join(errs...)
}

func (p Places) fromBucket(ctx context.Context, name string, to io.Writer) error {
	identities, err := p.Secrets.BackupIdentities()
	if err != nil {
		return err
	}
	b, err := p.Bucket()
	if err != nil {
		return err
	}
	defer b.Close()
	return b.Get(ctx, name, identities, to)
}

// Verify fetches one into a folder, and leaves nothing there. A copy that had to be passed over is an error.
func (p Places) Verify(ctx context.Context, name, dir string) (Contents, error) {
	partial, err := durable.Stage(filepath.Join(dir, name), 0o600)
	if err != nil {
		return Contents{}, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	defer partial.Discard()
	saved, err := p.fetch(ctx, name, partial)
	if err := errors.Join(err, saved.PassedOver); err != nil {
		return Contents{}, err
	}
	contents, err := Read(partial.Name())
	contents.From = saved.Node
	return contents, err
}
