package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// An OS is a value of the cluster file's os key.
type OS string

// The systems that the lab can dress its Debian root as.
const (
	Debian       OS = "debian"
	Ubuntu       OS = "ubuntu"
	Rocky        OS = "rocky"
	Flatcar      OS = "flatcar"
	FedoraCoreOS OS = "fedora-coreos"
)

// A dress is how an OS differs from the others in what a config can notice.
type dress struct {
	id             string // in os-release
	ignition       bool   // also means a read-only /usr and the user core
	networkManager bool   // rather than systemd-networkd
	noNft          bool
	ostree         bool // /usr/local, /opt and /home lead into /var
}

var dresses = map[OS]dress{
	Debian:       {id: "debian", noNft: true},
	Ubuntu:       {id: "ubuntu"},
	Rocky:        {id: "rocky", networkManager: true},
	Flatcar:      {id: "flatcar", ignition: true},
	FedoraCoreOS: {id: "fedora", ignition: true, networkManager: true, ostree: true},
}

// hostUnits would act on the host's kernel, devices or disk, or waste its time.
var hostUnits = []string{
	"systemd-udevd.service", "systemd-udevd-control.socket", "systemd-udevd-kernel.socket", "systemd-udev-trigger.service",
	"systemd-udev-settle.service", "systemd-modules-load.service", "modprobe@.service", "systemd-binfmt.service",
	"proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount", "sys-kernel-config.mount", "sys-kernel-debug.mount",
	"sys-kernel-tracing.mount", "sys-fs-fuse-connections.mount", "dev-hugepages.mount", "systemd-pstore.service",
	"systemd-journald-audit.socket", "systemd-remount-fs.service", "systemd-firstboot.service", "console-getty.service",
	"getty@.service", "getty-static.service", "fstrim.timer", "e2scrub_all.timer", "e2scrub_reap.service", "apt-daily.timer",
	"apt-daily-upgrade.timer", "dpkg-db-backup.timer", "cloud-init-hotplugd.socket",
}

const cloudConfig = `# Never look for a metadata service, or at the host's disk.
datasource_list: [NoCloud, None]
growpart: {mode: "off"}
resize_rootfs: false
locale: false
ssh_genkeytypes: []
preserve_hostname: true
system_info:
  network:
    renderers: [%s]
`

// A veth has no permanent address, so a match on one is made a match on the current one.
const matchVeth = `#!/bin/sh
for file in /etc/systemd/network/*.network /run/systemd/network/*.network; do
	mac=$(sed -n 's/^PermanentMACAddress=//p' "$file" 2>/dev/null)
	[ -n "$mac" ] || continue
	dir=/run/systemd/network/${file##*/}.d
	mkdir -p "$dir"
	printf '[Match]\nPermanentMACAddress=\nMACAddress=%s\n' "$mac" >"$dir/veth.conf"
done
`

const rebootUnit = `[Unit]
Description=Ask the lab for another boot
DefaultDependencies=no
Before=systemd-reboot.service

[Service]
Type=oneshot
ExecStart=/usr/bin/touch ` + rebootFlag + "\n"

