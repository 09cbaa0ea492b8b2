package artifacts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// shelfDir is beside the programs, so that it shares their file system.
const shelfDir = ".rekindle"

// Shelf holds the programs of plans that a node may go to or back to. A program moves between the
// shelf and its path as a hard link, which needs neither the network nor free space.
type Shelf struct{ Cache, Receipts string }

func (s Shelf) inUse() *Installer { return &Installer{receipts: s.Receipts} }

func (s Shelf) onShelf() *Installer {
	return &Installer{receipts: filepath.Join(s.Receipts, shelfDir), shelf: true}
}

// shelfKey tells the releases of one artifact apart.
func shelfKey(a plan.Artifact) string {
	sum := sha256.Sum256([]byte(a.URL + " " + a.SHA256))
	return hex.EncodeToString(sum[:8])
}

// shelved returns an artifact as it is installed on the shelf.
func shelved(a plan.Artifact) plan.Artifact {
	key := shelfKey(a)
	a.Install = slices.Clone(a.Install)
	for i, install := range a.Install {
		a.Install[i].Path = filepath.Join(filepath.Dir(install.Path), shelfDir, key, filepath.Base(install.Path))
	}
	return a
}

// Stock returns an installer that downloads to the shelf whatever of a plan is not in use.
func (s Shelf) Stock(p *plan.Plan) *Installer {
	in := s.onShelf()
	in.sources, in.pending = newSources(p.Sources, s.Cache), map[string]error{}
	for _, a := range p.Artifacts {
		if !s.inUse().installed(a) && !in.installed(shelved(a)) {
			in.artifacts, in.pending[a.Name] = append(in.artifacts, shelved(a)), nil
		}
	}
	return in
}

// Keep puts those of a plan's programs that are in use on the shelf too.
func (s Shelf) Keep(ctx context.Context, p *plan.Plan) error {
	for _, a := range p.Artifacts {
		if err := link(ctx, s.inUse(), a, s.onShelf(), shelved(a)); err != nil {
			return err
		}
	}
	return nil
}

// Use puts those of a plan's programs that are on the shelf in use. It can be repeated.
func (s Shelf) Use(ctx context.Context, p *plan.Plan) error {
	for _, a := range p.Artifacts {
		if err := link(ctx, s.onShelf(), shelved(a), s.inUse(), a); err != nil {
			return err
		}
	}
	return nil
}

func link(ctx context.Context, from *Installer, source plan.Artifact, to *Installer, target plan.Artifact) error {
	if to.installed(target) || !from.installed(source) {
		return nil
	}
	was, err := durable.Load[receipt](from.receiptPath(source))
	if err != nil {
		return err
	}
	// Until all of its programs are in place, the target must pass for neither release.
	if err := durable.Save(to.receiptPath(target), receipt{}); err != nil {
		return err
	}
	will := receipt{URL: was.URL, SHA256: was.SHA256, Sizes: map[string]int64{}}
	for i, install := range target.Install {
		will.Sizes[install.Path] = was.Sizes[source.Install[i].Path]
		if err := errors.Join(durable.Link(source.Install[i].Path, install.Path), host.Relabel(ctx, install.Path)); err != nil {
			return err
		}
	}
	return durable.Save(to.receiptPath(target), will)
}

// Prune takes all off the shelf but the programs of the given plans.
func (s Shelf) Prune(keep ...*plan.Plan) error {
	wanted, folders := map[string]bool{}, map[string]bool{s.onShelf().receipts: true}
	for _, p := range keep {
		for _, a := range p.Artifacts {
			a = shelved(a)
			wanted[s.onShelf().receiptPath(a)] = true
			for _, install := range a.Install {
				dir := filepath.Dir(install.Path)
				wanted[dir], folders[filepath.Dir(dir)] = true, true
			}
		}
	}
	var errs []error
	for folder := range folders {
		entries, _ := os.ReadDir(folder) // there may be none
		for _, entry := range entries {
			if path := filepath.Join(folder, entry.Name()); !wanted[path] {
				errs = append(errs, os.RemoveAll(path))
			}
		}
	}
	return errors.Join(errs...)
}
