package parts

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
)

// This file has what it takes to patch a machine, to change its settings and to power it.

// daemonsScript keeps the programs alone, and gives them units that are disabled. chronyd leaves the clock alone, which is the host's.
const daemonsScript = `mkdir -p kept/usr/sbin kept/usr/bin kept/usr/lib/systemd/system kept/etc/chrony
mv usr/sbin/sshd usr/sbin/chronyd kept/usr/sbin; mv usr/bin/chronyc kept/usr/bin; mv usr/lib/*-linux-gnu kept/usr/lib
find . -mindepth 1 -maxdepth 1 ! -name kept -exec rm -r {} +; mv kept/* .; rmdir kept
ssh-keygen -q -t ed25519 -N '' -f etc/lab-host-key
printf 'Include /etc/ssh/sshd_config.d/*.conf\nHostKey /etc/lab-host-key\nUsePAM yes\nAuthorizedKeysFile .ssh/authorized_keys .ssh/authorized_keys.d/ignition\n' >etc/lab-sshd.conf
echo 'server 192.0.2.99 iburst' >etc/chrony/chrony.conf
unit() { printf '[Service]\n%b\n[Install]\nWantedBy=multi-user.target\n' "$2" >"usr/lib/systemd/system/$1.service"; }
unit ssh 'RuntimeDirectory=sshd\nExecStartPre=-useradd --system sshd\nExecStart=/usr/sbin/sshd -D -e -f /etc/lab-sshd.conf'
unit chrony 'ExecStart=/usr/sbin/chronyd -n -x -u root'`

// Daemons returns a layer for a machine's image with Debian's sshd and chronyd, and installs ssh on the host.
func Daemons(ctx context.Context) (string, error) {
	if err := Install(ctx, "openssh-client"); err != nil {
		return "", err
	}
	return cached("daemons-"+fingerprint(daemonsScript), func(dir string) error {
		return fromDebian(ctx, dir, daemonsScript, "openssh-server", "libwrap0", "chrony", "libedit2", "libbsd0")
	})
}

// OtherRunc returns a folder for the mirror with the runc that Debian has, and its release.
func OtherRunc(ctx context.Context) (mirror, version string, err error) {
	binaries, err := cached("runc-debian", func(dir string) error { return fromDebian(ctx, dir, "mv usr/sbin/runc .; rm -r usr", "runc") })
	if err != nil {
		return "", "", err
	}
	said, err := exec.CommandContext(ctx, filepath.Join(binaries, "runc"), "--version").Output()
	if err != nil {
		return "", "", err
	}
	other := runcRelease
	other.revision, _, _ = strings.Cut(strings.TrimPrefix(string(said), "runc version "), "+")
	mirror, err = other.mirror(binaries)
	return mirror, other.revision, err
}

// newerKernelScript packs the package again without compression, and without modules that no lab machine has a use for.
const newerKernelScript = `apt-get update
apt-get download $(apt-cache depends linux-image-6.12-cloud-amd64 | awk '$1 == "Depends:" {print $2}')
dpkg-deb --raw-extract linux-image-*.deb tree; rm linux-image-*.deb tree/DEBIAN/md5sums
(cd "$(find tree -type d -path '*/modules/*/kernel' -prune)"; rm -rf arch/x86/kvm drivers/infiniband drivers/net/ethernet drivers/scsi drivers/target drivers/xen fs/btrfs fs/xfs fs/nfs* fs/smb net/sched net/sunrpc)
dpkg-deb --build -Znone tree kernel.deb; rm -r tree`

// NewerKernel returns the path of Debian's package of a later kernel than Furnished has.
func NewerKernel(ctx context.Context) (string, error) {
	dir, err := cached("kernel-"+fingerprint(newerKernelScript), func(dir string) error {
		cmd := exec.CommandContext(ctx, "sh", "-ec", newerKernelScript)
		cmd.Dir = dir
		return run(cmd)
	})
	return filepath.Join(dir, "kernel.deb"), err
}

// IPMI returns a folder with ipmitool and OpenIPMI's ipmi_sim. They are unpacked, since their packages would load modules into the host's kernel.
func IPMI(ctx context.Context) (string, error) {
	if err := Install(ctx, "libopenipmi0", "libfreeipmi17", "libpopt0", "libreadline8"); err != nil {
		return "", err
	}
	dir, err := cached("ipmi", func(dir string) error { return fromDebian(ctx, dir, "", "ipmitool", "openipmi") })
	return filepath.Join(dir, "usr", "bin"), err
}
