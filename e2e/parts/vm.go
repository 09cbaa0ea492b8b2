package parts

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

var furnishedPackages = []string{
	"systemd", "systemd-sysv", "systemd-resolved", "udev", "dbus", "cloud-init", "cloud-guest-utils", "fdisk", "netplan.io",
	"network-manager", "iptables", "iproute2", "curl", "ca-certificates", "kmod", "procps", "sudo", "e2fsprogs",
	"linux-image-amd64", "initramfs-tools", "dracut-core", "lvm2", "mdadm", "efibootmgr", "grub-pc-bin", "grub-efi-amd64-bin",
}

var (
	//go:embed vmimage.sh
	vmImageScript string
	//go:embed furnished.sh
	furnishedScript string
)

// VMSystem is the folder of what stands in for a distribution's downloads.
type VMSystem string

// Image is a qcow2 disk that boots into cloud-init; on x86-64, by BIOS or UEFI.
func (s VMSystem) Image() string { return filepath.Join(string(s), "cloud.qcow2") }

// Kernel is the image's own.
func (s VMSystem) Kernel() string { return filepath.Join(string(s), "vmlinuz") }

// Initrd is the image's own, which initramfs-tools made.
func (s VMSystem) Initrd() string { return filepath.Join(string(s), "initrd") }

// Dracut is another initrd for the kernel, with LVM and RAID. Only Furnished has one.
func (s VMSystem) Dracut() string { return filepath.Join(string(s), "dracut") }

// Furnished returns a small Debian 12 that has drivers for the lab's VMs only, carries Images, and
// answers the lab's shell without any config. Making it needs root.
func Furnished(ctx context.Context) (VMSystem, error) {
	root, err := cached("vm-root-"+fingerprint(furnishedPackages...), func(dir string) error {
		return bootstrap(ctx, "--variant=minbase", "--architectures=amd64", include(furnishedPackages...), "bookworm", dir)
	})
	if err != nil {
		return "", err
	}
	images, err := Images(ctx)
	if err != nil {
		return "", err
	}
	return makeSystem(ctx, furnishedScript, images, root)
}

// makeSystem runs a system's script on an overlay of layers, the topmost first.
func makeSystem(ctx context.Context, script string, layers ...string) (VMSystem, error) {
	if _, err := Emulator(ctx); err != nil {
		return "", err
	}
	script, lower := vmImageScript+script, strings.Join(layers, ":")
	dir, err := cached("vm-image-"+fingerprint(script, lower), func(dir string) error {
		cmd := exec.CommandContext(ctx, "unshare", "--mount", "sh", "-ec", script, "vmimage.sh", lower)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("vmimage.sh: %w\n%s", err, out)
		}
		return nil
	})
	return VMSystem(dir), err
}

// fingerprint names a part after what it is made from.
func fingerprint(inputs ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(inputs, "\x00"))))
}
