// Package wipe erases the keys and the data of a node that was removed.
package wipe

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// bulk is too large to overwrite, and is only deleted.
var bulk = []string{"/var/lib/containerd", plan.CacheDir, plan.ImagesDir, plan.StateDir + "/uploads", plan.EtcdDir + "/uploads", plan.KubeletDir + "/pods", "/var/log/pods", "/var/log/containers"}

// private holds keys, passwords or etcd's data. /etc/rekindle is last: with it, a wipe that was cut short can be repeated.
var private = []string{
	plan.KubeletDir, plan.EtcdDir, "/var/log/kubernetes", "/etc/containerd", "/etc/kubernetes",
	// The copies of the config that cloud-init, Flatcar's installer and Rekindle's keep.
	"/var/lib/cloud/instances", "/var/lib/cloud/seed", "/oem/config.ign", "/usr/share/oem/config.ign", "/dev/disk/by-partlabel/" + plan.SeedLabel,
	plan.StateDir, filepath.Dir(plan.EnvelopePath),
}

// localTypes are the file systems that no other machine shares.
var localTypes = []string{"ext4", "xfs", "btrfs", "overlay"}

// Wiper erases one machine, on which no pod and no part of Kubernetes runs any more.
type Wiper struct {
	Plan *plan.Plan
	// Root goes before every path.
	Root   string
	Mounts func() ([]*mountinfo.Info, error)
	// Detach takes a mount away without touching what is on it.
	Detach func(point string) error
}

// Wipe can be repeated. It returns what it has had to leave.
func (w Wiper) Wipe() (left []string, err error) {
	var disks []string
	for _, disk := range w.Plan.Machine.Disks {
		disks = append(disks, disk.Mount)
	}
	deleted, overwritten := w.resolve(slices.Concat(bulk, disks)), w.resolve(private)
	for _, file := range w.Plan.Files {
		if file.Secret && !within(file.Path, private) {
			overwritten = append(w.resolve([]string{file.Path}), overwritten...)
		}
	}
	roots := slices.Concat(deleted, overwritten)
	mounts, err := w.detachBelow(roots)
	if err != nil {
		return nil, err
	}
	if s := w.Plan.Snapshots; s != nil {
		snapshots, shared := w.snapshots(s.Dir, roots, mounts)
		if overwritten = append(snapshots, overwritten...); shared {
			left = append(left, "the snapshots in "+s.Dir+", which other machines may share")
		}
	}
	// cloud-init would write the config again from its source.
	if w.resolve([]string{"/etc/cloud"}) != nil {
		if err := durable.Write(w.Root+"/etc/cloud/cloud-init.disabled", 0o644, nil); err != nil {
			return nil, err
		}
	}
	for _, root := range deleted {
		if err := erase(root, roots, false); err != nil {
			return nil, err
		}
	}
	for _, root := range overwritten {
		if err := erase(root, roots, true); err != nil {
			return nil, err
		}
	}
	return left, nil
}

// resolve leaves out the paths that do not exist. On Fedora CoreOS, /mnt, /srv and /opt lead into /var.
func (w Wiper) resolve(paths []string) (existing []string) {
	for _, path := range paths {
		if real, err := filepath.EvalSymlinks(w.Root + path); err == nil && !slices.Contains(existing, real) {
			existing = append(existing, real)
		}
	}
	return existing
}

func within(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
}

// detachBelow keeps the wipe from reaching into a pod's volume, which may be on a server. A root may itself be a mount.
func (w Wiper) detachBelow(roots []string) ([]*mountinfo.Info, error) {
	below := func(m *mountinfo.Info) bool {
		return within(m.Mountpoint, roots) && !slices.Contains(roots, m.Mountpoint)
	}
	mounts, err := w.Mounts()
	if err != nil {
		return nil, err
	}
	var failures error
	for _, m := range slices.Backward(mounts) {
		if below(m) {
			failures = errors.Join(failures, w.Detach(m.Mountpoint))
		}
	}
	if mounts, err = w.Mounts(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(mounts, below); i >= 0 {
		return nil, errors.Join(fmt.Errorf("nothing was erased, since %s is still mounted", mounts[i].Mountpoint), failures)
	}
	return mounts, nil
}

// snapshots returns those in a folder of the user's choice, unless that is on a server.
func (w Wiper) snapshots(dir string, roots []string, mounts []*mountinfo.Info) (paths []string, shared bool) {
	found := w.resolve([]string{dir})
	if found == nil || within(found[0], roots) {
		return nil, false
	}
	holder := &mountinfo.Info{}
	for _, m := range mounts {
		if within(found[0], []string{strings.TrimSuffix(m.Mountpoint, "/")}) && len(m.Mountpoint) >= len(holder.Mountpoint) {
			holder = m
		}
	}
	if !slices.Contains(localTypes, holder.FSType) {
		return nil, true
	}
	entries, _ := os.ReadDir(found[0]) // it has just been resolved
	for _, entry := range entries {
		if _, ours := nodeapi.ParseSnapshotName(entry.Name()); ours {
			paths = append(paths, filepath.Join(found[0], entry.Name()))
		}
	}
	return paths, false
}

// erase follows no link. It leaves the folders that lead to a root, since those may be mounts, and a device.
func erase(path string, roots []string, overwrite bool) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		entries, err := os.ReadDir(path)
		for _, entry := range entries {
			err = errors.Join(err, erase(filepath.Join(path, entry.Name()), roots, overwrite))
		}
		if err != nil || slices.ContainsFunc(roots, func(root string) bool { return within(root, []string{path}) }) {
			return err
		}
	case info.Mode().Type() == fs.ModeDevice && slices.Contains(roots, path):
		return zero(path)
	case overwrite && info.Mode().IsRegular():
		if err := zero(path); err != nil {
			return err
		}
	}
	return os.Remove(path)
}

func zero(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	zeros := make([]byte, min(max(size, 0), 1<<20))
	for at := int64(0); err == nil && at < size; at += int64(len(zeros)) {
		_, err = file.WriteAt(zeros[:min(int64(len(zeros)), size-at)], at)
	}
	return errors.Join(err, file.Sync())
}
