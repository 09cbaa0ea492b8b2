package vip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Announce has the neighbours replace the MAC address that they remember for the address.
func (l *kernelLink) Announce() error {
	link := l.link.Attrs()
	if len(link.HardwareAddr) != 6 {
		return nil // not Ethernet
	}
	send := sendAdvertisement
	if l.address.Is4() {
		send = sendARP
	}
	if err := send(link.Index, link.HardwareAddr, l.address); err != nil {
		return fmt.Errorf("announcing the address on %s: %w", link.Name, err)
	}
	return nil
}

// gratuitousARP is a request (RFC 5227) and a reply, since some devices heed only one of them.
func gratuitousARP(mac net.HardwareAddr, address netip.Addr) [][]byte {
	const request, reply = 1, 2
	ip := address.AsSlice()
	ethernetAndIPv4 := []byte{0, 1, 8, 0, 6, 4}
	return [][]byte{
		slices.Concat(ethernetAndIPv4, []byte{0, request}, mac, ip, make([]byte, 6), ip),
		slices.Concat(ethernetAndIPv4, []byte{0, reply}, mac, ip, mac, ip),
	}
}

func sendARP(link int, mac net.HardwareAddr, address netip.Addr) error {
	// With protocol zero, the socket receives nothing.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	everyone := &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
		Ifindex:  link, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
	for _, packet := range gratuitousARP(mac, address) {
		if err := unix.Sendto(fd, packet, 0, everyone); err != nil {
			return err
		}
	}
	return nil
}

// advertisement is an unsolicited neighbour advertisement (RFC 4861). The kernel adds the checksum.
func advertisement(mac net.HardwareAddr, address netip.Addr) []byte {
	const kind, override, targetMAC = 136, 0x20, 2
	return slices.Concat([]byte{kind, 0, 0, 0, override, 0, 0, 0}, address.AsSlice(), []byte{targetMAC, 1}, mac)
}

func sendAdvertisement(link int, mac net.HardwareAddr, address netip.Addr) error {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_ICMPV6)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255), // receivers drop any other
		unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_LOOP, 0),
	); err != nil {
		return err
	}
	return unix.Sendto(fd, advertisement(mac, address), 0, &unix.SockaddrInet6{Addr: netip.IPv6LinkLocalAllNodes().As16(), ZoneId: uint32(link)})
}
