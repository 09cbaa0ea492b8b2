package snapshot

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "etcd.db")
	if err := os.WriteFile(path, content, 0o400); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInspect(t *testing.T) {
	good := fleettest.Snapshot(t, "sha256:ours", 42)
	info, err := Inspect(write(t, good))
	if want := (Info{Size: int64(len(good)), Revision: 42, CA: "sha256:ours"}); err != nil || info.Size != want.Size || info.Revision != want.Revision || info.CA != want.CA {
		t.Fatalf("got %+v, %v; want %+v", info, err, want)
	}

	flipped := slices.Clone(good)
	flipped[len(good)/2] ^= 1
	junk := bytes.Repeat([]byte("junk"), 4096)
	sum := sha256.Sum256(junk)
	corrupt := nodeapi.ErrCorruptSnapshot.Error()
	for name, test := range map[string]struct{ path, want string }{
		"a flipped bit":     {write(t, flipped), corrupt},
		"cut short":         {write(t, good[:len(good)-4096]), corrupt},
		"without its hash":  {write(t, good[:len(good)-sha256.Size]), corrupt},
		"empty":             {write(t, nil), corrupt},
		"junk with a hash":  {write(t, append(junk, sum[:]...)), "not an etcd database"},
		"a folder":          {t.TempDir(), "not a regular file"},
		"another cluster's": {write(t, fleettest.Snapshot(t, "sha256:theirs", 42)), "another CA"},
		"kubeadm's":         {write(t, fleettest.Snapshot(t, "", 42)), "names no CA"},
	} {
		info, err := Inspect(test.path)
		if err == nil {
			err = info.Check("sha256:ours")
		}
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v; want %q", name, err, test.want)
		}
	}
}

func TestSave(t *testing.T) {
	c := fleettest.New(t, "cp-1", "cp-2")
	good := fleettest.Snapshot(t, c.Fleet.Root.Fingerprint(), 42)
	c.Machine("cp-1").Snapshot = good
	c.Machine("cp-2").Snapshot = append(slices.Clone(good), "longer, and corrupt"...)
	dir := t.TempDir()
	path := filepath.Join(dir, "etcd.db")
	expectOnly := func(want []byte) {
		t.Helper()
		entries, _ := os.ReadDir(dir)
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) || len(entries) != 1 {
			t.Fatalf("the folder holds %v, and the file %d bytes (%v)", entries, len(got), err)
		}
		if stat, _ := os.Stat(path); stat.Mode() != 0o600 {
			t.Errorf("the mode is %v", stat.Mode())
		}
	}

	saved, err := Save(t.Context(), c.Fleet, path, false)
	if err != nil || saved.Node != "cp-1" || saved.Revision != 42 {
		t.Fatalf("got %+v, %v", saved, err)
	}
	expectOnly(good)

	if _, err := Save(t.Context(), c.Fleet, path, false); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("over an existing file: got %v", err)
	}
	c.Change(func() { c.Machine("cp-1").Snapshot = good[:4096] })
	if _, err := Save(t.Context(), c.Fleet, path, true); err == nil {
		t.Error("a cut snapshot was saved")
	}
	expectOnly(good)

	newer := fleettest.Snapshot(t, c.Fleet.Root.Fingerprint(), 43)
	c.Change(func() { c.Machine("cp-2").Snapshot = newer })
	if _, err := Save(t.Context(), c.Fleet, path, true); err != nil {
		t.Fatal(err)
	}
	expectOnly(newer)

	c.Change(func() { c.Machine("cp-1").LoseQuorum(); c.Machine("cp-2").PowerOff() })
	if _, err := Save(t.Context(), c.Fleet, path, true); err == nil || !strings.Contains(err.Error(), "quorum") {
		t.Errorf("without quorum: got %v", err)
	}
}
