package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Format is the version of Saved as JSON.
const Format = 1

// Saved describes a snapshot that was just taken.
type Saved struct {
	Format int    `json:"format"`
	Path   string `json:"path"`
	Node   string `json:"node"`
	Info
	// PassedOver is what was wrong with the copies that were tried before this one.
	PassedOver error `json:"-"`
}

// Name returns the default file name of a cluster's snapshot. Names sort by time.
func Name(cluster string, now time.Time) string {
	return cluster + "-" + now.UTC().Format("20060102T150405Z") + ".db"
}

// Save streams a snapshot from a voting member. The file appears only once it is whole and
// verified, and takes the place of another only if replace is true.
func Save(ctx context.Context, f *fleet.Fleet, path string, replace bool) (Saved, error) {
	if err := checkTarget(path, replace); err != nil {
		return Saved{}, err
	}
	partial, err := durable.Stage(path, 0o600)
	if err != nil {
		return Saved{}, fmt.Errorf("cannot write beside %s: %w", path, err)
	}
	defer partial.Discard()
	saved, err := take(ctx, f, partial)
	if err != nil {
		return Saved{}, err
	}
	saved.Path = path
	return saved, publish(partial, path, replace)
}

// Peek says what a snapshot would hold now. It needs room for one in a folder, and leaves nothing there.
func Peek(ctx context.Context, f *fleet.Fleet, dir string) (Info, error) {
	partial, err := durable.Stage(filepath.Join(dir, "peek.db"), 0o600)
	if err != nil {
		return Info{}, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	defer partial.Discard()
	saved, err := take(ctx, f, partial)
	return saved.Info, err
}

func take(ctx context.Context, f *fleet.Fleet, partial *durable.Pending) (Saved, error) {
	answers := f.Survey(ctx, f.With(pki.Etcd))
	voters := answers.Voters()
	if len(voters) == 0 {
		return Saved{}, errors.New("no etcd node that answers has quorum, so none can take a snapshot; `rekindle status` says why")
	}
	// Followers first, to spare the leader.
	leads := func(a fleet.Answer) bool { return a.Etcd().Leader }
	voters = append(slices.DeleteFunc(slices.Clone(voters), leads), voters.Where(leads)...)

	var failures []error
	for _, voter := range voters {
		info, err := receive(f, partial, func(w io.Writer) error { return f.Client(voter.Node).Snapshot(ctx, w) })
		if err == nil {
			return Saved{Format: Format, Node: voter.Node.Name, Info: info}, nil
		}
		failures = append(failures, fmt.Errorf("taking a snapshot on %w", fleet.Explain(voter.Node, err)))
		if _, local := errors.AsType[*fs.PathError](err); local || ctx.Err() != nil {
			break
		}
	}
	return Saved{}, errors.Join(failures...)
}

func checkTarget(path string, replace bool) error {
	stat, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !stat.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name the file to write", path)
	case !replace:
		return fmt.Errorf("%s exists; name another file, or pass --yes to replace it", path)
	}
	return nil
}

func receive(f *fleet.Fleet, to *durable.Pending, read func(io.Writer) error) (Info, error) {
	if err := to.Truncate(0); err != nil {
		return Info{}, err
	}
	if err := read(io.NewOffsetWriter(to, 0)); err != nil {
		return Info{}, err
	}
	info, err := Inspect(to.Name())
	if err != nil {
		return Info{}, err
	}
	// A snapshot that recover would refuse is better found out now.
	return info, info.Check(f.Trust.Fingerprint())
}

// publish looks at the path again, since a snapshot can take long.
func publish(partial *durable.Pending, path string, replace bool) error {
	if err := checkTarget(path, replace); err != nil {
		return err
	}
	if replace {
		return partial.Commit()
	}
	return partial.CommitNew()
}

// Keep saves a snapshot in a folder that git ignores, before a step that may call for one.
func Keep(ctx context.Context, f *fleet.Fleet, dir string) (Saved, error) {
	if err := durable.PrivateFolder(dir); err != nil {
		return Saved{}, err
	}
	return Save(ctx, f, filepath.Join(dir, Name(f.Name(), time.Now())), true)
}
