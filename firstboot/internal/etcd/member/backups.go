package member

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/bucket"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// uploadTimeout is for a database of some gigabytes and a slow link.
const uploadTimeout = 2 * time.Hour

// onDisk is the node's newest scheduled snapshot, and why it has no later one, if one was due.
type onDisk struct {
	newest  nodeapi.KeptSnapshot
	failure string
}

// Backups returns nil on a node that takes no snapshots.
func (m *Member) Backups() *nodeapi.Backups {
	if m.world.Plan.Snapshots == nil {
		return nil
	}
	backups := m.inBucket.Get()
	backups.OnDisk = m.onDisk.Get().newest.Taken
	return &backups
}

// Kept lists the scheduled snapshots of every series, oldest first.
func (m *Member) Kept() (kept []nodeapi.KeptSnapshot, err error) {
	if m.world.Plan.Snapshots == nil {
		return nil, nil
	}
	entries, err := os.ReadDir(m.world.Plan.Snapshots.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		snapshot, named := nodeapi.ParseSnapshotName(entry.Name())
		if info, err := entry.Info(); named && err == nil { // else it was just pruned
			snapshot.Size = info.Size()
			kept = append(kept, snapshot)
		}
	}
	return kept, err
}

// OpenKept opens one of those.
func (m *Member) OpenKept(name string) (io.ReadCloser, error) {
	if _, named := nodeapi.ParseSnapshotName(name); !named || m.world.Plan.Snapshots == nil {
		return nil, nodeapi.Errorf(nodeapi.CodeInvalid, "%q is not the name of a scheduled snapshot", name)
	}
	return os.Open(filepath.Join(m.world.Plan.Snapshots.Dir, name))
}

// Upload keeps the bucket up to date whenever this member leads, until ctx is done. Nothing else waits for it.
func (m *Member) Upload(ctx context.Context, schedule plan.Snapshots) {
	var cluster string
	leads := func() bool { s := m.Last.Get(); return s.Quorum && s.Leader }
	for m.Last.Until(ctx, func() bool { cluster = m.Last.Get().Cluster; return leads() }) && ctx.Err() == nil {
		m.Last.While(ctx, func() bool { return leads() && m.Last.Get().Cluster == cluster }, func(ctx context.Context) {
			defer m.inBucket.Set(nodeapi.Backups{})
			state := nodeapi.Backups{Uploads: true}
			for again := true; again; {
				changed, pause := m.onDisk.Next(), schedule.Every
				have := m.onDisk.Get()
				newest, err := upload(ctx, schedule, m.world.Plan.Sources, nodeapi.SnapshotSeries(cluster), have.newest)
				if state.Error = have.failure; err != nil {
					state.Error, pause = err.Error(), min(snapshotRetry, schedule.Every)
				}
				if !newest.IsZero() {
					state.InBucket = newest
				}
				m.inBucket.Set(state)
				again = live.Pause(ctx, pause, changed)
			}
		})
	}
}

// upload sends a snapshot unless the bucket has one of about its age, as from the last leader, and prunes its
// series. It returns when the newest in the bucket was taken.
func upload(ctx context.Context, schedule plan.Snapshots, sources plan.Sources, series string, have nodeapi.KeptSnapshot) (newest time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	b, err := bucket.Open(*schedule.Bucket, sources)
	if err != nil {
		return newest, err
	}
	defer b.Close()
	kept, err := b.List(ctx)
	if err != nil {
		return newest, err
	}
	// One from a clock that was ahead must neither pass for the newest nor push the others out.
	kept = slices.DeleteFunc(kept, func(s nodeapi.KeptSnapshot) bool { return s.Series != series || time.Until(s.Taken) > time.Minute })
	if len(kept) > 0 {
		newest = kept[len(kept)-1].Taken
	}
	if have.Series == series && have.Taken.After(newest.Add(schedule.Every/2)) {
		file, err := os.Open(filepath.Join(schedule.Dir, have.Name))
		if err != nil {
			return newest, err
		}
		defer file.Close()
		if err := b.Put(ctx, have.Name, file); err != nil {
			return newest, err
		}
		slog.Info("uploaded an etcd snapshot", "name", have.Name, "to", b)
		kept, newest = append(kept, have), have.Taken
	}
	for _, old := range kept[:max(0, len(kept)-schedule.Keep)] {
		if err := b.Remove(ctx, old.Name); err != nil {
			return newest, err
		}
	}
	return newest, nil
}
