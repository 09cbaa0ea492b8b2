package osinstall

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
)

// addRAID starts a set on a partition of a disk, from 4 MiB to 10.
func (b *bench) addRAID(name, disk string) (state func() string) {
	partition := "sys/block/" + disk + "/" + disk + "1/"
	for file, content := range map[string]string{"partition": "1", "start": "8192", "size": "12288", "holders/" + name: ""} {
		b.put(partition+file, content)
	}
	path := "sys/block/" + name + "/md/array_state"
	b.put(path, "clean")
	return func() string { return string(b.read(filepath.Join(b.in.root, path))) }
}

func TestWipeStopsAndErasesOnlyWhatIsOnTheInstallDisk(t *testing.T) {
	b := newBench(t)
	ours, other := b.addRAID("md0", "sdb"), b.addRAID("md1", "sda")
	if device, err := b.in.Wipe(t.Context(), b.job); err != nil || device != b.device("sdb") {
		t.Fatalf("got %q, %v", device, err)
	}
	if ours() != "clear" || other() != "clean" {
		t.Errorf("the install disk's set is %s, and the other's %s", ours(), other())
	}
	disk := b.read(b.device("sdb"))
	for _, at := range []int{0, 4 * mib, 9 * mib, diskSize - mib} {
		if !bytes.Equal(disk[at:at+mib], zeros[:]) {
			t.Errorf("old marks may be left at %d MiB", at/mib)
		}
	}
	b.untouched("sda")
}

func TestARefusedInstallStopsNothing(t *testing.T) {
	b := newBench(t)
	state := b.addRAID("md0", "sdb")
	b.job.Image.URL += "-gone"
	if b.fails("404"); state() != "clean" {
		t.Errorf("the set is %s", state())
	}
}

func TestTheQuestionNamesWhatIsOnTheDisk(t *testing.T) {
	b := newBench(t)
	b.addRAID("md0", "sdb")
	b.in.Confirm = errors.New
	b.fails("part of the RAID sets or volumes md0")
}

func TestOnlyAnUnattendedInstallAddsABootEntry(t *testing.T) {
	for _, present := range []bool{false, true} {
		b := newBench(t)
		variables := filepath.Join(b.in.root, string(host.Firmware))
		b.check(os.MkdirAll(variables, 0o755))
		b.put("raw", string(b.raw))
		b.run("", "sfdisk", "--quiet", "--part-type", filepath.Join(b.in.root, "raw"), "1", "C12A7328-F81F-11D2-BA4B-00A0C93EC93B")
		b.raw = b.read(filepath.Join(b.in.root, "raw"))
		b.job.Image, b.in.Present = b.offer("image", b.raw), present
		b.installs("sdb")
		if written, err := os.ReadDir(variables); err != nil || len(written) != map[bool]int{false: 2}[present] {
			t.Errorf("with a person present: %t, it wrote %v: %v", present, written, err)
		}
	}
}

func TestAnInstallWithoutABootEntryWarns(t *testing.T) {
	b := newBench(t)
	b.check(os.MkdirAll(filepath.Join(b.in.root, string(host.Firmware)), 0o755))
	if b.installs("sdb"); !strings.Contains(b.console.String(), "has no UEFI boot entry: the image has no EFI system partition") {
		t.Errorf("it said\n%s", &b.console)
	}
}
