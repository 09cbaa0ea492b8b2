package parts

import (
	"context"
	_ "embed"
	"slices"
)

// cloudPackages are what Debian's cloud team installs, without recommends, on a minimal system: the
// classes SYSTEM_BOOT, CLOUD, GENERIC and EXTRAS in the package_config of debian-cloud-images.
var cloudPackages = []string{
	"apparmor", "apt-listchanges", "apt-utils", "bash-completion", "bind9-host", "ca-certificates", "cloud-guest-utils",
	"cloud-init", "cloud-initramfs-growroot", "curl", "ethtool", "init", "iptables", "iputils-ping", "less",
	"libnss-myhostname", "libpam-systemd", "man-db", "manpages", "nano", "netbase", "netplan.io", "openssh-server",
	"pciutils", "polkitd", "psmisc", "reportbug", "screen", "socat", "ssh-import-id", "sudo", "systemd-resolved",
	"systemd-timesyncd", "tcpdump", "traceroute", "unattended-upgrades", "uuid-runtime", "vim", "vim-tiny", "whiptail",
	"xz-utils", "zstd",
}

var sinceTrixie = []string{"dosfstools", "e2fsprogs", "libnss-resolve", "linux-sysctl-defaults"}

// A Stock is one of Debian's cloud images.
type Stock struct {
	suite, arch string
	// own are its packages beside cloudPackages.
	own []string
}

// Debian12 is the variant "generic". The others are "genericcloud", whose kernel drives only VMs.
var (
	Debian12      = Stock{"bookworm", "amd64", []string{"linux-image-amd64", "grub-cloud-amd64"}}
	Debian13      = Stock{"trixie", "amd64", slices.Concat(sinceTrixie, []string{"linux-image-cloud-amd64", "grub-cloud-amd64"})}
	Debian13ARM64 = Stock{"trixie", "arm64", slices.Concat(sinceTrixie, []string{"linux-image-cloud-arm64", "grub-cloud-arm64"})}
)

//go:embed stock.sh
var stockScript string

// System makes the image from its list of packages, and adds nothing to it. That needs root.
func (s Stock) System(ctx context.Context) (VMSystem, error) {
	packages := slices.Concat(cloudPackages, s.own)
	root, err := cached(dashed("stock", s.suite, s.arch, fingerprint(packages...)), func(dir string) error {
		args := []string{"--variant=minbase", "--dpkgopt=force-unsafe-io", include(packages...), s.suite, dir}
		if s.arch == "arm64" {
			return bootstrapARM64(ctx, args...)
		}
		return bootstrap(ctx, args...)
	})
	if err != nil {
		return "", err
	}
	return makeSystem(ctx, stockScript, root)
}
