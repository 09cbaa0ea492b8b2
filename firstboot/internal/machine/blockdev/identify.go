package blockdev

import (
	"cmp"
	"encoding/hex"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	// notADisk matches optical and floppy drives, and an eMMC's special areas.
	notADisk = regexp.MustCompile(`^(sr\d+|fd\d+|mmcblk\d+(boot\d+|rpmb))$`)
	oddSign  = regexp.MustCompile(`[^0-9A-Za-z#+.:=@_-]`)
	pciSlot  = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
)

// udevName writes a model or a serial as it stands in a link's name.
func udevName(text string) string {
	return oddSign.ReplaceAllString(strings.Join(strings.Fields(text), "_"), "_")
}

func (d *Disk) byID(parts ...string) {
	d.links = append(d.links, "/dev/disk/by-id/"+strings.Join(parts, ""))
}

// identify fills in the model, serial, WWN and links, which each driver keeps in its own place.
func (d *Disk) identify(dir sysfs) {
	d.Model = dir.text("device/model")
	slot := slotOf(dir)
	switch {
	case strings.HasPrefix(d.Name, "vd"):
		if d.Serial = dir.text("serial"); d.Serial != "" {
			d.byID("virtio-", udevName(d.Serial))
		}
		if slot != "" {
			d.links = append(d.links, "/dev/disk/by-path/pci-"+slot, "/dev/disk/by-path/virtio-pci-"+slot)
		}
	case strings.HasPrefix(d.Name, "nvme"):
		d.identifyNVMe(dir, slot)
	case strings.HasPrefix(d.Name, "sd"):
		d.identifySCSI(dir)
	default:
		d.Serial = dir.text("device/serial")
	}
}

// slotOf returns the address of the PCI device that is nearest to a disk.
func slotOf(dir sysfs) (slot string) {
	path, _ := filepath.EvalSymlinks(string(dir))
	for part := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		if pciSlot.MatchString(part) {
			slot = part
		}
	}
	return slot
}

func (d *Disk) identifyNVMe(dir sysfs, slot string) {
	d.Serial = dir.text("device/serial")
	id, namespace := dir.text("wwid"), dir.text("nsid")
	if digits, ok := strings.CutPrefix(id, "eui."); ok {
		d.WWN = digits
	} else if uuid, ok := strings.CutPrefix(id, "uuid."); ok {
		d.WWN = strings.ReplaceAll(uuid, "-", "")
	}
	name := udevName(d.Model) + "_" + udevName(d.Serial)
	d.byID("nvme-", id)
	d.byID("nvme-", name)
	d.byID("nvme-", name, "_", namespace)
	if slot != "" {
		d.links = append(d.links, "/dev/disk/by-path/pci-"+slot+"-nvme-"+namespace)
	}
}

// identifySCSI reads the pages of vital product data, which the kernel also makes up for SATA disks.
// Each page starts with four bytes of header.
func (d *Disk) identifySCSI(dir sysfs) {
	const header = 4
	product := udevName(dir.text("device/vendor")) + "_" + udevName(d.Model) + "_"
	if page := dir.bytes("device/vpd_pg80"); len(page) > header {
		d.Serial = printable(page[header:])
		d.byID("scsi-S", product, udevName(d.Serial))
	}
	page := dir.bytes("device/vpd_pg83")
	for page = page[min(header, len(page)):]; len(page) >= header && len(page) >= header+int(page[3]); page = page[header+int(page[3]):] {
		id := page[header : header+int(page[3])]
		// With either of the two higher bits, it would name a port or an enclosure.
		switch page[1] & 0x3f {
		case 0: // the vendor's own, in which QEMU names the drive
			d.Serial = cmp.Or(d.Serial, printable(id))
			d.byID("scsi-0", product, udevName(printable(id)))
		case 1: // T10: for a SATA disk, "ATA", the whole model and the serial, in fields of 8, 40 and 20 bytes
			d.byID("scsi-1", udevName(printable(id)))
			if len(id) == 68 && printable(id[:8]) == "ATA" {
				d.Model = printable(id[8:48])
				d.byID("ata-", udevName(d.Model), "_", udevName(printable(id[48:])))
			}
		case 2: // EUI-64
			d.WWN = cmp.Or(d.WWN, hex.EncodeToString(id))
			d.byID("scsi-2", hex.EncodeToString(id))
		case 3: // NAA
			d.WWN = hex.EncodeToString(id)
			d.byID("scsi-3", d.WWN)
			d.byID("wwn-0x", d.WWN)
		}
	}
}
