package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A boot lasts from power-on until the machine's init ends.
type boot struct{ pidfd int }

// rebootFlag is left by a machine that shuts down in order to start again.
const rebootFlag = "/var/lib/lab-reboot"

func runcState(labDir string) string { return filepath.Join(labDir, "runc") }

func (m *Machine) runc(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, m.lab.kit.runc, append([]string{"--root", runcState(m.lab.dir)}, args...)...)
}

// PowerOn starts the machine and returns at once.
func (m *Machine) PowerOn(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.boot != nil {
		return fmt.Errorf("%s is on already", m.hardware.Name)
	}
	if !m.imaged {
		return fmt.Errorf("%s has an empty disk", m.hardware.Name)
	}
	return m.powerOn(ctx)
}

func (m *Machine) powerOn(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("powering on %s: %w", m.hardware.Name, err), destroy(context.WithoutCancel(ctx), m.lab.kit.runc, m.lab.dir, m.id))
		}
	}()
	var lease netip.Addr
	if m.hardware.DHCP {
		lease = m.hardware.Address
	}
	if err := m.lab.reserve(m.hardware.MAC, lease); err != nil {
		return err
	}
	pid, err := m.create(ctx)
	if err != nil {
		return err
	}
	if err := m.lab.ip(ctx,
		fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %d", m.Port(), m.hardware.MAC, pid),
		fmt.Sprintf("link set %s master %s up", m.Port(), m.subnet.bridge),
		// The address may have belonged to another NIC.
		"neighbour flush to "+m.hardware.Address.String(),
	); err != nil {
		return err
	}
	if err := m.plugSecondNIC(ctx, pid); err != nil {
		return err
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	if err := run(m.runc(ctx, "start", m.id)); err != nil {
		unix.Close(pidfd)
		return err
	}
	m.boot = &boot{pidfd: pidfd}
	go m.watch(m.boot)
	return nil
}

func (m *Machine) secondPort() string { return m.Port() + "b" }

func (m *Machine) plugSecondNIC(ctx context.Context, pid int) error {
	if !m.hardware.SecondNIC.IsValid() {
		return nil
	}
	s, err := subnetOf(m.hardware.SecondNIC)
	if err != nil {
		return err
	}
	return m.lab.ip(ctx,
		fmt.Sprintf("link add %s type veth peer name eth1 netns %d", m.secondPort(), pid),
		fmt.Sprintf("link set %s master %s up", m.secondPort(), s.bridge))
}

// create makes the container, and copies its console to console.log from then on.
func (m *Machine) create(ctx context.Context) (pid int, err error) {
	if err := m.writeBundle(); err != nil {
		return 0, err
	}
	// The machine's own folder may be too long a path for a socket.
	sockets, err := os.MkdirTemp("", "console")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(sockets)
	socket := filepath.Join(sockets, "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return 0, err
	}
	defer listener.Close()

	if err := run(m.runc(ctx, "create", "--bundle", m.file(), "--console-socket", socket, "--pid-file", m.file("pid"), m.id)); err != nil {
		return 0, err
	}
	console, err := receiveFile(listener)
	if err != nil {
		return 0, fmt.Errorf("receiving the console: %w", err)
	}
	log, err := os.OpenFile(m.file("console.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		console.Close()
		return 0, err
	}
	go func() {
		defer console.Close()
		defer log.Close()
		_, _ = io.Copy(log, console) // ends with an error when the machine does
	}()
	text, err := os.ReadFile(m.file("pid"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

func receiveFile(listener *net.UnixListener) (*os.File, error) {
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	name, control := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := conn.ReadMsgUnix(name, control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("runc sent no file"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), string(name[:n])), nil
}

// watch does what firmware does when a machine shuts itself down: it stays off,
// or starts again.
func (m *Machine) watch(b *boot) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(b.pidfd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	unix.Close(b.pidfd)

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.boot != b {
		return
	}
	ctx := context.Background()
	reboot := os.Remove(m.Path(rebootFlag)) == nil
	err := m.powerOff(ctx)
	if err == nil && reboot {
		err = m.powerOn(ctx)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "lab: after %s shut down: %v\n", m.hardware.Name, err)
	}
}

// PowerOff cuts the power, if the machine has any. Every process dies at once,
// pods too, and peers hear nothing of it.
func (m *Machine) PowerOff(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.powerOff(ctx)
}

func (m *Machine) powerOff(ctx context.Context) error {
	if m.boot == nil {
		return nil
	}
	// The link goes first, or the kernel would close the dead's connections for them.
	ports := []string{m.Port()}
	if m.hardware.SecondNIC.IsValid() {
		ports = append(ports, m.secondPort())
	}
	for _, port := range ports {
		// It vanishes by itself after a shutdown.
		if err := m.lab.ip(ctx, "link delete "+port); err != nil && run(m.lab.Command(ctx, "ip", "link", "show", port)) == nil {
			return err
		}
	}
	if err := destroy(ctx, m.lab.kit.runc, m.lab.dir, m.id); err != nil {
		return fmt.Errorf("powering off %s: %w", m.hardware.Name, err)
	}

	m.boot = nil
	return os.RemoveAll(m.Path(rebootFlag))
}

// destroy kills a container and removes its cgroups.
func destroy(ctx context.Context, runc, labDir, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		// runc gives up on a machine that takes more than ten seconds to die.
		err := run(exec.CommandContext(ctx, runc, "--root", runcState(labDir), "delete", "--force", id))
		if err == nil {
			return nil
		}
		thaw(filepath.Join(runcState(labDir), id, "state.json"))
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// thaw wakes pods that were caught frozen, which cgroup v1 does not let die. It
// ignores errors, since cgroups vanish under it and its caller tries again.
func thaw(stateFile string) {
	var state struct {
		Cgroups struct{ Freezer string } `json:"cgroup_paths"`
	}
	data, err := os.ReadFile(stateFile)
	if err != nil || json.Unmarshal(data, &state) != nil || state.Cgroups.Freezer == "" {
		return
	}
	_ = filepath.WalkDir(state.Cgroups.Freezer, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == "freezer.state" {
			_ = os.WriteFile(path, []byte("THAWED"), 0)
		}
		return nil
	})
}
