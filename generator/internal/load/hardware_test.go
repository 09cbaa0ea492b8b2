package load

import (
	"fmt"
	"strings"
	"testing"
)

const bonded = `bond: {macs: ["52:54:00:00:01:21", "52:54:00:00:02:21"]}`

func TestMistakesInBondsAndVLANs(t *testing.T) {
	checkFaults(t, []fault{
		{"no links", worker("bond: {mode: 802.3ad}"), "9: error", says("no links", "bond.macs")},
		{"an empty list of links", worker("bond: {macs: []}"), "9: error", says("no links")},
		{"a link twice", worker(`bond: {macs: ["52:54:00:00:01:21", 52-54-00-00-01-21]}`), "9: error", says("twice")},
		{"another node's link", worker(`bond: {macs: ["52:54:00:00:00:11"]}`), "9: error", says("52:54:00:00:00:11", "line 8")},
		{"a link by name", worker("bond: {macs: [eno1]}"), "9: error", says("not a MAC address")},
		{"an unknown mode", worker(`bond: {mode: lacp, macs: ["52:54:00:00:01:21"]}`), "9: error", says("802.3ad")},
		{"a bond and an interface", worker("interface: eno1, " + bonded), "9: error", says("both a bond and an interface")},
		{"a VLAN out of range", worker("vlan: 4095"), "9: error", says("4094")},
		{"a VLAN on no link", swap(`mac: "52:54:00:00:00:21"`, "vlan: 40"), "9: error", says("which link carries VLAN 40")},
		{"a bond on a cloud", worker("platform: aws, " + bonded), "9: error", says("bonded on aws")},
		{"a VLAN on a cloud", worker("platform: gce, vlan: 40"), "9: error", says("gce carries no tagged VLANs")},
		{"a cloud without a server", all(swap("artifacts:", "#"), defaults("platform: hetzner")), "6: warning", says("hetzner attaches no seed disk", "artifacts.url")},
	})
}

func TestMistakesInDisks(t *testing.T) {
	faults := []fault{
		{"no selector", worker("disks: [{mount: /data}]"), "9: error", says("no disk is named")},
		{"two selectors", worker("install: {serial: a, disk: /dev/vda}"), "9: error", says("both serial and disk")},
		{"no mount", worker("disks: [{serial: a}]"), "9: error", says("mount is missing")},
		{"a partition", worker("install: {disk: /dev/nvme0n1p2}"), "9: error", says("partition")},
		{"a path outside /dev", worker("install: {disk: /dev/../etc/passwd}"), "9: error", says("not the path of a disk")},
		{"a short WWN", worker("install: {wwn: 0x5000}"), "9: error", says("World Wide Name")},
		{"data on the OS's disk", worker("install: {serial: a}, disks: [{serial: a, mount: /data}]"), "9: error", says("a reimage would wipe it")},
		{"one WWN in two spellings", worker("disks: [{wwn: 0x5000C500A1B2C3D4, mount: /a}, {wwn: naa.5000c500a1b2c3d4, mount: /b}]"), "9: error", says("already declared")},
		{"one mount twice", worker("disks: [{serial: a, mount: /data}, {serial: b, mount: /data/}]"), "9: error", says("already mounted at /data")},
		{"etcdDisk on a worker", worker("etcdDisk: {serial: a}"), "9: error", says("does not run etcd")},
		{"etcd's folder as a mount", worker("disks: [{serial: a, mount: /var/lib/etcd}]"), "9: error", says("etcdDisk")},
		{"a specifier in a mount", worker("disks: [{serial: a, mount: /data/%n}]"), "9: error", says("cannot be a mount point")},
		{"a kernel's name", worker("disks: [{disk: /dev/sdb, mount: /data}]"), "9: warning", says("another disk at the next boot")},
	}
	for _, mount := range []string{"/var", "/var/lib", "/var/lib/rekindle", "/etc/kubernetes", "/usr/local", "/opt", "/var/log"} {
		faults = append(faults, fault{"over " + mount, worker("disks: [{serial: a, mount: " + mount + "}]"), "9: error", says("would hide")})
	}
	checkFaults(t, faults)
}

func TestDefaultsReachOnlyTheNodesThatTheyFit(t *testing.T) {
	text := all(defaults("bond: {mode: 802.3ad}, vlan: 40, etcdDisk: {serial: 0123}"), worker("vlan: 0, "+bonded))(t, base)
	file, findings := Parse("cluster.yaml", []byte(text))
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	var got string
	for _, n := range file.Cluster.Nodes {
		got += fmt.Sprintln(n.Link().Bond, n.Link().VLAN, n.EtcdDisk.Selector())
	}
	if want := "<nil> 40 serial 0123\n&{802.3ad [52:54:00:00:01:21 52:54:00:00:02:21]} 0 <nil>\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestMistakesInImagesAndPackages(t *testing.T) {
	file := `{url: "https://images.test/a", sha256: ` + strings.Repeat("aB", 32) + "}"
	debian := func(keys string) change { return worker("os: debian, install: {serial: a}, " + keys) }
	checkFaults(t, []fault{
		{"a kernel alone", debian("image: {kernel: " + file + "}"), "9: error", says("both kernel and initrd")},
		{"no digest", debian(`image: {disk: {url: "https://images.test/a"}}`), "9: error", says("sha256 is missing")},
		{"a short digest", debian(`image: {disk: {url: "https://images.test/a", sha256: abcd}}`), "9: error", says("not a SHA-256 digest")},
		{"a path", debian("image: {disk: " + strings.Replace(file, "https://images.test", "/srv", 1) + "}"), "9: error", says("not an HTTP or HTTPS URL")},
		{"on Flatcar", worker("install: {serial: a}, image: {disk: " + file + "}"), "9: error", says("its own installer")},
		{"without a disk to write", worker("os: debian, image: {disk: " + file + "}"), "9: warning", says("only a netboot")},
		{"a version", debian("packages: [lvm2=2.03]"), "9: error", says("not the name of a package")},
		{"an option", debian("packages: [--purge]"), "9: error", says("not the name of a package")},
		{"an order to remove", debian("packages: [systemd-]"), "9: error", says("not the name of a package")},
		{"two in one", debian("packages: [lvm2 mdadm]"), "9: error", says("one name in each entry")},
	})
}
