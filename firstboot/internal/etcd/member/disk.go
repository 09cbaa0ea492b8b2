package member

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/durable"
)

// stampLayout names folders and snapshots so that they sort by time.
const stampLayout = "20060102T150405Z"

// disk is the etcd folder. The state file and etcd's data share the folder "current", so one rename
// moves both. A recovery is built in "staging" and becomes "incoming" once it is whole.
type disk struct{ root string }

func (d disk) current() string  { return filepath.Join(d.root, "current") }
func (d disk) staging() string  { return filepath.Join(d.root, "staging") }
func (d disk) incoming() string { return filepath.Join(d.root, "incoming") }

func statePath(dir string) string { return filepath.Join(dir, "state.json") }
func dataPath(dir string) string  { return filepath.Join(dir, "data") }

// Load implements membership.World.
func (d disk) Load() (membership.Disk, error) {
	stored, err := durable.Load[membership.Stored](statePath(d.current()))
	if err != nil && !errors.Is(err, durable.ErrUnreadable) {
		return membership.Disk{}, err
	}
	// Only a WAL counts, as for etcd itself. An error must never be taken for an empty folder.
	entries, err := os.ReadDir(filepath.Join(dataPath(d.current()), "member", "wal"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return membership.Disk{}, err
	}
	found := membership.Disk{Stored: stored}
	for _, entry := range entries {
		found.HasWAL = found.HasWAL || filepath.Ext(entry.Name()) == ".wal"
	}
	return found, nil
}

// Store implements membership.World.
func (d disk) Store(stored membership.Stored) error {
	if err := os.MkdirAll(d.current(), 0o700); err != nil {
		return err
	}
	if err := durable.Save(statePath(d.current()), stored); err != nil {
		return err
	}
	return durable.Sync(d.root)
}

// SetAside implements membership.World.
func (d disk) SetAside(reason string) error {
	_, err := d.setAside(reason)
	return err
}

// setAside returns where the data went, or nothing if there was none.
func (d disk) setAside(reason string) (string, error) {
	if _, err := os.Stat(dataPath(d.current())); errors.Is(err, fs.ErrNotExist) {
		return "", os.RemoveAll(d.current())
	} else if err != nil {
		return "", err
	}
	aside := filepath.Join(d.root, "aside")
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return "", err
	}
	stamp := filepath.Join(aside, time.Now().UTC().Format(stampLayout))
	target := stamp
	for n := 2; exists(target); n++ {
		target = fmt.Sprintf("%s-%d", stamp, n)
	}
	if err := durable.Rename(d.current(), target); err != nil {
		return "", err
	}
	slog.Warn("moved the etcd data aside", "to", target, "reason", reason)
	if err := durable.Write(filepath.Join(target, "reason"), 0o600, []byte(reason+"\n")); err != nil {
		slog.Warn("could not note the reason beside the data", "error", err)
	}
	return target, nil
}

// setAsideSince counts the folders that were moved aside after a time.
func (d disk) setAsideSince(since time.Time) (count int) {
	entries, _ := os.ReadDir(filepath.Join(d.root, "aside")) // there is none at first
	for _, entry := range entries {
		if entry.Name() >= since.UTC().Format(stampLayout) {
			count++
		}
	}
	return count
}

// size returns the bytes of the member's data, as far as they can be read.
func (d disk) size() (total uint64) {
	_ = filepath.Walk(dataPath(d.current()), func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			total += uint64(info.Size())
		}
		return nil
	})
	return total
}

// adoptIncoming puts a finished recovery in place. etcd must be stopped. It can be repeated.
func (d disk) adoptIncoming() (string, error) {
	aside, err := d.setAside("the operator recovered the cluster on this node")
	if err != nil {
		return "", err
	}
	return aside, durable.Rename(d.incoming(), d.current())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
