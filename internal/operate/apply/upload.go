package apply

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// upload is a file that nodes may be unable to get elsewhere.
type upload struct {
	name, digest string
	content      *io.SectionReader
}

// upload gives the control-plane nodes this rekindle's firstboot, also if no node changes to it now:
// one that is reimaged from an older config will need it. It adds the downloads that were fetched
// for a cluster without an artifact server.
func (o *Operator) upload(ctx context.Context, r *Report) error {
	for _, arch := range slices.Sorted(maps.Keys(r.out.Lock.Firstboot)) {
		digest := r.out.Lock.Firstboot[arch]
		binary := r.out.Files["artifacts/sha256/"+digest]
		if err := o.spread(ctx, r.controlPlanes, upload{"firstboot for " + arch, digest, io.NewSectionReader(bytes.NewReader(binary), 0, int64(len(binary)))}); err != nil {
			return err
		}
	}
	done := map[string]bool{}
	for _, n := range where(r.Nodes, NodeChange.takesPart) {
		for _, d := range n.downloads {
			if done[d.digest] {
				continue
			}
			done[d.digest] = true
			if err := o.spreadFetched(ctx, r.controlPlanes, d); err != nil {
				return err
			}
		}
	}
	return nil
}

// download is a program or an image whose digest is pinned.
type download struct{ name, digest string }

func addedDownloads(from, to *plan.Plan) []download {
	if to.Sources.URL != "" {
		return nil
	}
	var added []download
	for _, a := range to.Artifacts {
		if a.SHA256 != "" && !slices.ContainsFunc(from.Artifacts, func(had plan.Artifact) bool { return had.URL == a.URL }) {
			added = append(added, download{a.Name + " " + a.Version.String(), a.SHA256})
		}
	}
	for _, image := range to.Images {
		if !slices.Contains(from.Images, image) {
			added = append(added, download{image.Name, image.SHA256})
		}
	}
	return added
}

func (o *Operator) spreadFetched(ctx context.Context, to []fleet.Node, d download) error {
	file, err := os.Open(filepath.Join(o.Artifacts, "sha256", d.digest))
	if errors.Is(err, os.ErrNotExist) {
		return nil // the nodes go upstream
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return o.spread(ctx, to, upload{d.name, d.digest, io.NewSectionReader(file, 0, info.Size())})
}

// spread needs one node to take the file. The others copy it from there.
func (o *Operator) spread(ctx context.Context, to []fleet.Node, u upload) error {
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	announce := sync.OnceFunc(func() {
		o.say("Uploading %s (%.1f MB) to the control-plane nodes.", u.name, float64(u.content.Size())/1e6)
	})
	errs := make([]error, len(to))
	var calls sync.WaitGroup
	for i, node := range to {
		calls.Go(func() {
			client := o.Fleet.Client(node)
			has, err := client.HasArtifact(ctx, u.digest)
			if err == nil && !has {
				announce()
				err = client.Upload(ctx, u.digest, io.NewSectionReader(u.content, 0, u.content.Size()))
			}
			errs[i] = fleet.Explain(node, err)
		})
	}
	calls.Wait()
	if !slices.Contains(errs, nil) {
		return fmt.Errorf("uploading %s: %w", u.name, cmp.Or(context.Cause(ctx), errors.Join(errs...)))
	}
	for _, err := range errs {
		if err != nil {
			o.say("warning: uploading %s: %v", u.name, err)
		}
	}
	return nil
}
