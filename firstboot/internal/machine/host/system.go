package host

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// bootFiles are read once in a boot, by the boot loader or by programs that run for all of it.
var bootFiles = []string{
	"/boot/vmlinuz-*", "/usr/lib/systemd/systemd", "/lib/systemd/systemd", "/usr/bin/dbus-daemon", "/usr/bin/dbus-broker",
	"/usr/lib64/libc.so.6", "/lib/*-linux-gnu/libc.so.6", "/usr/lib64/libssl.so.*", "/usr/lib/*-linux-gnu/libssl.so.*",
}

// RebootDue says why an update takes effect only with a reboot, if one does.
func RebootDue() string { return rebootDue("", Booted()) }

// rebootDue goes by files and not by the OS's word alone, since Debian and Rocky give none without more packages.
func rebootDue(root string, booted time.Time) string {
	switch {
	case exists(root + "/run/ostree/staged-deployment"):
		return "an update is staged"
	case exists(root + "/run/reboot-required"):
		return "an update asks for it"
	case booted.IsZero():
		return ""
	}
	for _, pattern := range bootFiles {
		paths, _ := filepath.Glob(root + pattern) // the patterns are sound
		for _, path := range paths {
			// A package's files bear the time of their making, so that of their inodes counts.
			var stat unix.Stat_t
			if unix.Stat(path, &stat) == nil && time.Unix(stat.Ctim.Unix()).After(booted) {
				return filepath.Base(path) + " is newer than this boot"
			}
		}
	}
	return ""
}

var prettyName = regexp.MustCompile(`(?m)^PRETTY_NAME=["']?(.*?)["']?$`)

// System describes the machine. What it cannot read stays empty.
func System() nodeapi.System {
	system := nodeapi.System{Kernel: KernelRelease(), RebootDue: RebootDue()}
	release, _ := os.ReadFile("/etc/os-release")
	if name := prettyName.FindSubmatch(release); name != nil {
		system.OS = string(name[1])
	}
	uuid, _ := os.ReadFile("/sys/class/dmi/id/product_uuid")
	system.UUID = strings.TrimSpace(string(uuid))
	return system
}

// Recent keeps what System has said for some seconds, since a status is asked for often.
type Recent struct {
	mu     sync.Mutex
	system nodeapi.System
	read   time.Time
}

// System is safe for concurrent use.
func (r *Recent) System() *nodeapi.System {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) > 2*time.Second {
		r.system, r.read = System(), time.Now()
	}
	return new(r.system)
}
