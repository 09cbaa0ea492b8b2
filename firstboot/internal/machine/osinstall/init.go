package osinstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// failurePause leaves an error on the screen for long enough to read it.
const failurePause = 2 * time.Minute

// IsInit reports whether a kernel has started this program from an initrd, as the installer.
func IsInit() bool {
	var root unix.Statfs_t
	return os.Getpid() == 1 && os.Args[0] == plan.InstallerPath &&
		unix.Statfs("/", &root) == nil && (root.Type == unix.TMPFS_MAGIC || root.Type == unix.RAMFS_MAGIC)
}

// Init is all that runs on a netbooted machine. It returns only if it cannot reboot.
func Init(ctx context.Context) error {
	err := mountKernel()
	in := New(consoles())
	if err == nil {
		err = in.boot(ctx)
	}
	if err != nil {
		in.say("the install failed: %v", err)
		in.say("rebooting in %s, to try again if the machine is still armed", failurePause)
		time.Sleep(failurePause)
	}
	in.say("rebooting")
	unix.Sync()
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func (in *Installer) boot(ctx context.Context) error {
	line, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	p, err := parseParameters(string(line))
	if err != nil {
		return err
	}
	in.say("the installer has started; loading drivers")
	if err := in.loadDrivers(ctx); err != nil {
		return err
	}
	// A BIOS machine has no such folder. On another, adding the boot entry says what a failure costs.
	_ = unix.Mount("efivarfs", string(host.Firmware), "efivarfs", unix.MS_NOSUID, "")
	if err := in.connect(ctx, p); err != nil {
		return err
	}
	job, err := in.Load(ctx, p.installation)
	if err != nil {
		return err
	}
	return in.Install(ctx, job)
}

func mountKernel() error {
	errs := []error{os.Setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"), os.MkdirAll(os.TempDir(), 0o700)}
	for dir, kind := range map[string]string{"/proc": "proc", "/sys": "sysfs", "/dev": "devtmpfs", "/run": "tmpfs"} {
		errs = append(errs, os.MkdirAll(dir, 0o755))
		if err := unix.Mount(kind, dir, kind, unix.MS_NOSUID, ""); err != nil {
			errs = append(errs, fmt.Errorf("mounting %s: %w", dir, err))
		}
	}
	return errors.Join(errs...)
}

// consoles writes through the kernel's log, which reaches the screen and the serial port alike.
// Standard error reaches only one of them.
func consoles() io.Writer {
	log, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0)
	if err != nil {
		return os.Stderr
	}
	_ = os.WriteFile("/proc/sys/kernel/printk_devkmsg", []byte("on\n"), 0) // or else bursts are dropped
	return kernelLog{log}
}

type kernelLog struct{ file io.Writer }

func (k kernelLog) Write(p []byte) (int, error) {
	// The kernel refuses a record of about 1000 bytes. Level 2 is shown on a quiet console too.
	for part := range slices.Chunk(p, 900) {
		if _, err := k.file.Write(append([]byte("<2>"), part...)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// keptRules load drivers and name disks. An initrd's other rules start RAID sets and volume groups,
// which would hold the install disk and could write to the others.
var keptRules = []string{"50-udev-default.rules", "60-block.rules", "60-persistent-storage.rules", "80-drivers.rules"}

func (in *Installer) loadDrivers(ctx context.Context) error {
	for _, dir := range []string{"/usr/lib", "/lib", "/etc"} {
		rules, _ := filepath.Glob(dir + "/udev/rules.d/*.rules") // the pattern is well formed
		for _, rule := range rules {
			if !slices.Contains(keptRules, filepath.Base(rule)) {
				if err := os.Remove(rule); err != nil {
					return err
				}
			}
		}
	}
	places := []string{"/usr/lib/systemd/systemd-udevd", "/lib/systemd/systemd-udevd"}
	i := slices.IndexFunc(places, func(path string) bool { _, err := os.Stat(path); return err == nil })
	if i < 0 {
		return errors.New("there is no systemd-udevd to load drivers; the distribution's initrd must be loaded after firstboot's")
	}
	udevd := exec.CommandContext(ctx, places[i], "--daemon", "--resolve-names=never")
	udevd.Stderr = os.Stderr
	if err := udevd.Run(); err != nil {
		return fmt.Errorf("starting udev: %w", err)
	}
	for _, kind := range []string{"subsystems", "devices"} {
		if _, err := host.Run(ctx, "udevadm", "trigger", "--action=add", "--type="+kind); err != nil {
			in.say("going on, though a driver may be missing: %v", err)
		}
	}
	if _, err := host.Run(ctx, "udevadm", "settle", "--timeout=120"); err != nil {
		in.say("going on, though drivers are still loading: %v", err)
	}
	return nil
}
