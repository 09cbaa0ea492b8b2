package osinstall

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// efiSystem is the partition type C12A7328-F81F-11D2-BA4B-00A0C93EC93B, as it is stored.
var efiSystem = [16]byte{0x28, 0x73, 0x2a, 0xc1, 0x1f, 0xf8, 0xd2, 0x11, 0xba, 0x4b, 0x00, 0xa0, 0xc9, 0x3e, 0xc9, 0x3b}

// AddBootEntry tells UEFI of the install disk, once another installer has written it.
func (in *Installer) AddBootEntry(job plan.Installation) error {
	disk, err := in.chooseDisk(job)
	if err != nil {
		return err
	}
	return in.addBootEntry(disk)
}

// addBootEntry does nothing on a machine that a BIOS has booted.
func (in *Installer) addBootEntry(disk blockdev.Disk) error {
	variables := filepath.Join(in.root, string(host.Firmware))
	if _, err := os.Stat(filepath.Dir(variables)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	partition, err := in.systemPartition(disk)
	if err == nil {
		err = host.UEFIVariables(variables).AddDisk(partition)
	}
	if err != nil {
		return fmt.Errorf("%s has no UEFI boot entry: %w; if the machine does not boot it, add one in the firmware's setup", disk.Path, err)
	}
	return nil
}

func (in *Installer) systemPartition(disk blockdev.Disk) (none host.Partition, err error) {
	sector, err := in.sectorSizeOf(disk)
	if err != nil {
		return none, err
	}
	device, err := os.Open(disk.Path)
	if err != nil {
		return none, err
	}
	defer device.Close()
	head := make([]byte, headSize)
	if _, err := io.ReadFull(device, head); err != nil {
		return none, err
	}
	_, entries, err := readTable(head, sector)
	if err != nil {
		return none, err
	}
	i := slices.IndexFunc(entries, func(e gptEntry) bool { return e.Type == efiSystem })
	if i < 0 {
		return none, errors.New("the image has no EFI system partition")
	}
	e := entries[i]
	return host.Partition{Number: uint32(i + 1), First: uint64(e.First), Sectors: uint64(e.Last - e.First + 1), GUID: e.GUID}, nil
}
