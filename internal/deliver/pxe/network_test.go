//go:build linux

package pxe

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/vishvananda/netlink"
)

// The tests run in a network namespace of their own, with one cable and the real ports.
const (
	insideVariable = "REKINDLE_TEST_IN_NAMESPACE"
	serverLink     = "server"
	machinesLink   = "machines"
)

var httpAt = netip.MustParseAddrPort("192.0.2.1:8080")

func TestMain(m *testing.M) {
	if os.Getenv(insideVariable) != "" {
		if err := layCable(); err != nil {
			fmt.Println("making the test's network:", err)
			os.Exit(1)
		}
		os.Exit(m.Run())
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		fmt.Println("these tests need root, or user namespaces:", err)
		os.Exit(1)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

func layCable() error {
	cable := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: serverLink}, PeerName: machinesLink}
	if err := netlink.LinkAdd(cable); err != nil {
		return err
	}
	err := netlink.AddrAdd(cable, &netlink.Addr{IPNet: &net.IPNet{IP: httpAt.Addr().AsSlice(), Mask: net.CIDRMask(24, 32)}})
	for _, name := range []string{"lo", serverLink, machinesLink} {
		err = errors.Join(err, netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}))
	}
	// Both ends are in this namespace, so each gets packets from one of its own addresses.
	for _, name := range []string{"all", serverLink, machinesLink} {
		conf := "/proc/sys/net/ipv4/conf/" + name
		err = errors.Join(err, os.WriteFile(conf+"/accept_local", []byte("1"), 0), os.WriteFile(conf+"/rp_filter", []byte("0"), 0))
	}
	return err
}

// firmware is the machines' end of the cable.
type firmware struct {
	conn    *net.UDPConn
	waiting sync.Map
}

func plugIn(t *testing.T) *firmware {
	conn, err := server4.NewIPv4UDPConn(machinesLink, &net.UDPAddr{Port: dhcpv4.ClientPort})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	f := &firmware{conn: conn}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, err := conn.Read(packet)
			if err != nil {
				return
			}
			if answer, err := dhcpv4.FromBytes(packet[:n]); err == nil {
				if answers, ok := f.waiting.Load(answer.TransactionID); ok {
					select {
					case answers.(chan *dhcpv4.DHCPv4) <- answer:
					default:
					}
				}
			}
		}
	}()
	return f
}

// send broadcasts a request once, and returns where its answers arrive.
func (f *firmware) send(request *dhcpv4.DHCPv4) <-chan *dhcpv4.DHCPv4 {
	answers, _ := f.waiting.LoadOrStore(request.TransactionID, make(chan *dhcpv4.DHCPv4, 16))
	_, _ = f.conn.WriteToUDP(request.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ServerPort}) // as good as lost
	return answers.(chan *dhcpv4.DHCPv4)
}

// discover asks again and again, as firmware does, until it gets an offer with or without an address.
func (f *firmware) discover(request *dhcpv4.DHCPv4, lease bool) (*dhcpv4.DHCPv4, error) {
	answers := f.send(request)
	for again, end := time.Tick(500*time.Millisecond), time.After(time.Minute); ; {
		select {
		case offer := <-answers:
			if offer.YourIPAddr.IsUnspecified() != lease {
				return offer, nil
			}
		case <-again:
			f.send(request)
		case <-end:
			return nil, fmt.Errorf("%s got no offer", request.ClientHWAddr)
		}
	}
}

// askBootServer is UEFI's second question, on port 4011.
func askBootServer(request *dhcpv4.DHCPv4) (*dhcpv4.DHCPv4, error) {
	request.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeRequest))
	conn, err := net.Dial("udp4", netip.AddrPortFrom(httpAt.Addr(), proxyPort).String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	packet, n := make([]byte, 1500), 0
	for range 60 {
		_, err = conn.Write(request.ToBytes())
		if err = errors.Join(err, conn.SetDeadline(time.Now().Add(time.Second))); err != nil {
			break
		}
		if n, err = conn.Read(packet); err == nil {
			return dhcpv4.FromBytes(packet[:n])
		}
	}
	return nil, err
}

func macOf(i int) net.HardwareAddr { return net.HardwareAddr{0x52, 0x54, 0, 0, byte(i >> 8), byte(i)} }

func discovery(mac net.HardwareAddr, class string, arch iana.Arch, more ...dhcpv4.Option) *dhcpv4.DHCPv4 {
	request, err := dhcpv4.NewDiscovery(mac, dhcpv4.WithBroadcast(true), dhcpv4.WithOption(dhcpv4.OptClientArch(arch)),
		dhcpv4.WithOption(dhcpv4.OptClassIdentifier(fmt.Sprintf("%s:Arch:%05d:UNDI:002001", class, int(arch)))))
	if err != nil {
		panic(err)
	}
	for _, option := range more {
		request.UpdateOption(option)
	}
	return request
}

var asIPXE = dhcpv4.OptUserClass("iPXE")
