package clone

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// links lists the machine's links in the kernel's order, without the addresses in the pods' ranges.
func links(pods []netip.Prefix) ([]Link, error) {
	all, err := whole(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing the machine's links: %w", err)
	}
	addrs, err := whole(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, fmt.Errorf("listing the machine's addresses: %w", err)
	}
	return describe(all, addrs, pods), nil
}

// whole lists again if the kernel's list changed meanwhile, as it does while pods come and go.
func whole[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

func describe(all []netlink.Link, addrs []netlink.Addr, pods []netip.Prefix) []Link {
	slices.SortFunc(all, func(a, b netlink.Link) int { return cmp.Compare(a.Attrs().Index, b.Attrs().Index) })
	// A secondary address may be a Service's, and a temporary one changes daily. They share a flag.
	const passing = unix.IFA_F_SECONDARY | unix.IFA_F_DEPRECATED
	slices.SortStableFunc(addrs, func(a, b netlink.Addr) int { return cmp.Compare(a.Flags&passing, b.Flags&passing) })
	var described []Link
	for _, link := range all {
		// kube-proxy and load balancers put Services' addresses on these.
		if link.Type() == "dummy" || link.Attrs().EncapType == "loopback" {
			continue
		}
		l := Link{MAC: hardwareOf(link, all)}
		for _, addr := range addrs {
			ip, _ := netip.AddrFromSlice(addr.IP)
			ip = ip.Unmap()
			if addr.LinkIndex == link.Attrs().Index && ip.IsGlobalUnicast() && addr.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) == 0 &&
				!slices.ContainsFunc(pods, func(r netip.Prefix) bool { return r.Contains(ip) }) {
				l.Addresses = append(l.Addresses, ip)
			}
		}
		described = append(described, l)
	}
	return described
}

// hardwareOf looks under bonds, bridges and VLANs. Their own MAC address depends on which member came
// up first, or systemd makes it from the machine ID, so that all clones would have the same.
func hardwareOf(link netlink.Link, all []netlink.Link) (mac [6]byte) {
	attrs := link.Attrs()
	switch link.Type() {
	case "device", "veth", "ipoib":
		address := attrs.PermHWAddr
		if len(address) == 0 {
			address = attrs.HardwareAddr
		}
		copy(mac[:], address[max(len(address)-len(mac), 0):]) // InfiniBand's ends with the port's own part
		return mac
	}
	for _, under := range all {
		// A bridge's veths are its pods'.
		isMember := under.Attrs().MasterIndex == attrs.Index && (under.Type() != "veth" || link.Type() != "bridge")
		isParent := under.Attrs().Index == attrs.ParentIndex && attrs.NetNsID < 0 && under != link
		if isMember || isParent {
			if next := hardwareOf(under, all); next != [6]byte{} && (mac == [6]byte{} || bytes.Compare(next[:], mac[:]) < 0) {
				mac = next
			}
		}
	}
	if mac == [6]byte{} && attrs.NetNsID >= 0 {
		copy(mac[:], attrs.HardwareAddr) // a container's link to its host's
	}
	return mac
}
