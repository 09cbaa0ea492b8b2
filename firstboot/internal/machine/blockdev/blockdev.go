// Package blockdev finds a machine's disks. It reads only sysfs, so it also works in an initrd that
// has no udev.
package blockdev

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Errors of Find. A missing disk may only be late.
var (
	ErrMissing   = errors.New("no disk has")
	ErrAmbiguous = errors.New("more than one disk has")
)

// Disk is a whole disk.
type Disk struct {
	// Name is the kernel's, such as sda, and Path its device.
	Name, Path string
	// Size is in bytes.
	Size          int64
	Model, Serial string
	// WWN has the form of plan.DiskSelector's.
	WWN      string
	ReadOnly bool
	// Partitions and Holders are kernel names. A holder, such as a RAID or LVM device, is built on
	// the disk or on one of its partitions.
	Partitions, Holders []string
	// links are the paths under /dev/disk that udev's standard rules would give it.
	links []string
}

// String describes the disk well enough to choose a selector for it.
func (d Disk) String() string {
	facts := []string{fmt.Sprintf("%.1f GB", float64(d.Size)/1e9)}
	if d.Model != "" {
		facts = append(facts, d.Model)
	}
	if d.Serial != "" {
		facts = append(facts, "serial "+d.Serial)
	}
	if d.WWN != "" {
		facts = append(facts, "WWN 0x"+d.WWN)
	}
	return "/dev/" + d.Name + " (" + strings.Join(facts, ", ") + ")"
}

// AtStake is String with what is built on the disk, which may lie on other disks too.
func (d Disk) AtStake() string {
	if len(d.Holders) == 0 {
		return d.String()
	}
	return d.String() + ", which is part of the RAID sets or volumes " + strings.Join(d.Holders, ", ")
}

// List returns the disks of the machine whose /sys and /dev are under root, which is "/" for this one.
func List(root string) ([]Disk, error) {
	entries, err := os.ReadDir(filepath.Join(root, "sys/block"))
	if err != nil {
		return nil, fmt.Errorf("listing the machine's disks: %w", err)
	}
	var disks []Disk
	for _, entry := range entries {
		dir := sysfs(filepath.Join(root, "sys/block", entry.Name()))
		size := dir.length("size")
		// Loop, RAM, RAID and mapped devices have no hardware. A hidden one is a path to an NVMe disk.
		if size == 0 || !dir.has("device") || dir.text("hidden") == "1" || notADisk.MatchString(entry.Name()) {
			continue
		}
		d := Disk{
			Name: entry.Name(), Path: filepath.Join(root, "dev", entry.Name()), Size: size,
			ReadOnly: dir.text("ro") == "1", Holders: dir.names("holders"),
		}
		for _, name := range dir.names(".") {
			if dir.has(name + "/partition") {
				d.Partitions, d.Holders = append(d.Partitions, name), append(d.Holders, dir.names(name+"/holders")...)
			}
		}
		d.identify(dir)
		disks = append(disks, d)
	}
	return disks, nil
}

// Find returns the one disk that a selector names. Its error lists the disks that there are.
func Find(root string, want plan.DiskSelector) (Disk, error) {
	disks, err := List(root)
	if err != nil {
		return Disk{}, err
	}
	// Where two disks claim one link, udev gives it to either, so the link alone does not decide.
	target := ""
	if want.Path != "" {
		if resolved, err := filepath.EvalSymlinks(filepath.Join(root, want.Path)); err == nil {
			target = filepath.Base(resolved)
		}
	}
	var found []Disk
	for _, d := range disks {
		if slices.Contains(d.Partitions, target) {
			return Disk{}, fmt.Errorf("%s is a partition of %s, and a whole disk is needed", want.Path, d)
		}
		if d.Name == target || d.matches(want) {
			found = append(found, d)
		}
	}
	switch len(found) {
	case 0:
		return Disk{}, fmt.Errorf("%w the %s: the machine has %s", ErrMissing, want, describe(disks))
	case 1:
		return found[0], nil
	}
	return Disk{}, fmt.Errorf("%w the %s: %s", ErrAmbiguous, want, describe(found))
}

func (d Disk) matches(want plan.DiskSelector) bool {
	switch {
	case want.Serial != "":
		// lsblk and udev show a space in a serial as an underscore.
		return udevName(want.Serial) == udevName(d.Serial)
	case want.WWN != "":
		return want.WWN == d.WWN
	}
	return want.Path == "/dev/"+d.Name || slices.Contains(d.links, want.Path)
}

func describe(disks []Disk) string {
	if len(disks) == 0 {
		return "no disk"
	}
	texts := make([]string, len(disks))
	for i, d := range disks {
		texts[i] = d.String()
	}
	return strings.Join(texts, " and ")
}

// sysfs is a folder of attributes, any of which a driver may lack.
type sysfs string

func (s sysfs) bytes(name string) []byte {
	content, _ := os.ReadFile(filepath.Join(string(s), name))
	return content
}

func (s sysfs) text(name string) string { return printable(s.bytes(name)) }

// length returns in bytes what sysfs counts in units of 512, whatever the disk's sectors.
func (s sysfs) length(name string) int64 {
	units, _ := strconv.ParseInt(s.text(name), 10, 64)
	return units * 512
}

func (s sysfs) has(name string) bool {
	_, err := os.Stat(filepath.Join(string(s), name))
	return err == nil
}

func (s sysfs) names(dir string) []string {
	entries, _ := os.ReadDir(filepath.Join(string(s), dir))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// printable drops the padding, and whatever else a device reports that is not ASCII text.
func printable(raw []byte) string {
	return strings.TrimSpace(string(slices.DeleteFunc(slices.Clone(raw), func(c byte) bool { return c < ' ' || c > '~' })))
}
