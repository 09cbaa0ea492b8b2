package fetch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/generator"
)

// image makes sure of an image's archive for each architecture.
func (r *run) image(ctx context.Context, name string) {
	r.progress.expect(len(r.Supplies.Arches))
	items := make([]Item, len(r.Supplies.Arches))
	for i, arch := range r.Supplies.Arches {
		items[i] = Item{Name: name, Arch: arch, State: Present}
	}
	pin, err := r.bundle(ctx, name, items)
	if err == nil {
		r.mu.Lock()
		r.result.Images[name] = pin
		r.mu.Unlock()
	}
	for _, item := range items {
		if err != nil {
			item = item.failed(err)
		}
		r.record(item)
	}
}

func (r *run) bundle(ctx context.Context, name string, items []Item) (pin generator.LockedImage, err error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return pin, err
	}
	if !slices.Contains(r.Repin, name) {
		pin = r.Lock.Images[name]
	}
	archives := map[string]string{}
	maps.Copy(archives, pin.Archives)
	pin.Archives = archives
	if digested, ok := named.(reference.Digested); ok {
		pin.Digest = digested.Digest().String()
	}
	repositories := r.repositories(named)

	var changed error
	wanted := pin.Digest
	if tagged, ok := named.(reference.Tagged); ok && wanted == "" {
		wanted = tagged.Tag()
	} else if ok {
		var now digest.Digest
		err := inTurn(repositories, func(repo repository) (err error) {
			now, err = repo.resolve(ctx, tagged.Tag())
			return err
		})
		if err != nil {
			for i := range items {
				items[i].Unchecked = err.Error()
			}
		} else if now.String() != pin.Digest {
			changed = &changedError{name, digest.Digest(pin.Digest), now}
		}
	}

	// A tag that has moved does not keep the pinned image from being fetched by its digest.
	for i := range items {
		item := &items[i]
		pinned := digest.NewDigestFromEncoded(digest.SHA256, pin.Archives[item.Arch])
		archive, found := r.store.intact(pinned)
		if !found {
			item.State = Fetched
			err := inTurn(repositories, func(repo repository) error {
				top, err := repo.manifest(ctx, wanted)
				if err == nil {
					archive, err = repo.archive(ctx, named, top, item.Arch)
				}
				if err == nil {
					pin.Digest, wanted = top.self.Digest.String(), top.self.Digest.String()
				}
				return err
			})
			switch {
			case err != nil && changed != nil:
				return pin, changed
			case err != nil:
				return pin, err
			case pinned.Encoded() != "" && archive.sha256 != pinned:
				return pin, fmt.Errorf("its archive has the digest %s, and the lock file pins %s; restore the lock file, or run `rekindle fetch --repin %s`", archive.sha256, pinned, name)
			}
		}
		item.SHA256, item.Size = archive.sha256.Encoded(), archive.size
		pin.Archives[item.Arch] = item.SHA256
	}
	return pin, changed
}

// maxNesting bounds indexes within indexes.
const maxNesting = 4

// gather adds to a layout all that a manifest leads to for one architecture. An index is kept
// whole, with only that architecture's images behind it, so that its digest stays the registry's.
func (repo repository) gather(ctx context.Context, l *layout, m manifest, arch string, depth int) (found bool, err error) {
	l.addContent(m.self.Digest, m.content)
	if m.Manifests == nil {
		return repo.gatherImage(ctx, l, m, arch)
	}
	for _, child := range m.Manifests {
		if child.Platform != nil && !runsOn(*child.Platform, arch) {
			continue
		}
		if child.Digest.Validate() != nil || depth >= maxNesting {
			return false, unusableError{fmt.Errorf("its index %s is malformed", m.self.Digest)}
		}
		inner, err := repo.manifest(ctx, child.Digest.String())
		if err != nil {
			return false, err
		}
		fits, err := repo.gather(ctx, l, inner, arch, depth+1)
		if err != nil {
			return false, err
		}
		found = found || fits
	}
	return found, nil
}

func (repo repository) gatherImage(ctx context.Context, l *layout, m manifest, arch string) (found bool, err error) {
	var blobs errgroup.Group
	for _, d := range append([]oci.Descriptor{m.Config}, m.Layers...) {
		blobs.Go(func() error {
			if d.Digest.Validate() != nil {
				return unusableError{fmt.Errorf("its manifest %s is malformed", m.self.Digest)}
			}
			// The blob stays among the partial files until the run ends, for other images that have it.
			return repo.download(ctx, repo.at("blobs", d.Digest.String()), d.Digest, func(b blob) error {
				l.addFile(d.Digest, b)
				return nil
			})
		})
	}
	if err := blobs.Wait(); err != nil {
		return false, err
	}
	var platform oci.Platform
	config := l.blobs[m.Config.Digest].file
	if config.size > maxSmall {
		return false, unusableError{fmt.Errorf("its config: %w", errTooLarge)}
	}
	text, err := os.ReadFile(config.path)
	return err == nil && json.Unmarshal(text, &platform) == nil && runsOn(platform, arch), err
}

// runsOn takes the architecture's first level only, as a node's import does.
func runsOn(p oci.Platform, arch string) bool {
	first := map[string]string{"amd64": "v1", "arm64": "v8"}[arch]
	return p.OS == "linux" && p.Architecture == arch && (p.Variant == "" || p.Variant == first)
}

func (repo repository) archive(ctx context.Context, named reference.Named, top manifest, arch string) (blob, error) {
	l := &layout{blobs: map[digest.Digest]member{}}
	if found, err := repo.gather(ctx, l, top, arch, 0); err != nil {
		return blob{}, err
	} else if !found {
		return blob{}, unusableError{fmt.Errorf("it has no build for linux/%s, and every node gets every image; publish one, or take it out of artifacts.images", arch)}
	}
	path, release := repo.store.hold("archive-" + digest.FromString(named.String()+" "+arch).Encoded())
	defer release()
	if err := create(path, func(w io.Writer) error { return l.write(w, named, top.self) }); err != nil {
		return blob{}, unusableError{err}
	}
	whole, err := readBlob(path)
	if err != nil {
		return blob{}, err
	}
	return repo.store.keep(whole)
}
