package blockdev

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Release stops the RAID sets and mapped devices, such as LVM's volumes, that are built on a disk, and
// those that are built on them. One that also lies on another disk stops as a whole; nothing is erased.
// The kernel refuses one that is mounted or open.
func Release(root string, d Disk) error {
	for _, name := range d.Holders {
		if err := release(root, name); err != nil {
			return fmt.Errorf("%s is in use by %w", d, err)
		}
	}
	return nil
}

func release(root, name string) error {
	dir := sysfs(filepath.Join(root, "sys/block", name))
	for _, above := range dir.names("holders") {
		if err := release(root, above); err != nil {
			return err
		}
	}
	for _, partition := range dir.names(".") {
		if !dir.has(partition + "/partition") {
			continue
		}
		for _, above := range dir.names(partition + "/holders") {
			if err := release(root, above); err != nil {
				return err
			}
		}
	}
	var err error
	switch {
	case !dir.has("."): // it lay on two partitions, and has been stopped for the first
	case dir.has("dm/name"):
		name = strings.TrimSuffix(string(dir.bytes("dm/name")), "\n")
		err = removeMapped(root, name)
	case dir.has("md/array_state"):
		err = os.WriteFile(filepath.Join(string(dir), "md/array_state"), []byte("clear"), 0)
	default:
		err = errors.New("it is neither RAID nor a mapped device")
	}
	if err != nil && dir.has(".") {
		return fmt.Errorf("%s, which cannot be stopped: %w", name, err)
	}
	return nil
}

// removeMapped does what "dmsetup remove" does, which an initrd may not have.
func removeMapped(root, name string) error {
	control, err := os.OpenFile(filepath.Join(root, "dev/mapper/control"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer control.Close()
	request := unix.DmIoctl{Version: [3]uint32{unix.DM_VERSION_MAJOR}, Data_size: unix.SizeofDmIoctl, Data_start: unix.SizeofDmIoctl}
	copy(request.Name[:len(request.Name)-1], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, control.Fd(), unix.DM_DEV_REMOVE, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}

// An Extent is a range of a disk, in bytes.
type Extent struct{ From, To int64 }

// Extents returns the whole disk, and then each partition that the kernel knows of.
func Extents(root string, d Disk) []Extent {
	dir, all := sysfs(filepath.Join(root, "sys/block", d.Name)), []Extent{{0, d.Size}}
	for _, partition := range d.Partitions {
		start := dir.length(partition + "/start")
		all = append(all, Extent{start, start + dir.length(partition+"/size")})
	}
	return all
}
