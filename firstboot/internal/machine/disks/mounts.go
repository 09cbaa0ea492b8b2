package disks

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
)

// mountTable lists the mounts, the oldest first.
type mountTable []mounted

type mounted struct {
	point string
	// device is the kernel's name for it, or else what the mount calls its source.
	device string
}

func readMounts(root string) (mountTable, error) {
	text, err := os.ReadFile(filepath.Join(root, "proc/self/mountinfo"))
	if err != nil {
		return nil, err
	}
	var table mountTable
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(line, " - ")
		fields, source := strings.Fields(before), strings.Fields(after)
		if len(fields) < 5 || len(source) < 2 {
			continue
		}
		m := mounted{point: fields[4], device: source[1]}
		// The source may be an alias such as /dev/root, so the device's number decides.
		if target, err := os.Readlink(filepath.Join(root, "sys/dev/block", fields[2])); err == nil {
			m.device = filepath.Base(target)
		}
		table = append(table, m)
	}
	return table, nil
}

// at returns the device that is mounted on a folder, or nothing.
func (t mountTable) at(dir string) (device string) {
	// On Fedora CoreOS, /mnt, /srv and /opt lead into /var.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for _, m := range t {
		if m.point == dir {
			device = m.device
		}
	}
	return device
}

// of returns a place at which a disk or one of its partitions is mounted, or nothing.
func (t mountTable) of(disk blockdev.Disk) string {
	for _, m := range t {
		if m.device == disk.Name || slices.Contains(disk.Partitions, m.device) {
			return m.point
		}
	}
	return ""
}
