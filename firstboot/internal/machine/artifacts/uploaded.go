package artifacts

import (
	"context"
	"io"
	"path/filepath"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Holder is a node to which a file may have been uploaded.
type Holder struct {
	Name string
	Read func(ctx context.Context, digest string, read func(io.Reader) error) error
}

// AskHolders adds a source of pinned files, which comes before upstream. Call it before Run.
func (in *Installer) AskHolders(holders func() []Holder) { in.sources.holders = holders }

func (s *sources) uploaded(digest string) (places []place) {
	if s.holders == nil || digest == "" {
		return nil
	}
	for _, holder := range s.holders() {
		places = append(places, place{holder.Name, func(ctx context.Context, read func(io.Reader) error) error {
			return holder.Watched(ctx, digest, read)
		}})
	}
	return places
}

// Watched is Read, which ends once no more data comes.
func (h Holder) Watched(ctx context.Context, digest string, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	return h.Read(ctx, digest, func(body io.Reader) error { return read(&watchedReader{body, watchdog}) })
}

// Obtain makes one try to have a file that has no upstream in the cache, as a firstboot has none.
func Obtain(ctx context.Context, digest string, from plan.Sources, cacheDir string, holders func() []Holder) error {
	path := filepath.Join(cacheDir, digest)
	if Intact(path, digest) {
		return nil
	}
	s := newSources(from, cacheDir)
	defer s.client.CloseIdleConnections()
	s.holders = holders
	return s.save(ctx, digest, path)
}
