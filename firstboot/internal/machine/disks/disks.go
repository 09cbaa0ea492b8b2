// Package disks formats and mounts the disks that a node declares. It writes to no other disk, and
// formats one only if it holds nothing.
package disks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Mounter keeps a machine's disks mounted. It is safe for concurrent use.
type Mounter struct {
	machine plan.Machine
	// root holds /sys, /dev, /proc and the mount points.
	root string
	run  func(ctx context.Context, program string, args ...string) ([]byte, error)

	mu sync.Mutex
	// devices holds the device that was found to be the declared one, by mount point.
	devices sync.Map
}

// New returns the keeper of this machine's disks.
func New(machine plan.Machine) *Mounter { return &Mounter{machine: machine, root: "/", run: host.Run} }

func (m *Mounter) path(name string) string { return filepath.Join(m.root, name) }

// Ready mounts what is not mounted yet, and returns nil once all is in place.
func (m *Mounter) Ready(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, want := range m.machine.DataDisks() {
		if m.Mounted(want.Mount) == nil {
			continue
		}
		err := m.bringUp(ctx, want)
		if err == nil {
			continue
		}
		remedy := "check the disk"
		if refusal, ok := errors.AsType[*refusal](err); ok {
			remedy = refusal.remedy
		} else if errors.Is(err, blockdev.ErrMissing) || errors.Is(err, blockdev.ErrAmbiguous) {
			remedy = "attach the disk, or " + nameAnother
		}
		return steps.Wait("the disk for "+want.Mount, err, remedy)
	}
	return nil
}

// Mounted returns an error if a folder has a declared disk that Ready has not put there. It changes nothing.
func (m *Mounter) Mounted(dir string) error {
	if !slices.ContainsFunc(m.machine.DataDisks(), func(d plan.Disk) bool { return d.Mount == dir }) {
		return nil
	}
	mounts, err := readMounts(m.root)
	if err != nil {
		return err
	}
	if device, known := m.devices.Load(dir); !known || device != mounts.at(m.path(dir)) {
		return fmt.Errorf("the disk for %s is not mounted", dir)
	}
	return nil
}

func (m *Mounter) bringUp(ctx context.Context, want plan.Disk) error {
	disk, err := blockdev.Find(m.root, want.DiskSelector)
	if err != nil {
		return err
	}
	mounts, err := readMounts(m.root)
	if err != nil {
		return err
	}
	switch there := mounts.at(m.path(want.Mount)); there {
	case disk.Name:
	case "":
		if err := m.mount(ctx, want, disk, mounts); err != nil {
			return err
		}
	default:
		return refuse("take the other mount out of fstab, butane or cloudConfig", "%s is mounted there, and not %s", there, disk)
	}
	if err := m.label(ctx, want.Mount); err != nil {
		return err
	}
	m.devices.Store(want.Mount, disk.Name)
	return nil
}

func (m *Mounter) mount(ctx context.Context, want plan.Disk, disk blockdev.Disk, mounts mountTable) error {
	seen, err := m.observe(ctx, want, disk, mounts)
	if err != nil {
		return err
	}
	format, err := decide(want, seen)
	if err != nil {
		return err
	}
	if format {
		if err := m.format(ctx, want, disk); err != nil {
			return err
		}
		seen.content.kind = ext4
	} else if err := m.check(ctx, disk, seen.content.kind); err != nil {
		return err
	}
	// While the note is there, the disk's content counts for nothing.
	if err := m.dropNote(want); err != nil {
		return err
	}
	if err := os.MkdirAll(m.path(want.Mount), 0o755); err != nil {
		return err
	}
	if _, err := m.run(ctx, "mount", "-t", seen.content.kind, disk.Path, m.path(want.Mount)); err != nil {
		return err
	}
	slog.Info("mounted a disk", "disk", disk.String(), "at", want.Mount, "formatted", format)
	return nil
}

// notePath is the file that says which disk is being formatted. mkfs writes the superblock last, so
// without it a power cut would leave a disk that is neither empty nor usable.
func (m *Mounter) notePath(want plan.Disk) string {
	return m.path(plan.StateDir + "/formatting-" + labelOf(want.Mount))
}

func (m *Mounter) dropNote(want plan.Disk) error {
	if err := os.Remove(m.notePath(want)); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(m.notePath(want)))
}

// fingerprint leaves out the kernel's name, unless the disk has nothing else to tell it by.
func fingerprint(d blockdev.Disk) []byte {
	if d.Serial != "" || d.WWN != "" {
		d.Name = ""
	}
	return fmt.Appendf(nil, "%s %s %s %d\n", d.Name, d.Serial, d.WWN, d.Size)
}

func (m *Mounter) format(ctx context.Context, want plan.Disk, disk blockdev.Disk) error {
	if err := durable.Write(m.notePath(want), 0o600, fingerprint(disk)); err != nil {
		return err
	}
	slog.Info("formatting an empty disk", "disk", disk.String(), "for", want.Mount)
	// Without -F, mkfs refuses a disk that the kernel has in use. No block is set aside for root.
	_, err := m.run(ctx, "mkfs.ext4", "-q", "-m", "0", "-L", labelOf(want.Mount), disk.Path)
	return err
}

// check makes the repairs that a boot would make. XFS makes its own when it is mounted.
func (m *Mounter) check(ctx context.Context, disk blockdev.Disk, kind string) error {
	const repaired = 1
	if kind != ext4 {
		return nil
	}
	if _, err := m.run(ctx, "e2fsck", "-p", disk.Path); err != nil && exitCode(err) != repaired {
		return refuse("repair it with `e2fsck /dev/"+disk.Name+"`", "%s failed its check: %v", disk, err)
	}
	return nil
}

// label closes etcd's folder, and gives SELinux labels to a file system that has none: a new one, or
// one from another OS. Labels that are there stay, since volumes have their pods'.
func (m *Mounter) label(ctx context.Context, dir string) error {
	if dir == plan.EtcdDir {
		if err := os.Chmod(m.path(dir), 0o700); err != nil {
			return err
		}
	}
	if _, err := os.Stat(m.path("/sys/fs/selinux/enforce")); err != nil {
		return nil
	}
	label := make([]byte, 256)
	if n, err := unix.Getxattr(m.path(dir), "security.selinux", label); err == nil && !strings.Contains(string(label[:n]), ":unlabeled_t") {
		return nil
	}
	// Flatcar has SELinux and may lack the program.
	if _, err := m.run(ctx, "restorecon", "-R", m.path(dir)); err != nil && !errors.Is(err, exec.ErrNotFound) {
		return err
	}
	return nil
}
