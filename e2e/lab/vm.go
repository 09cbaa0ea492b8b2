package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// VMHardware is what an emulated machine is made of.
type VMHardware struct {
	Name    string     // in logs
	Address netip.Addr // says which subnet it is plugged into
	DHCP    bool       // the switch reserves Address, which must be IPv4, for the first NIC
	MACs    []string   // one for each NIC
	// VLAN, if set, makes its ports trunks that carry the subnet under this tag, and nothing untagged.
	VLAN uint16
	// UEFI has the firmware's own PXE client. Without it there is a BIOS, with iPXE in each NIC's ROM.
	UEFI bool
	// Netboot puts the first NIC ahead of the first disk in the boot order.
	Netboot bool
	// UUID, if set, is the one in its firmware.
	UUID string
	// OwnBootOrder leaves the boot order to UEFI's variables, which last as long as the VM.
	OwnBootOrder bool
	// OwnTime lets its clock count a nanosecond for each instruction, and so fall behind while it is busy.
	// Otherwise an API server has no time left beside its own timers and health checks.
	OwnTime bool
	// ARM64, if set, makes it an arm64 machine, which has no firmware and is handed this system's kernel.
	ARM64 parts.VMSystem
	Disks []VMDisk
	// CD is the path of a disc in its drive, and Seed that of a read-only virtio disk.
	CD, Seed string
}

// A VMDisk holds 8 GiB.
type VMDisk struct {
	Serial string
	// System, if set, starts it as a clone of that image, and not empty.
	System parts.VMSystem
}

// A VM is a machine with firmware, a kernel and disks of its own, emulated by QEMU. It is safe for
// concurrent use.
type VM struct {
	lab      *Lab
	id       string
	hardware VMHardware
	subnet   subnet

	mu   sync.Mutex
	qemu *emulator // nil while it is off
	// examined is how much of the console Crash has read.
	examined int64
}

// An emulator lasts from power-on to power-off, through any reboots.
type emulator struct {
	cmd            *exec.Cmd
	ended          chan struct{}
	shell, monitor *dialogue
	// theirs are passed to QEMU, and ours are closed when it has ended.
	theirs, ours []*os.File
}

// NewVM plugs in a VM, which is off.
func (l *Lab) NewVM(ctx context.Context, hw VMHardware) (*VM, error) {
	if len(hw.MACs) == 0 {
		return nil, fmt.Errorf("%s needs a MAC address", hw.Name)
	}
	s, err := subnetOf(hw.Address)
	if err != nil {
		return nil, err
	}
	v := &VM{lab: l, hardware: hw, subnet: s}
	l.mu.Lock()
	v.id = fmt.Sprintf("v%d", len(l.vms)+1)
	l.vms = append(l.vms, v)
	l.mu.Unlock()
	if err := os.Mkdir(v.file(""), 0o700); err != nil {
		return nil, err
	}
	if hw.UEFI {
		if err := run(exec.CommandContext(ctx, "cp", ovmf+"VARS_4M.fd", v.file(variablesName))); err != nil {
			return nil, err
		}
	}
	for i := range hw.Disks {
		if err := v.Wipe(ctx, i); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// Wipe cuts the power, and makes a disk, counted from 0, as it was at first.
func (v *VM) Wipe(ctx context.Context, disk int) error {
	return v.Replace(ctx, disk, v.hardware.Disks[disk].System)
}

// Replace is Wipe with a clone of another system, or with none.
func (v *VM) Replace(ctx context.Context, disk int, system parts.VMSystem) error {
	if err := v.PowerOff(); err != nil {
		return err
	}
	args := []string{"create", "-f", "qcow2"}
	if system != "" {
		args = append(args, "-F", "qcow2", "-b", system.Image())
	}
	return run(exec.CommandContext(ctx, "qemu-img", append(args, v.file(diskName(disk)), "8G")...))
}

// VMs returns every VM, in the order they were made.
func (l *Lab) VMs() []*VM {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.vms)
}

// Hardware returns the VM's hardware.
func (v *VM) Hardware() VMHardware { return v.hardware }

func (v *VM) file(name string) string { return filepath.Join(v.lab.dir, v.id, name) }
func diskName(i int) string           { return fmt.Sprintf("disk%d.qcow2", i) }
func nicName(i int) string            { return fmt.Sprintf("nic%d", i) }

// PowerOn starts the VM and returns at once.
func (v *VM) PowerOn(ctx context.Context) error { return v.powerOn(ctx, v.hardware) }

// Netboot is PowerOn with the first NIC ahead of the first disk, until the power is next cut.
func (v *VM) Netboot(ctx context.Context) error {
	hw := v.hardware
	hw.Netboot = true
	return v.powerOn(ctx, hw)
}

// Halted reports whether the guest has powered the VM off. PowerOff must follow before it can start again.
func (v *VM) Halted() bool {
	q, err := v.running()
	return err == nil && q.exited() && q.cmd.ProcessState.Success()
}

func (q *emulator) exited() bool {
	select {
	case <-q.ended:
		return true
	default:
		return false
	}
}

func (v *VM) powerOn(ctx context.Context, hw VMHardware) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.qemu != nil {
		return fmt.Errorf("%s is on already", v.hardware.Name)
	}
	q := &emulator{ended: make(chan struct{})}
	err := v.start(ctx, q, hw)
	closeAll(q.theirs)
	if err != nil {
		closeAll(q.ours)
		return fmt.Errorf("powering on %s: %w", v.hardware.Name, err)
	}
	go func() {
		_ = q.cmd.Wait() // it says why on the console
		closeAll(q.ours)
		close(q.ended)
	}()
	v.qemu = q
	return nil
}

// PowerOff cuts the power, if the VM has any.
func (v *VM) PowerOff() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.qemu == nil {
		return nil
	}
	// The guest hears nothing of this signal, and QEMU writes out what it holds of the disks.
	if err := v.qemu.cmd.Process.Signal(unix.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	process := v.qemu.cmd.Process
	defer time.AfterFunc(time.Minute, func() { _ = process.Kill() }).Stop()
	<-v.qemu.ended
	v.qemu = nil
	return nil
}

func (v *VM) running() (*emulator, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.qemu == nil {
		return nil, fmt.Errorf("%s is off", v.hardware.Name)
	}
	return v.qemu, nil
}

// Console returns all that firmware and kernels have written to the serial port.
func (v *VM) Console() (string, error) {
	data, err := os.ReadFile(v.file("console.log"))
	return string(data), err
}

// Journal returns the journals of all its boots of parts.Furnished, or with WatcherUnits.
func (v *VM) Journal() (string, error) {
	data, err := os.ReadFile(v.file("journal.log"))
	return string(data), err
}

func (v *VM) saveLogs(dir string) error {
	console, err := v.Console()
	if err != nil {
		return nil // it never had power
	}
	journal, _ := v.Journal() // absent if QEMU did not start
	base := filepath.Join(dir, v.hardware.Name+"."+v.id)
	return cmp.Or(os.WriteFile(base+".journal", []byte(journal), 0o644), os.WriteFile(base+".console", []byte(console), 0o644))
}
