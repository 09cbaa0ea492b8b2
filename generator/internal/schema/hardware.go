package schema

import "slices"

var (
	platforms = []string{"metal", "qemu", "proxmox", "vmware", "openstack", "aws", "azure", "gce", "hetzner"}
	bondModes = []string{"active-backup", "802.3ad", "balance-rr", "balance-xor", "balance-tlb", "balance-alb", "broadcast"}
)

// diskKeys name a disk. One of them is needed.
var diskKeys = []*key{
	{name: "disk", doc: "The disk's path, such as `/dev/disk/by-id/NAME`. Give this, `serial` or `wwn`."},
	{name: "serial", doc: "The disk's serial number."},
	{name: "wwn", doc: "The disk's World Wide Name."},
}

var (
	bondKey = &key{name: "bond", shape: object, doc: "Links to join into one, called `bond0`.", keys: []*key{
		{name: "mode", values: bondModes, fallback: defaultsTo(DefaultBondMode),
			doc: "How the bond uses its links. `802.3ad` needs LACP on the switch."},
		{name: "macs", shape: list, elem: lines, doc: "The MAC addresses of the bond's links. The bond takes the first."},
	}}
	vlanKey     = &key{name: "vlan", shape: integer, min: 0, max: 4094, doc: "The tagged VLAN, on the link or the bond, that has the node's addresses. `0` is none."}
	installKey  = &key{name: "install", shape: object, keys: diskKeys, doc: "The disk that a netboot writes the OS to."}
	etcdDiskKey = &key{name: "etcdDisk", shape: object, keys: diskKeys, doc: "A disk for etcd's data. It is formatted if empty, and a reimage keeps it."}
	disksKey    = &key{name: "disks", shape: list, doc: "More disks. Each is formatted if empty, and a reimage keeps it.", elem: &key{shape: object, keys: slices.Concat(diskKeys, []*key{
		{name: "mount", required: true, doc: "The folder at which it is mounted before the kubelet starts."},
	})}}
)

var imageKey = &key{name: "image", shape: object, doc: "Your own files for a netboot of Debian, Ubuntu or Rocky, in place of the distribution's.", keys: []*key{
	imageFileKey("disk", "The disk image with cloud-init that is written to the `install` disk: qcow2, raw or gzipped raw."),
	imageFileKey("kernel", "The kernel that runs the installer. It needs `initrd`."),
	imageFileKey("initrd", "That kernel's initrd, with udev and the drivers of the machine's disks and links."),
}}

func imageFileKey(name, doc string) *key {
	return &key{name: name, shape: object, secret: true, doc: doc, keys: []*key{
		{name: "url", required: true, doc: "The HTTP or HTTPS URL from which `rekindle fetch` takes it."},
		{name: "sha256", required: true, doc: "Its SHA-256 digest, in hex."},
	}}
}
