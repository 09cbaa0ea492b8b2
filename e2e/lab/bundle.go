package lab

import (
	_ "embed"
	"encoding/json"
	"os"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

//go:embed init.sh
var initScript string

// capabilities lacks those that reach the host whatever the namespace: SYS_TIME,
// SYS_BOOT, SYS_MODULE, SYS_RAWIO, SYSLOG, WAKE_ALARM, MAC_* and AUDIT_CONTROL.
var capabilities = []string{
	"AUDIT_WRITE", "BPF", "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "IPC_LOCK", "IPC_OWNER",
	"KILL", "LEASE", "MKNOD", "NET_ADMIN", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_RAW", "SETFCAP", "SETGID",
	"SETPCAP", "SETUID", "SYS_ADMIN", "SYS_CHROOT", "SYS_NICE", "SYS_PTRACE", "SYS_TTY_CONFIG",
}

// hostname is the name that the machine's image gives it, and never a node's name.
func (m *Machine) hostname() string { return "image-" + m.id }

// writeBundle writes the container's config.json.
func (m *Machine) writeBundle() error {
	var caps []string
	for _, c := range capabilities {
		caps = append(caps, "CAP_"+c)
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	mount := func(path, kind, options string) specs.Mount {
		return specs.Mount{Destination: path, Type: kind, Source: kind, Options: strings.Split(options, ",")}
	}
	data, err := json.Marshal(specs.Spec{
		Version:  specs.Version,
		Hostname: m.hostname(),
		Root:     &specs.Root{Path: m.Path("/")},
		Process: &specs.Process{
			Terminal:     true,
			ConsoleSize:  &specs.Box{Width: 200, Height: 50},
			Args:         []string{"/bin/sh", "-c", initScript},
			Env:          []string{"container=oci", "TERM=dumb", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/opt/bin"},
			Cwd:          "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: files.Max, Soft: files.Max}},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc", "nosuid,nodev,noexec"),
			mount("/dev", "tmpfs", "nosuid,mode=755"),
			mount("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
			mount("/dev/shm", "tmpfs", "nosuid,nodev,mode=1777"),
			mount("/dev/mqueue", "mqueue", "nosuid,nodev,noexec"),
			mount("/run", "tmpfs", "nosuid,nodev,mode=755"),
			mount("/sys", "sysfs", "nosuid,nodev,noexec,ro"),
			mount("/sys/fs/cgroup", "cgroup", "nosuid,nodev,noexec,rw"),
		},
		Linux: &specs.Linux{
			// Relative, so that the machine stays under the caller's limits.
			CgroupsPath: switchName(m.lab.name) + "-" + m.id,
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
				{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace}, {Type: specs.NetworkNamespace},
			},
			RootfsPropagation: "rprivate",
			Resources: &specs.LinuxResources{
				// runc adds null, zero, random and terminals. No disk of the host can be opened.
				Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}},
				// Four times the default, so that a compiler beside the lab does not cost etcd its heartbeats.
				CPU: &specs.LinuxCPU{Shares: new(uint64(4096))},
			},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sysrq-trigger"},
			MaskedPaths:   []string{"/proc/acpi", "/proc/kcore", "/proc/scsi", "/sys/firmware"},
		},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(m.file("config.json"), data, 0o600)
}
