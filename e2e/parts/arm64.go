package parts

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// ARM64Mirror is Mirror for an arm64 worker of KubernetesVersion. Its runc is Debian's, since runc
// needs a C compiler, and so is not of the release whose name it bears.
func ARM64Mirror(ctx context.Context) ([]string, error) {
	const arch = "arm64"
	dirs, err := mirrorAll(ctx, containerdRelease.of(containerd.at(Profile(KubernetesVersion).Containerd).on(arch)), cniRelease.of(cni.on(arch)))
	if err != nil {
		return nil, err
	}
	binaries, err := kubernetes.at(KubernetesVersion).on(arch).only("kubelet", "kube-proxy").build(ctx)
	if err != nil {
		return nil, err
	}
	node, err := mirrorKubernetes(binaries, KubernetesVersion, arch)
	if err != nil {
		return nil, err
	}
	if binaries, err = cached("runc-trixie-arm64", func(dir string) error {
		root := filepath.Join(dir, "root")
		if err := bootstrap(ctx, "--variant=extract", "--architectures="+arch, "--skip=check/qemu", include("runc"), "trixie", root); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "sh", "-ec", `cp -L "$1/usr/sbin/runc" "$2"; rm -r "$1"`, "sh", root, dir))
	}); err != nil {
		return nil, err
	}
	// One checksum file is for all architectures, so this one must list the host's runc too.
	own, err := mirrorAll(ctx, runcRelease)
	if err != nil {
		return nil, err
	}
	others, err := filepath.Glob(filepath.Join(own[0], strings.NewReplacer("VERSION", "*", "ARCH", "*").Replace(runcRelease.path)))
	if err != nil {
		return nil, err
	}
	runtime, err := runcRelease.of(runc.on(arch)).mirror(binaries, others...)
	return append(dirs, node, runtime), err
}

// ARM64Images is Images for arm64, without CoreDNS and the enforcer.
func ARM64Images(ctx context.Context) (string, error) { return images(ctx, "arm64", "", "") }

// withARM64 registers the emulator in $1 for arm64 programs, and runs the other arguments.
const withARM64 = `mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc ||
	{ echo "making an arm64 system needs Linux 6.7 or later" >&2; exit 1; }
magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
printf %s ":arm64:M::$magic:$mask:$1:PF" >/proc/sys/fs/binfmt_misc/register
shift
exec "$@"`

// bootstrapARM64 is bootstrap for packages whose scripts must be emulated. A user namespace has a
// binfmt_misc of its own, so the host's stays as it is.
func bootstrapARM64(ctx context.Context, args ...string) error {
	qemu, err := Emulator(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", withARM64, "sh", qemu.path("usr/bin/qemu-aarch64"),
		"mmdebstrap", "--mode=root", "--architectures=arm64", "--skip=check/qemu"}, args...)...)
	// This model has no pointer authentication, which is slow to emulate.
	cmd.Env = append(os.Environ(), "QEMU_CPU=cortex-a72")
	everyone := []syscall.SysProcIDMap{{Size: 1 << 16}}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: everyone, GidMappings: everyone, GidMappingsEnableSetgroups: true,
	}
	return run(cmd)
}
