package host

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
)

// LoadModule loads a module, unless the kernel has it.
func LoadModule(ctx context.Context, module string) error {
	if hasModule(module) {
		return nil
	}
	_, err := Run(ctx, "modprobe", "--", module)
	return err
}

// hasModule also knows the traces of modules that are built in, for a system without their list.
func hasModule(module string) bool {
	filesystems, _ := os.ReadFile("/proc/filesystems")
	return exists("/sys/module/"+module) || slices.Contains(strings.Fields(string(filesystems)), module) ||
		(module == "br_netfilter" && exists("/proc/sys/net/bridge"))
}

// KernelRelease returns what "uname -r" prints.
func KernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}

// SetSysctls writes those that differ.
func SetSysctls(sysctls map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(sysctls)) {
		path, want := sysctlPath(name), sysctls[name]
		have, err := os.ReadFile(path)
		if err == nil && slices.Equal(strings.Fields(string(have)), strings.Fields(want)) {
			continue
		}
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			return steps.Wait("the sysctl "+name+" to be set", err, "check its name and value, and that the kernel has it")
		}
	}
	return nil
}

// RaiseSysctls sets those that are lower. One that the kernel does not show, as in a container, sets no limit of this machine's own.
func RaiseSysctls(floors map[string]int) error {
	low := map[string]string{}
	for name, floor := range floors {
		text, err := Sysctl(name) // setting it says what else is wrong
		if have, _ := strconv.Atoi(strings.TrimSpace(text)); have < floor && !errors.Is(err, fs.ErrNotExist) {
			low[name] = strconv.Itoa(floor)
		}
	}
	return SetSysctls(low)
}

// Sysctl returns the value that the kernel has.
func Sysctl(name string) (string, error) {
	value, err := os.ReadFile(sysctlPath(name))
	return string(value), err
}

// sysctlPath follows sysctl.d: if the first separator is a dot, dots and slashes change places.
func sysctlPath(name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return filepath.Join("/proc/sys", filepath.Clean("/"+name))
}

// SwapOff turns off swap from any source.
func SwapOff(ctx context.Context) error { return swapOff(ctx, "/proc/swaps") }

func swapOff(ctx context.Context, list string) error {
	swaps, _ := os.ReadFile(list) // a kernel without swap has no such file
	if strings.Count(strings.TrimSpace(string(swaps)), "\n") == 0 {
		return nil
	}
	if _, err := Run(ctx, "swapoff", "--all"); err != nil {
		return steps.Wait("swap to be off", err, "free some memory, or set failSwapOn: false in kubelet.config")
	}
	return nil
}
