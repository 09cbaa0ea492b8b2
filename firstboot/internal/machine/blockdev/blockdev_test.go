package blockdev_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestFind(t *testing.T) {
	root := t.TempDir()
	ata := fmt.Sprintf("%-8s%-40s%20s", "ATA", "Example SSD 960GB", "S1 A")
	for name, text := range map[string]string{
		"sda/size": "8", "sda/device/model": "Example SSD 960G\n", "sda/sda1/partition": "1",
		"sda/device/vpd_pg80": "\x00\x80\x00\x08    S1 A",
		// A T10 name, the disk's NAA name, and then that of its port.
		"sda/device/vpd_pg83": "\x00\x83\x00\x60\x02\x01\x00\x44" + ata + "\x01\x03\x00\x08\x50\x00\xc5\x00\xa1\xb2\xc3\xd4" + "\x01\x93\x00\x08\x50\x00\xc5\x00\xa1\xb2\xc3\xd5",
		"sdb/size":            "8", "sdb/device/vpd_pg83": "\x00\x83\x00\x0c\x01\x03\x00\xff\x50",
		"nvme0n1/size": "8", "nvme0n1/device/serial": "N1  \n", "nvme0n1/device/model": "Fast", "nvme0n1/nsid": "1", "nvme0n1/wwid": "eui.0025388b01234567\n",
		"nvme0n2/size": "8", "nvme0n2/device/serial": "N1  \n", "nvme0n2/device/model": "Fast", "nvme0n2/nsid": "2",
		"vda/size": "8", "vda/serial": "data", "vda/device/vendor": "",
		"sr0/size": "8", "sr0/device/serial": "CD", "loop0/size": "8",
	} {
		path := filepath.Join(root, "sys/block", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.MkdirAll(root+"/dev/disk/azure", 0o755), os.WriteFile(root+"/dev/sdb", nil, 0o644), os.WriteFile(root+"/dev/sda1", nil, 0o644),
		os.Symlink("../../sdb", root+"/dev/disk/azure/lun0"), os.Symlink("../../sda1", root+"/dev/disk/azure/part")); err != nil {
		t.Fatal(err)
	}
	for selector, want := range map[plan.DiskSelector]string{
		{Serial: "S1 A"}:          "found sda",
		{Serial: "S1_A"}:          "found sda",
		{WWN: "5000c500a1b2c3d4"}: "found sda",
		{Path: "/dev/disk/by-id/ata-Example_SSD_960GB_S1_A"}: "found sda",
		{Path: "/dev/disk/by-id/wwn-0x5000c500a1b2c3d4"}:     "found sda",
		{WWN: "0025388b01234567"}:                            "found nvme0n1",
		{Path: "/dev/disk/by-id/nvme-Fast_N1_2"}:             "found nvme0n2",
		{Path: "/dev/disk/by-id/virtio-data"}:                "found vda",
		{Path: "/dev/disk/azure/lun0"}:                       "found sdb",
		{Path: "/dev/disk/azure/part"}:                       "is a partition of /dev/sda",
		{Serial: "N1"}:                                       "more than one disk",
		{Path: "/dev/disk/by-id/nvme-Fast_N1"}:               "more than one disk",
		{WWN: "5000c500a1b2c3d5"}:                            "no disk has",
		{Serial: "CD"}:                                       "no disk has",
		{Path: "/dev/loop0"}:                                 "no disk has",
	} {
		disk, err := blockdev.Find(root, selector)
		if got := fmt.Sprint("found ", disk.Name, " ", err); !strings.Contains(got, want) {
			t.Errorf("%s: want %q, got %q", selector, want, got)
		}
	}
}
