package member

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func withWAL(dir, nonce string) error {
	return errors.Join(
		durable.Write(filepath.Join(dataPath(dir), "member", "wal", "0-0.wal"), 0o600, []byte(nonce)),
		durable.Save(statePath(dir), membership.Stored{Nonce: nonce}))
}

func TestOnlyAWALIsData(t *testing.T) {
	d := disk{t.TempDir()}
	if err := errors.Join(os.Mkdir(filepath.Join(d.root, "lost+found"), 0o700), os.MkdirAll(filepath.Join(dataPath(d.current()), "member", "wal"), 0o700)); err != nil {
		t.Fatal(err)
	}
	if found, err := d.Load(); err != nil || found.HasWAL {
		t.Errorf("empty folders: %+v, %v", found, err)
	}
	if err := errors.Join(withWAL(d.current(), "n"), os.Truncate(statePath(d.current()), 0)); err != nil {
		t.Fatal(err)
	}
	if found, err := d.Load(); err != nil || !found.HasWAL || found.Nonce != "" {
		t.Errorf("a WAL beside an empty state file: %+v, %v", found, err)
	}
}

func TestARecoveryKeepsTheOldDataWhereverItIsInterrupted(t *testing.T) {
	for _, movedAlready := range []bool{false, true} {
		d := disk{t.TempDir()}
		err := errors.Join(withWAL(d.current(), "old"), withWAL(d.incoming(), "new"))
		if movedAlready {
			err = errors.Join(err, d.SetAside("interrupted"))
		}
		_, adoptErr := d.adoptIncoming()
		found, loadErr := d.Load()
		if err := errors.Join(err, adoptErr, loadErr); err != nil {
			t.Fatal(err)
		}
		if now := time.Now(); d.setAsideSince(now.Add(-time.Hour)) != 1 || d.setAsideSince(now.Add(time.Hour)) != 0 {
			t.Error("the folder that was moved aside is not counted by its time")
		}
		aside, _ := filepath.Glob(filepath.Join(d.root, "aside", "*", "data", "member", "wal", "*"))
		if found.Nonce != "new" || len(aside) != 1 || !durable.Holds(aside[0], []byte("old")) {
			t.Errorf("it runs %q and has %v aside", found.Nonce, aside)
		}
	}
}

func TestARecoveryNeverFillsTheDisk(t *testing.T) {
	const gib = 1 << 30
	if roomFor(nodeapi.FromOwnData, gib, 2*gib) == nil || roomFor(nodeapi.FromSnapshot, 0, 1<<20) == nil {
		t.Error("a recovery is allowed without room")
	}
	if err := errors.Join(roomFor(nodeapi.FromOwnData, gib, 3*gib), roomFor(nodeapi.FromNothing, 8*gib, gib)); err != nil {
		t.Error(err)
	}
}

func TestDamageIsToldFromOtherFaults(t *testing.T) {
	for text, want := range map[string]bool{
		"discovery failed: walpb: crc mismatch":                             true,
		"failed to open database: invalid database":                         true,
		"panic: tocommit(9) is out of range [lastIndex(3)]":                 true,
		"failed to preallocate space for WAL file: no space left on device": false,
		"flag provided but not defined: -snapshot-cout":                     false,
		"listen tcp 192.0.2.1:2380: bind: address already in use":           false,
	} {
		if isDamage(text) != want {
			t.Errorf("%q: damage is %t", text, !want)
		}
	}
}
