package disks

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const diskSize = 16 << 20

// A rig is a machine whose disks are files. blkid, mkfs and e2fsck are real, and mount is not.
type rig struct {
	*testing.T
	root string
	// cut, if set, stands in for mkfs.
	cut func(device string) error
}

func newRig(t *testing.T, disks ...string) *rig {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	for _, program := range []string{"blkid", "mkfs.ext4", "mkswap"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	r := &rig{T: t, root: t.TempDir()}
	r.write("proc/self/mountinfo", "")
	for _, name := range disks {
		r.write("sys/block/"+name+"/size", fmt.Sprint(diskSize/512))
		r.write("sys/block/"+name+"/serial", "S-"+name)
		r.write("sys/block/"+name+"/device/vendor", "")
		r.write("dev/"+name, "")
		r.must(os.Truncate(r.device(name), diskSize))
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) device(name string) string { return filepath.Join(r.root, "dev", name) }

func (r *rig) write(name, text string) {
	r.Helper()
	path := filepath.Join(r.root, name)
	r.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
}

func (r *rig) patch(name string, offset int64, data []byte) {
	r.Helper()
	file, err := os.OpenFile(r.device(name), os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteAt(data, offset)
	r.must(errors.Join(err, file.Close()))
}

func (r *rig) run(program string, args ...string) string {
	r.Helper()
	out, err := host.Run(r.Context(), program, args...)
	r.must(err)
	return strings.TrimSpace(string(out))
}

func (r *rig) digest(name string) [32]byte {
	r.Helper()
	data, err := os.ReadFile(r.device(name))
	r.must(err)
	return sha256.Sum256(data)
}

func (r *rig) uuid(name string) string {
	return r.run("blkid", "-p", "-o", "value", "-s", "UUID", r.device(name))
}

func (r *rig) mount(name, dir string) {
	table, err := os.ReadFile(filepath.Join(r.root, "proc/self/mountinfo"))
	r.must(err)
	r.write("proc/self/mountinfo", fmt.Sprintf("%s1 1 0:0 / %s rw - ext4 %s rw\n", table, dir, name))
}

func (r *rig) keeper(machine plan.Machine) *Mounter {
	return &Mounter{machine: machine, root: r.root, run: func(ctx context.Context, program string, args ...string) ([]byte, error) {
		switch {
		case program == "mount":
			r.mount(filepath.Base(args[2]), args[3])
			return nil, nil
		case program == "mkfs.ext4" && r.cut != nil:
			return nil, r.cut(filepath.Base(args[len(args)-1]))
		}
		return host.Run(ctx, program, args...)
	}}
}

// reimage loses all but the disks.
func (r *rig) reimage() {
	r.must(os.RemoveAll(filepath.Join(r.root, "var")))
	r.write("proc/self/mountinfo", "")
}

var (
	etcdOnVDB = plan.Machine{EtcdDisk: &plan.DiskSelector{Serial: "S-vdb"}}
	byName    = plan.Machine{
		EtcdDisk: &plan.DiskSelector{Path: "/dev/vdb"},
		Disks:    []plan.Disk{{DiskSelector: plan.DiskSelector{Path: "/dev/vdc"}, Mount: "/var/lib/data"}},
	}
)

func TestAnEmptyDiskIsFormattedOnce(t *testing.T) {
	r := newRig(t, "vda", "vdb")
	stranger, k := r.digest("vda"), r.keeper(etcdOnVDB)
	if k.Mounted(plan.EtcdDir) == nil || k.Mounted("/var/lib/undeclared") != nil {
		t.Error("before anything is mounted, only the declared folder should lack its disk")
	}
	r.must(errors.Join(k.Ready(t.Context()), k.Mounted(plan.EtcdDir)))
	first := r.uuid("vdb")

	r.must(r.keeper(etcdOnVDB).Ready(t.Context())) // firstboot starts again
	r.reimage()
	if k.Mounted(plan.EtcdDir) == nil {
		t.Error("the mount is gone, and the disk still counts as mounted")
	}
	r.must(r.keeper(etcdOnVDB).Ready(t.Context()))
	if r.uuid("vdb") != first || r.digest("vda") != stranger {
		t.Error("the disk was formatted again, or the undeclared one was written")
	}
}

func TestADiskThatMayHoldSomethingIsLeftAlone(t *testing.T) {
	random := make([]byte, diskSize)
	_, _ = rand.Read(random)
	for name, c := range map[string]struct {
		prepare func(r *rig)
		says    string
	}{
		"swap":              {func(r *rig) { r.run("mkswap", r.device("vdb")) }, "holds swap"},
		"a partition":       {func(r *rig) { r.write("sys/block/vdb/vdb1/partition", "1") }, "partition table"},
		"part of a RAID":    {func(r *rig) { r.write("sys/block/vdb/holders/md0", "") }, "part of md0"},
		"read-only":         {func(r *rig) { r.write("sys/block/vdb/ro", "1") }, "read-only"},
		"mounted elsewhere": {func(r *rig) { r.mount("vdb", "/srv") }, "in use at /srv"},
		"a byte at its end": {func(r *rig) { r.patch("vdb", diskSize-1, []byte{1}) }, "not empty"},
		"encrypted":         {func(r *rig) { r.patch("vdb", 0, random) }, "not empty"},
		"a twin":            {func(r *rig) { r.write("sys/block/vda/serial", "S-vdb") }, "more than one disk"},
		"missing":           {func(r *rig) { r.write("sys/block/vdb/serial", "other") }, "/dev/vdb (0.0 GB, serial other)"},
		"unreadable":        {func(r *rig) { r.must(os.Truncate(r.device("vdb"), 1<<20)) }, "reading /dev/vdb"},
		"a lost superblock": {func(r *rig) {
			r.run("mkfs.ext4", "-q", r.device("vdb"))
			r.patch("vdb", 1024, make([]byte, 1024))
		}, "damaged file system"},
		"another disk in its place": {func(r *rig) { r.mount("vda", filepath.Join(r.root, plan.EtcdDir)) }, "vda is mounted there"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "vda", "vdb")
			c.prepare(r)
			a, b, k := r.digest("vda"), r.digest("vdb"), r.keeper(etcdOnVDB)
			if err := k.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("want a wait with %q, got %v", c.says, err)
			}
			if r.digest("vda") != a || r.digest("vdb") != b || k.Mounted(plan.EtcdDir) == nil {
				t.Error("a disk was written, or counts as mounted")
			}
		})
	}
	t.Run("but a new encrypted volume on AWS is empty", func(t *testing.T) {
		r, machine := newRig(t, "vdb"), etcdOnVDB
		r.patch("vdb", 0, random)
		machine.Platform = "aws"
		r.must(r.keeper(machine).Ready(t.Context()))
	})
}

