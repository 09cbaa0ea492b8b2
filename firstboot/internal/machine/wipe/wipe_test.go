package wipe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

const (
	snapshot = "/backups/etcd-20260101T000000Z-abc.db"
	volume   = plan.KubeletDir + "/pods/1/volumes/nfs"
)

// machine has a disk, a snapshot folder of some type, and a pod's volume, which goes when it is detached.
func machine(t *testing.T, snapshotsType string) Wiper {
	root := must.Get(filepath.EvalSymlinks(t.TempDir()))
	for _, path := range []string{
		plan.IdentityPath, plan.EtcdDataDir + "/db", plan.CacheDir + "/a", "/var/lib/cloud/instances/i/user-data.txt", "/etc/cloud/cloud.cfg",
		"/var/mnt/data/table", "/etc/app/password", "/etc/app/settings", "/home/user/notes", snapshot, "/backups/notes",
	} {
		must.Do(durable.Write(root+path, 0o600, []byte("text")))
	}
	must.Do(errors.Join(os.Symlink("var/mnt", root+"/mnt"), os.MkdirAll(root+volume, 0o755), os.Symlink(root+"/home/user", root+plan.KubeletDir+"/link")))
	mounts := []*mountinfo.Info{{Mountpoint: "/"}, {Mountpoint: root + "/backups", FSType: snapshotsType}, {Mountpoint: root + "/var/mnt/data"}, {Mountpoint: root + volume}}
	return Wiper{
		Root: root, Mounts: func() ([]*mountinfo.Info, error) { return slices.Clone(mounts), nil },
		Detach: func(point string) error {
			if point != root+volume {
				t.Errorf("it detaches %s", point)
			}
			mounts = mounts[:3]
			return nil
		},
		Plan: &plan.Plan{
			Machine: plan.Machine{Disks: []plan.Disk{{Mount: "/mnt/data"}}}, Snapshots: &plan.Snapshots{Dir: "/backups"},
			Files: []plan.File{{Path: "/etc/app/password", Secret: true}, {Path: "/etc/app/settings"}},
		},
	}
}

func files(w Wiper) (paths []string) {
	must.Do(filepath.WalkDir(w.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, strings.TrimPrefix(path, w.Root))
		}
		return err
	}))
	return paths
}

func TestOnlyTheNodesOwnIsErased(t *testing.T) {
	kept := []string{"/backups/notes", "/etc/app/settings", "/etc/cloud/cloud-init.disabled", "/etc/cloud/cloud.cfg", "/home/user/notes"}
	for fsType, want := range map[string][]string{"ext4": kept, "nfs4": append([]string{snapshot}, kept...)} {
		w := machine(t, fsType)
		key := must.Get(os.Open(w.Root + plan.IdentityPath))
		defer key.Close()
		for range 2 {
			if left, err := w.Wipe(); err != nil || !slices.Equal(files(w), want) || len(left) != len(want)-len(kept) {
				t.Errorf("%s: it has %q, and says %q, %v", fsType, files(w), left, err)
			}
		}
		blocks := make([]byte, 4)
		if must.Get(key.Read(blocks)); string(blocks) != "\x00\x00\x00\x00" {
			t.Errorf("the key's blocks hold %q", blocks)
		}
	}
}

func TestNothingIsErasedWhileAVolumeIsMounted(t *testing.T) {
	w := machine(t, "ext4")
	w.Detach = func(string) error { return errors.New("busy") }
	before := files(w)
	if _, err := w.Wipe(); !strings.Contains(fmt.Sprint(err), "nfs is still mounted") || !slices.Equal(files(w), before) {
		t.Errorf("got %v, and %q", err, files(w))
	}
}
