package parts

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// rootName must change whenever rootPackages does.
const rootName = "root-bookworm-1"

var rootPackages = []string{
	"systemd", "systemd-sysv", "systemd-resolved", "udev", "dbus", "cloud-init", "netplan.io", "network-manager",
	"nftables", "iptables", "iproute2", "curl", "ca-certificates", "kmod", "procps", "sudo", "e2fsprogs",
}

// Root returns the Debian file system that every machine starts from. Making it
// needs root.
func Root(ctx context.Context) (string, error) {
	return cached(rootName, func(dir string) error {
		return bootstrap(ctx, "--variant=minbase", include(rootPackages...), "bookworm", dir)
	})
}

func include(packages ...string) string { return "--include=" + strings.Join(packages, ",") }

// bootstrap runs mmdebstrap in a mount namespace of its own, so that an interrupted run leaves
// nothing of the host mounted inside a folder that will be deleted.
func bootstrap(ctx context.Context, args ...string) error {
	if err := Install(ctx, "mmdebstrap", "debian-archive-keyring"); err != nil {
		return err
	}
	return run(exec.CommandContext(ctx, "unshare", append([]string{"--mount", "mmdebstrap", "--mode=root"}, args...)...))
}

// cloudInitScript runs the root's cloud-init with the root's Python. Installed on
// the host, cloud-init would reconfigure it at the next boot.
const cloudInitScript = `#!/bin/sh
if [ "$1" != schema ]; then
	echo "this cloud-init only checks schemas" >&2
	exit 2
fi
root=$(dirname "$(readlink -f "$0")")/../` + rootName + `
lib=$(echo "$root"/usr/lib/*-linux-gnu)
PYTHONHOME=$root/usr PYTHONPATH=$root/usr/lib/python3/dist-packages \
	exec "$lib"/ld-linux*.so.* --library-path "$lib" "$root/usr/bin/python3" -B -s "$root/usr/bin/cloud-init" "$@"
`

// CloudInit returns a folder that holds a cloud-init for "cloud-init schema".
func CloudInit(ctx context.Context) (string, error) {
	if _, err := Root(ctx); err != nil {
		return "", err
	}
	return cached("cloud-init-"+strings.TrimPrefix(rootName, "root-bookworm-"), func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "cloud-init"), []byte(cloudInitScript), 0o755)
	})
}
