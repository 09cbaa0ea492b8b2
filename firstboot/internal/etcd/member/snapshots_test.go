package member

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func names(t *testing.T, dir string) string {
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return strings.Join(all, " ")
}

func TestSnapshotsAreVerifiedPrunedAndLeaveRoom(t *testing.T) {
	data := bytes.Repeat([]byte("x"), 68)
	sum := sha256.Sum256(data)
	whole := slices.Concat(data, sum[:])
	hour := func(n int) time.Time { return time.Date(2026, 1, 2, n, 0, 0, 0, time.UTC) }
	var free uint64
	dir := t.TempDir()
	folder := snapshotFolder{
		schedule: plan.Snapshots{Every: time.Hour, Keep: 3, Dir: dir}, cluster: "bbbbbbbbbb",
		space: func(string) (uint64, uint64, error) { return free, 1000, nil },
	}
	earlier := folder
	earlier.cluster = "aaaaaaaaaa"
	err := errors.Join(earlier.add(bytes.NewReader(whole), hour(0)), os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600))
	for n := 1; n <= 4; n++ {
		err = errors.Join(err, folder.add(bytes.NewReader(whole), hour(n)))
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := folder.add(bytes.NewReader(whole[:90]), hour(5)); !errors.Is(err, nodeapi.ErrCorruptSnapshot) {
		t.Errorf("a cut snapshot: %v", err)
	}
	expect := func(when string, hours ...string) {
		t.Helper()
		want := "etcd-20260102T000000Z-aaaaaaaa.db "
		for _, h := range hours {
			want += "etcd-20260102T" + h + "0000Z-bbbbbbbb.db "
		}
		if got := names(t, dir); got != want+"notes" {
			t.Errorf("%s the folder has %s", when, got)
		}
	}
	expect("after pruning", "02", "03", "04")
	if due := folder.due(hour(4).Add(time.Minute)); !due.Equal(hour(5)) {
		t.Errorf("the next is due at %s", due)
	}

	// A snapshot of 100 bytes needs the reserve of 150 and twice its size.
	free = 100
	if err := folder.makeRoom(100); err == nil {
		t.Error("a snapshot is allowed on a disk that it would fill")
	}
	expect("when giving some up would not help", "02", "03", "04")
	free = 260
	if err := folder.makeRoom(100); err != nil {
		t.Error(err)
	}
	expect("after making room", "03", "04")
}

func TestANewSnapshotOutlastsOnesFromAClockThatWasAhead(t *testing.T) {
	sum := sha256.Sum256([]byte("x"))
	folder := snapshotFolder{schedule: plan.Snapshots{Keep: 1, Dir: t.TempDir()}, cluster: "bbbbbbbb"}
	for _, year := range []int{2036, 2026} {
		if err := folder.add(bytes.NewReader(append([]byte("x"), sum[:]...)), time.Date(year, 1, 2, 0, 0, 0, 0, time.UTC)); err != nil {
			t.Fatal(err)
		}
	}
	if got := names(t, folder.schedule.Dir); got != "etcd-20260102T000000Z-bbbbbbbb.db" {
		t.Errorf("the folder has %s", got)
	}
}

func TestSnapshotsStayClearOfEviction(t *testing.T) {
	const disk = 1000 << 30
	for free, fits := range map[uint64]bool{disk * 15 / 100: false, disk * 16 / 100: true} {
		folder := snapshotFolder{
			schedule: plan.Snapshots{Dir: t.TempDir()}, cluster: "bbbbbbbb", eviction: plan.Threshold{Percent: 15},
			space: func(string) (uint64, uint64, error) { return free, disk, nil },
		}
		if err := folder.makeRoom(1 << 30); (err == nil) != fits {
			t.Errorf("with %d GiB free: %v", free>>30, err)
		}
	}
}

func TestASnapshotFromAClockThatWasAheadIsNotTheNewest(t *testing.T) {
	sum := sha256.Sum256([]byte("x"))
	folder := snapshotFolder{schedule: plan.Snapshots{Keep: 2, Dir: t.TempDir()}, cluster: "bbbbbbbb"}
	now := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	for _, at := range []time.Time{now.AddDate(10, 0, 0), now} {
		if err := folder.add(bytes.NewReader(append([]byte("x"), sum[:]...)), at); err != nil {
			t.Fatal(err)
		}
	}
	if newest, _ := folder.newest(now); !newest.Taken.Equal(now) {
		t.Errorf("the newest is %s", newest.Name)
	}
}
