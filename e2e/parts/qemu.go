package parts

import (
	"context"
	"path/filepath"
)

// QEMU is the folder in which Debian 13's emulator is unpacked. It is not installed, since that would
// register it with the host's kernel for other processors' programs.
type QEMU string

// Emulator also installs the firmware, and the iPXE programs that a netboot hands out.
func Emulator(ctx context.Context) (QEMU, error) {
	if err := Install(ctx, "qemu-utils", "ipxe", "ipxe-qemu", "ovmf", "e2fsprogs", "fdisk", "mtools"); err != nil {
		return "", err
	}
	dir, err := cached("qemu-trixie-1", func(dir string) error {
		return bootstrap(ctx, "--variant=extract", include("qemu-system-x86", "qemu-system-arm", "qemu-user"), "trixie", dir)
	})
	return QEMU(dir), err
}

func (q QEMU) path(name string) string { return filepath.Join(string(q), name) }

// System returns the start of the command line for a machine, which is x86_64 or aarch64.
func (q QEMU) System(machine string) []string {
	lib := q.path("usr/lib/x86_64-linux-gnu")
	return []string{
		filepath.Join(lib, "ld-linux-x86-64.so.2"), "--library-path", lib, q.path("usr/bin/qemu-system-" + machine),
		"-L", "/usr/lib/ipxe/qemu", "-L", q.path("usr/share/qemu"), "-L", q.path("usr/share/seabios"),
	}
}
