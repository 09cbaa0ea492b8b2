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

var linksKey = &key{name: "links", shape: list, doc: "More networks, as for storage. The cluster itself uses none of them.", elem: &key{shape: object, keys: []*key{
	{name: "mac", doc: "The link's MAC address. Give this, `interface` or `bond`, or none of them for a VLAN on the node's own link or bond."},
	{name: "interface", doc: "The link's name."},
	{name: "bond", shape: object, doc: "Links to join into one, called `bond1`, `bond2` and so on.", keys: bondKey.keys},
	{name: "vlan", shape: integer, min: 0, max: 4094, doc: "The tagged VLAN that has the addresses. `0` is none."},
	{name: "mtu", shape: integer, min: 576, max: 65535, doc: "The MTU."},
	{name: "address", shape: list, elem: lines, required: true, doc: "An address with its prefix length, or an IPv4 and an IPv6 one."},
	{name: "routes", shape: list, doc: "Other ranges that are reached through it.", elem: &key{shape: object, keys: []*key{
		{name: "to", required: true, doc: "The range."},
		{name: "via", required: true, doc: "The address of a router on this network."},
	}}},
}}}

var bmcKey = &key{name: "bmc", shape: object, secret: true, doc: "The machine's management controller, for `power` and `reimage`. Nothing of it reaches a config.", keys: []*key{
	{name: "address", doc: "`https://HOST` for Redfish, with the path of a system if it has several, or `ipmi://HOST`. Either may have a port."},
	{name: "user", doc: "The user to log in as."},
	{name: "password", doc: "Where to find the password: `env:VARIABLE` or `file:PATH`."},
	{name: "fingerprint", doc: "The SHA-256 of its certificate, for one that neither this computer nor the node's `trustedCAs` vouch for."},
	{name: "uuid", doc: "The UUID that it must report for the machine."},
	{name: "firmware", values: []string{"uefi", "bios"}, fallback: defaultsTo(DefaultFirmware), doc: "How the machine boots, which an order to netboot must say over IPMI."},
}}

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