func (d dress) apply(root, hostname string) error {
	e := editor{root: root}
	e.write("/etc/hostname", hostname+"\n", 0o644)
	e.write("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+hostname+"\n", 0o644)
	e.link("/etc/resolv.conf", "../run/systemd/resolve/stub-resolv.conf")
	e.write("/usr/lib/os-release", fmt.Sprintf("ID=%s\nNAME=%[1]s\nPRETTY_NAME=\"Debian 12 dressed as %[1]s\"\n", d.id), 0o644)
	e.write("/usr/lib/systemd/journald.conf.d/lab.conf", "[Journal]\nStorage=persistent\nReadKMsg=no\nRateLimitBurst=0\n", 0o644)
	e.write("/usr/lib/systemd/system/lab-reboot.service", rebootUnit, 0o644)
	e.link("/usr/lib/systemd/system/reboot.target.wants/lab-reboot.service", "../lab-reboot.service")
	e.mask(hostUnits...)
	if d.noNft {
		e.remove("/usr/sbin/nft")
	}

	renderer := "netplan"
	if d.networkManager {
		renderer = "network-manager"
		e.mask("systemd-networkd.service", "systemd-networkd.socket", "systemd-networkd-wait-online.service")
		e.write("/etc/NetworkManager/NetworkManager.conf", "[main]\nplugins=keyfile\nhostname-mode=none\n", 0o644)
		// With udev, NetworkManager leaves these veths alone, and gives a NIC DHCP by default.
		e.write("/usr/lib/NetworkManager/conf.d/lab.conf", "[device-veth]\nmatch-device=driver:veth,except:interface-name:eth*\nmanaged=0\n", 0o644)
	} else {
		e.mask("NetworkManager.service", "NetworkManager-wait-online.service", "NetworkManager-dispatcher.service")
		e.link("/etc/systemd/system/multi-user.target.wants/systemd-networkd.service", "/lib/systemd/system/systemd-networkd.service")
		e.link("/etc/systemd/system/network-online.target.wants/systemd-networkd-wait-online.service", "/lib/systemd/system/systemd-networkd-wait-online.service")
		e.write("/usr/lib/lab/match-veth", matchVeth, 0o755)
		e.write("/usr/lib/systemd/system/systemd-networkd.service.d/lab.conf", "[Service]\nExecStartPre=+/usr/lib/lab/match-veth\n", 0o644)
	}

	if !d.ignition {
		e.write("/etc/machine-id", "", 0o444)
		e.write("/etc/cloud/cloud.cfg.d/90-lab.cfg", fmt.Sprintf(cloudConfig, renderer), 0o644)
		return e.err
	}
	e.write("/etc/cloud/cloud-init.disabled", "", 0o644)
	e.remove("/usr/lib/systemd/system-generators/cloud-init-generator")
	// Ignition enables units by presets, which apply on a boot without a machine ID.
	e.remove("/etc/machine-id")
	e.write("/usr/lib/systemd/system-preset/99-default.preset", "disable *\n", 0o644)
	if !d.networkManager {
		e.write("/usr/lib/systemd/network/zz-default.network", "[Match]\nName=eth*\n\n[Network]\nDHCP=yes\n\n[DHCPv4]\nUseHostname=no\n", 0o644)
	}
	if d.ostree {
		for path, target := range map[string]string{"/usr/local": "../var/usrlocal", "/opt": "var/opt", "/home": "var/home"} {
			e.link(path, target)
		}
		e.mkdir("/var/usrlocal/bin", "/var/opt", "/var/home")
	}
	e.append("/etc/passwd", "core:x:500:500::/home/core:/bin/bash\n")
	e.append("/etc/shadow", "core:*:::::::\n")
	e.append("/etc/group", "core:x:500:\n")
	e.mkdir("/home/core")
	return errors.Join(e.err, os.Chown(filepath.Join(root, "home/core"), 500, 500))
}

// An editor changes files under a root and gathers the errors.
type editor struct {
	root string
	err  error
}

func (e *editor) note(err error)          { e.err = errors.Join(e.err, err) }
func (e *editor) path(name string) string { return filepath.Join(e.root, name) }
func (e *editor) remove(name string)      { e.note(os.RemoveAll(e.path(name))) }

func (e *editor) mkdir(names ...string) {
	for _, name := range names {
		e.note(os.MkdirAll(e.path(name), 0o755))
	}
}

// write replaces what is there, since a link could lead out to the host's file.
func (e *editor) write(name, text string, mode os.FileMode) {
	e.remove(name)
	e.mkdir(filepath.Dir(name))
	e.note(os.WriteFile(e.path(name), []byte(text), mode))
}

func (e *editor) append(name, text string) {
	old, err := os.ReadFile(e.path(name))
	e.note(err)
	e.note(os.WriteFile(e.path(name), slices.Concat(old, []byte(text)), 0))
}

func (e *editor) link(name, target string) {
	e.remove(name)
	e.mkdir(filepath.Dir(name))
	e.note(os.Symlink(target, e.path(name)))
}

func (e *editor) mask(units ...string) {
	for _, unit := range units {
		e.link("/etc/systemd/system/"+unit, "/dev/null")
	}
}
