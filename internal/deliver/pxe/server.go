package pxe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/pin/tftp/v3"
	"golang.org/x/sync/errgroup"
)

const (
	tftpPort  = 69
	proxyPort = 4011
	// receiveBuffer holds the requests of a whole room that gets its power back at once.
	receiveBuffer = 4 << 20
	// blockSize keeps a TFTP block in one frame, whatever jumbo frames this host has.
	blockSize = 1468
)

// Site is what the server needs to know.
type Site interface {
	// Declared reports whether a machine is the cluster's. Others get no answer.
	Declared(mac net.HardwareAddr) bool
	Loader(Loader) ([]byte, error)
	// Requested is told which address a machine that netboots takes from the network's DHCP server.
	Requested(mac net.HardwareAddr, address netip.Addr)
	// Note logs a line about a machine.
	Note(mac net.HardwareAddr, text string)
}

// Server answers on one interface.
type Server struct {
	site Site
	http netip.AddrPort

	dhcp, proxy, tftp *net.UDPConn
}

// AddressOf returns the IPv4 address to serve from on an interface: the wanted one, if that is set.
func AddressOf(name string, wanted netip.Addr) (netip.Addr, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		links, _ := net.Interfaces() // only for the hint
		var names []string
		for _, link := range links {
			names = append(names, link.Name)
		}
		return netip.Addr{}, fmt.Errorf("this host has no interface %q; it has %s", name, strings.Join(names, ", "))
	}
	addresses, err := link.Addrs()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("reading the addresses of %s: %w", name, err)
	}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() && (!wanted.IsValid() || wanted == prefix.Addr()) {
			return prefix.Addr(), nil
		}
	}
	if wanted.IsValid() {
		return netip.Addr{}, fmt.Errorf("%s is not an IPv4 address of %s; listen on one that is, or on all", wanted, name)
	}
	return netip.Addr{}, fmt.Errorf("%s has no IPv4 address, which PXE needs", name)
}

// Listen opens the ports on an interface. Machines are sent to the HTTP server at one of its addresses.
func Listen(link string, http netip.AddrPort, site Site) (*Server, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("proxy DHCP and TFTP are served only on Linux; leave out --pxe, and use the lines for dnsmasq that are then printed")
	}
	s := &Server{site: site, http: http}
	var err error
	// Bound to the broadcast address, this takes no renewal from a DHCP server on the same host.
	if s.dhcp, err = server4.NewIPv4UDPConn(link, &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ServerPort}); err == nil {
		s.proxy, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(http.Addr(), proxyPort)))
	}
	if err == nil {
		s.tftp, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(http.Addr(), tftpPort)))
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("serving PXE on %s: %w; it needs root, and the UDP ports 67, 69 and 4011, of which a dnsmasq with bind-interfaces shares the first", link, err)
	}
	for _, conn := range []*net.UDPConn{s.dhcp, s.proxy, s.tftp} {
		_ = conn.SetReadBuffer(receiveBuffer) // clients ask again for what is dropped
	}
	return s, nil
}

func (s *Server) close() {
	for _, conn := range []*net.UDPConn{s.dhcp, s.proxy, s.tftp} {
		if conn != nil {
			conn.Close()
		}
	}
}

// Serve answers until ctx is done.
func (s *Server) Serve(ctx context.Context) error {
	files := tftp.NewServer(s.send, nil)
	files.SetBlockSize(blockSize)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.answer(s.dhcp, dhcpv4.MessageTypeDiscover) })
	group.Go(func() error { return s.answer(s.proxy, dhcpv4.MessageTypeRequest) })
	group.Go(func() error { return files.Serve(s.tftp) })
	<-ctx.Done()
	// Shutdown goes on to wait for transfers, which a machine that has gone would hold up.
	go files.Shutdown()
	s.close()
	return group.Wait()
}

func (s *Server) answer(conn *net.UDPConn, kind dhcpv4.MessageType) error {
	for packet := make([]byte, 4096); ; {
		n, from, err := conn.ReadFromUDP(packet)
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading DHCP: %w", err)
		}
		request, err := dhcpv4.FromBytes(packet[:n])
		if err != nil {
			continue
		}
		// Only a broadcast counts, which nothing beyond the link can send.
		if _, netboots := clientOf(request, dhcpv4.MessageTypeRequest); netboots && conn == s.dhcp {
			if address, named := netip.AddrFromSlice(request.RequestedIPAddress()); named {
				s.site.Requested(request.ClientHWAddr, address.Unmap())
			}
		}
		c, ok := clientOf(request, kind)
		if !ok {
			continue
		}
		if kind == dhcpv4.MessageTypeDiscover {
			from = &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort}
		}
		if err := s.offer(conn, from, request, c); err != nil {
			s.site.Note(request.ClientHWAddr, "cannot netboot: "+err.Error())
		}
	}
}

func (s *Server) offer(conn *net.UDPConn, to *net.UDPAddr, request *dhcpv4.DHCPv4, c client) error {
	mac := request.ClientHWAddr
	// An answer could take it away from another PXE server. With none, it goes on to its disk.
	if !s.site.Declared(mac) {
		s.site.Note(mac, "no node has this MAC address, so it gets no answer")
		return nil
	}
	if loader, known := loaderFor[c.arch]; !c.ipxe {
		if !known {
			return fmt.Errorf("its firmware is of type %d, and only BIOS and 64-bit UEFI are served", c.arch)
		}
		if _, err := s.site.Loader(loader); err != nil {
			return err
		}
		s.site.Note(mac, "its firmware asks to netboot, and is offered "+string(loader))
	}
	answer, err := reply(request, c, s.http)
	if err == nil {
		_, err = conn.WriteToUDP(answer.ToBytes(), to)
	}
	return err
}

func (s *Server) send(name string, to io.ReaderFrom) error {
	loader := Loader(strings.TrimPrefix(name, "/"))
	if !slices.Contains(Loaders, loader) {
		return errors.New("only iPXE is served here")
	}
	program, err := s.site.Loader(loader)
	if err != nil {
		return errors.New("this build of iPXE is not here")
	}
	_, err = to.ReadFrom(bytes.NewReader(program))
	return err
}
