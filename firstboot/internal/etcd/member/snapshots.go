package member

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// firstSnapshotAfter keeps the first snapshot out of the busy minutes of a cluster's start.
	firstSnapshotAfter = 5 * time.Minute
	snapshotRetry      = time.Minute
	snapshotTimeout    = 30 * time.Minute
	maxReserve         = 5 << 30
)

// Snapshot opens a stream of the member's data, which ends in its checksum.
func (m *Member) Snapshot(ctx context.Context) (io.ReadCloser, error) {
	state, err := m.withQuorum(ctx)
	if err != nil {
		return nil, err
	}
	// An alarm, as when etcd is full, blocks this write; that is no reason to refuse a snapshot.
	if err := m.world.records.Mend(ctx); err != nil && state.Error == "" {
		return nil, err
	}
	return m.world.client.Snapshot(ctx)
}

// TakeSnapshots follows the schedule until ctx is done.
func (m *Member) TakeSnapshots(ctx context.Context, schedule plan.Snapshots) {
	var cluster string
	var due time.Time
	for m.Last.Until(ctx, func() bool { return m.Last.Get().Quorum }) {
		changed := m.Last.Next()
		state := m.Last.Get()
		if !state.Quorum {
			continue
		}
		folder := m.folder(schedule, state.Cluster)
		if cluster != state.Cluster {
			cluster, due = state.Cluster, folder.due(time.Now())
			newest, _ := folder.newest(time.Now())
			m.onDisk.Set(onDisk{newest: newest})
		}
		if !time.Now().Before(due) {
			warning := ""
			due = time.Now().Add(schedule.Every)
			if _, err := m.takeSnapshot(ctx, folder); err != nil {
				warning, due = "the scheduled etcd snapshot failed: "+err.Error(), time.Now().Add(min(snapshotRetry, schedule.Every))
			}
			m.world.Warn("snapshot", warning)
			newest, _ := folder.newest(time.Now())
			m.onDisk.Set(onDisk{newest, warning})
		}
		if !live.Pause(ctx, time.Until(due), changed) {
			return
		}
	}
}

func (m *Member) takeSnapshot(ctx context.Context, folder snapshotFolder) (path string, err error) {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	database, err := os.Stat(filepath.Join(plan.EtcdDataDir, "member", "snap", "db"))
	if err != nil {
		return "", err
	}
	if err := folder.makeRoom(uint64(database.Size())); err != nil {
		return "", err
	}
	stream, err := m.Snapshot(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	now := time.Now()
	if err := folder.add(stream, now); err != nil {
		return "", err
	}
	return filepath.Join(folder.schedule.Dir, folder.name(now)), nil
}

// snapshotFolder is one cluster's snapshots. Those of other clusters are never pruned: after all
// machines were wiped, snapshots of the new, empty cluster must not push out the ones that matter.
type snapshotFolder struct {
	schedule plan.Snapshots
	cluster  string
	space    func(dir string) (free, total uint64, err error)
	// eviction is zero on a disk that the kubelet does not watch.
	eviction plan.Threshold
}

func (m *Member) folder(schedule plan.Snapshots, cluster string) snapshotFolder {
	folder := snapshotFolder{schedule: schedule, cluster: cluster, space: diskSpace}
	p := m.world.Plan
	if p.Machine.EtcdDisk == nil || !strings.HasPrefix(schedule.Dir+"/", plan.EtcdDir+"/") {
		folder.eviction = p.Host.Eviction
	}
	return folder
}

func (f snapshotFolder) series() string { return nodeapi.SnapshotSeries(f.cluster) }

func (f snapshotFolder) taken(name string) (time.Time, bool) {
	kept, ok := nodeapi.ParseSnapshotName(name)
	return kept.Taken, ok && kept.Series == f.series()
}

func (f snapshotFolder) name(at time.Time) string { return nodeapi.SnapshotName(at, f.series()) }

// newest passes over those from a clock that was ahead. It returns false if there is none.
func (f snapshotFolder) newest(now time.Time) (nodeapi.KeptSnapshot, bool) {
	for _, name := range slices.Backward(f.list()) {
		if kept, _ := nodeapi.ParseSnapshotName(name); !kept.Taken.After(now) {
			return kept, true
		}
	}
	return nodeapi.KeptSnapshot{}, false
}

// list returns the names, oldest first.
func (f snapshotFolder) list() []string {
	entries, _ := os.ReadDir(f.schedule.Dir) // an unreadable folder fails when it is written to
	var names []string
	for _, entry := range entries {
		if _, ours := f.taken(entry.Name()); ours {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (f snapshotFolder) due(now time.Time) time.Time {
	if last, found := f.newest(now); found {
		return last.Taken.Add(f.schedule.Every)
	}
	return now.Add(min(f.schedule.Every, firstSnapshotAfter))
}

// makeRoom leaves a reserve that keeps clear of eviction, and room for the database to double. It gives
// up old snapshots for that, but never the newest.
func (f snapshotFolder) makeRoom(size uint64) error {
	if err := os.MkdirAll(f.schedule.Dir, 0o700); err != nil {
		return err
	}
	partial, _ := os.ReadDir(f.schedule.Dir)
	for _, entry := range partial {
		if name := entry.Name(); strings.HasPrefix(name, ".etcd-") && strings.HasSuffix(name, ".db.partial") {
			_ = os.Remove(filepath.Join(f.schedule.Dir, name)) // the check for room follows
		}
	}
	free, total, err := f.space(f.schedule.Dir)
	if err != nil {
		return err
	}
	need, names := max(min(total*15/100, maxReserve), f.eviction.Of(total)+min(total/50, maxReserve))+2*size, f.list()
	giveUp := 0
	for have := free; have < need; giveUp++ {
		if giveUp >= len(names)-1 {
			return fmt.Errorf("%s has %d MiB free, and a snapshot is taken only with %d MiB; free some space", f.schedule.Dir, free>>20, need>>20)
		}
		if info, err := os.Stat(filepath.Join(f.schedule.Dir, names[giveUp])); err == nil {
			have += uint64(info.Size())
		}
	}
	return f.remove(names[:giveUp])
}

func (f snapshotFolder) add(stream io.Reader, now time.Time) error {
	path := filepath.Join(f.schedule.Dir, f.name(now))
	file, err := durable.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := io.Copy(file, stream); err != nil {
		return err
	}
	if err := nodeapi.VerifySnapshot(file.Name()); err != nil {
		return err
	}
	if err := file.Commit(); err != nil {
		return err
	}
	slog.Info("saved an etcd snapshot", "path", path)
	// The new one is not always the last by name: the clock may have been ahead before.
	others := slices.DeleteFunc(f.list(), func(name string) bool { return name == f.name(now) })
	return f.remove(others[:max(0, len(others)-max(0, f.schedule.Keep-1))])
}

func (f snapshotFolder) remove(names []string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(f.schedule.Dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func diskSpace(dir string) (free, total uint64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(dir, &stat)
	return stat.Bavail * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize), err
}
