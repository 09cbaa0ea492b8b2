package lab

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

const (
	ovmf          = "/usr/share/OVMF/OVMF_"
	variablesName = "variables.fd"
)

// board returns the start of QEMU's command line: the processor and the firmware.
func (hw VMHardware) board(qemu parts.QEMU) []string {
	if hw.ARM64 != "" {
		// This model has no pointer authentication, which is slow to emulate.
		return append(qemu.System("aarch64"), "-machine", "virt", "-cpu", "cortex-a72",
			"-kernel", hw.ARM64.Kernel(), "-initrd", hw.ARM64.Initrd(), "-append", "root=LABEL=root ro mitigations=off cryptomgr.notests")
	}
	// Under this AMD model the guest does without page table isolation, which is slow to emulate.
	args := append(qemu.System("x86_64"), "-machine", "q35", "-cpu", "qemu64")
	if hw.UEFI {
		args = append(args, "-drive", "if=pflash,format=raw,readonly=on,file="+ovmf+"CODE_4M.fd",
			"-drive", "if=pflash,format=raw,file="+variablesName, "-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=no")
	}
	return args
}

func (v *VM) start(ctx context.Context, q *emulator, hw VMHardware) (err error) {
	if hw.DHCP {
		if err := v.lab.reserve(hw.MACs[0], hw.Address); err != nil {
			return err
		}
	}
	qemu, err := parts.Emulator(ctx)
	if err != nil {
		return err
	}
	// With two processors, one may go on running code that the other has patched, and the guest hangs.
	args := append(hw.board(qemu), "-accel", "tcg", "-smp", "1", "-m", "3G",
		"-no-user-config", "-nodefaults", "-nographic", "-device", "virtio-rng", "-device", "virtio-serial",
		"-chardev", "file,id=console,append=on,path=console.log", "-serial", "chardev:console",
		"-chardev", "file,id=journal,append=on,path=journal.log", "-device", "virtserialport,name=journal,chardev=journal",
		"-device", "virtserialport,name=shell,chardev=shell", "-mon", "chardev=monitor,mode=control")
	if hw.UUID != "" {
		args = append(args, "-uuid", hw.UUID)
	}
	if hw.OwnTime {
		args = append(args, "-icount", "shift=0")
	}
	for name, to := range map[string]**dialogue{"shell": &q.shell, "monitor": &q.monitor} {
		ours, fd, err := q.socket(unix.SOCK_STREAM)
		if err != nil {
			return err
		}
		*to, args = newDialogue(ours), append(args, "-chardev", "socket,id="+name+",fd="+fd)
	}
	for i, mac := range hw.MACs {
		backend, err := v.plug(ctx, q, i)
		if err != nil {
			return err
		}
		device := fmt.Sprintf("virtio-net-pci,id=%s,netdev=net%d,mac=%s", nicName(i), i, mac)
		if hw.UEFI || !hw.Netboot {
			device += ",romfile="
		}
		if hw.Netboot && i == 0 {
			device += ",bootindex=0"
		}
		args = append(args, "-netdev", fmt.Sprintf("%s,id=net%d", backend, i), "-device", device)
	}
	for i, disk := range hw.Disks {
		device := fmt.Sprintf("virtio-blk-pci,drive=disk%d,serial=%s", i, optionText(disk.Serial))
		if i == 0 && !hw.OwnBootOrder {
			device += ",bootindex=1"
		}
		args = append(args, "-drive", fmt.Sprintf("if=none,id=disk%d,format=qcow2,cache=unsafe,discard=unmap,file=%s", i, diskName(i)), "-device", device)
	}
	if hw.Seed != "" {
		args = append(args, "-drive", "if=none,id=seed,format=raw,readonly=on,file="+optionText(hw.Seed), "-device", "virtio-blk-pci,drive=seed")
	}
	if hw.CD != "" {
		args = append(args, "-drive", "if=none,id=cd,format=raw,media=cdrom,file="+optionText(hw.CD), "-device", "ide-cd,drive=cd")
	}
	console, err := os.OpenFile(v.file("console.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	q.cmd = v.lab.Command(context.WithoutCancel(ctx), args[0], args[1:]...)
	q.cmd.Dir, q.cmd.ExtraFiles, q.cmd.Stderr = v.file(""), q.theirs, console
	return q.cmd.Start()
}

// optionText escapes a value in one of QEMU's lists of options.
func optionText(value string) string { return strings.ReplaceAll(value, ",", ",,") }

// pass hands a file to QEMU, and returns the descriptor that it has there.
func (q *emulator) pass(file *os.File) (fd string) {
	q.theirs = append(q.theirs, file)
	return strconv.Itoa(unix.Stderr + len(q.theirs))
}

// socket returns our end of a connection to QEMU, and the descriptor of the other.
func (q *emulator) socket(kind int) (ours *os.File, fd string, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, "", err
	}
	ours = os.NewFile(uintptr(pair[0]), "qemu")
	q.ours = append(q.ours, ours)
	return ours, q.pass(os.NewFile(uintptr(pair[1]), "lab")), nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
