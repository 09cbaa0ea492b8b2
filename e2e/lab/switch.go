package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A subnet is one bridge of the switch, which routes between them.
type subnet struct {
	bridge     string
	ipv4, ipv6 netip.Prefix // the switch's own addresses
}

var subnets = []subnet{
	{"br0", netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("2001:db8::1/64")},
	{"br1", netip.MustParsePrefix("198.51.100.1/24"), netip.MustParsePrefix("2001:db8:1::1/64")},
}

func subnetOf(addr netip.Addr) (subnet, error) {
	i := slices.IndexFunc(subnets, func(s subnet) bool { return s.ipv4.Contains(addr) || s.ipv6.Contains(addr) })
	if i < 0 {
		return subnet{}, fmt.Errorf("%s is on neither of the lab's subnets", addr)
	}
	return subnets[i], nil
}

func (s subnet) gateway(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return s.ipv4.Addr()
	}
	return s.ipv6.Addr()
}

func switchName(lab string) string     { return "rekindle-" + lab }
func namespacePath(name string) string { return "/run/netns/" + name }

func (l *Lab) makeSwitch(ctx context.Context) error {
	if err := run(exec.CommandContext(ctx, "ip", "netns", "add", switchName(l.name))); err != nil {
		return err
	}
	// These settings belong to the namespace, not to the host.
	if err := l.inSwitch(func() error {
		return errors.Join(
			os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0),
			os.WriteFile("/proc/sys/net/ipv6/conf/all/forwarding", []byte("1"), 0),
			os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0),
		)
	}); err != nil {
		return err
	}
	commands := []string{"link set lo up"}
	for i, s := range subnets {
		commands = append(commands,
			// Without an address of its own, a bridge takes another as ports come and go.
			fmt.Sprintf("link add %s address 02:00:00:00:00:%02x mtu 1500 type bridge mcast_snooping 0", s.bridge, i+1),
			fmt.Sprintf("address add %s dev %s", s.ipv4, s.bridge),
			fmt.Sprintf("address add %s dev %s nodad", s.ipv6, s.bridge),
			fmt.Sprintf("link set %s up", s.bridge))
	}
	return l.ip(ctx, commands...)
}

func (l *Lab) ip(ctx context.Context, commands ...string) error {
	cmd := l.Command(ctx, "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	return run(cmd)
}

// Command returns a command that runs on the switch, where the operator sits.
// It sees the host's files, and only the lab's network.
func (l *Lab) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", slices.Concat([]string{"--net=" + namespacePath(switchName(l.name)), "--", program}, args)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Dial connects from the switch to an IP address and port.
func (l *Lab) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be looked up on another thread, outside the lab.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("the lab has no DNS: %w", err)
	}
	err = l.inSwitch(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a TCP port on the switch, which machines reach at their gateway.
func (l *Lab) Listen(port int) (listener net.Listener, err error) {
	err = l.inSwitch(func() (err error) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{Port: port})
		return err
	})
	return listener, err
}

// inSwitch calls f on a thread in the switch's namespace. Sockets that f opens
// stay there.
func (l *Lab) inSwitch(f func() error) error {
	inside, err := os.Open(namespacePath(switchName(l.name)))
	if err != nil {
		return err
	}
	defer inside.Close()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer outside.Close()
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering the switch: %w", err)
	}
	defer func() {
		if err := unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Errorf("leaving the switch: %w", err)) // other goroutines would inherit it
		}
	}()
	return f()
}