func TestOneDiskUnderTwoNamesIsRefused(t *testing.T) {
	r, machine := newRig(t, "vdb"), etcdOnVDB
	machine.Install = &plan.DiskSelector{Path: "/dev/disk/by-id/virtio-S-vdb"}
	if err := r.keeper(machine).Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "also the disk for the OS") {
		t.Error(err)
	}
}

func TestAnEmptyDiskIsNotFormattedUnderAnAmbiguousName(t *testing.T) {
	r := newRig(t, "vda", "vdb", "vdc")
	r.mount("vda", "/")
	machine := plan.Machine{EtcdDisk: byName.EtcdDisk}
	before := r.digest("vdb")
	if err := r.keeper(machine).Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "/dev/vdb is ambiguous") || r.digest("vdb") != before {
		t.Errorf("beside another empty disk: %v", err)
	}
	r.write("sys/block/vdc/ro", "1")
	r.must(r.keeper(machine).Ready(t.Context()))
}

func TestNamesThatSwapAreNoticed(t *testing.T) {
	for other, says := range map[string]string{"vdc": "holds the data of /var/lib/data", "vda": "the data is on /dev/vda"} {
		r := newRig(t, "vda", "vdb", "vdc")
		bySerial := etcdOnVDB
		bySerial.Disks = []plan.Disk{{DiskSelector: plan.DiskSelector{Serial: "S-vdc"}, Mount: byName.Disks[0].Mount}}
		r.must(r.keeper(bySerial).Ready(t.Context()))
		r.reimage()
		r.must(errors.Join(os.Rename(r.device("vdb"), r.device("x")), os.Rename(r.device(other), r.device("vdb")), os.Rename(r.device("x"), r.device(other))))
		before := r.digest("vdb")
		if err := r.keeper(byName).Ready(t.Context()); err == nil || !strings.Contains(err.Error(), says) || r.digest("vdb") != before {
			t.Errorf("after a swap with %s, want a wait with %q and no write, got %v", other, says, err)
		}
	}
}

func TestFormattingGoesOnAfterAPowerCut(t *testing.T) {
	r := newRig(t, "vdb")
	r.cut = func(device string) error {
		r.patch(device, 8192, []byte("half a table"))
		return errors.New("the power went")
	}
	if r.keeper(etcdOnVDB).Ready(t.Context()) == nil {
		t.Fatal("it is ready without a file system")
	}
	r.cut = nil
	r.must(r.keeper(etcdOnVDB).Ready(t.Context()))

	// From now on, damage is no reason to format.
	r.write("proc/self/mountinfo", "")
	r.patch("vdb", 1024, make([]byte, 1024))
	if err := r.keeper(etcdOnVDB).Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Error(err)
	}
}
