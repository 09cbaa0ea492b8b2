package podnet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const vxlanID = 82

// tunnelMAC is derived from a node's address, so that nodes need not publish it.
func tunnelMAC(address netip.Addr) net.HardwareAddr {
	sum := sha256.Sum256(address.AsSlice())
	return append(net.HardwareAddr{0x02}, sum[:5]...)
}

// guardTunnel lets only the far ends of the paths reach the port. Pods must not send to theirs either,
// since masquerading would make them pass for this node.
func (n *Network) guardTunnel(self Site) error {
	var ends []netip.Addr
	for _, p := range n.tunnelled {
		ends = append(ends, p.via)
	}
	slices.SortFunc(ends, netip.Addr.Compare)
	ends = slices.Compact(ends)
	var in, out []host.Rule
	if own := self.Addresses[0]; len(ends) > 0 {
		anywhere := netip.PrefixFrom(own, 0).Masked()
		in = []host.Rule{
			{From: anywhere, UDPPort: plan.VXLANPort, NotFromAny: ends},
			{From: anywhere, UDPPort: plan.VXLANPort, NotTo: []netip.Prefix{netip.PrefixFrom(own, own.BitLen())}},
		}
		out = []host.Rule{{From: anywhere, UDPPort: plan.VXLANPort, ToAny: ends}}
	}
	n.tunnelIn.Name, n.tunnelIn.Action = "rekindle-vxlan-in", host.DropIncoming
	n.tunnelOut.Name, n.tunnelOut.Action = "rekindle-vxlan-out", host.DropForwarded
	if err := errors.Join(n.tunnelIn.Load(in), n.tunnelOut.Load(out)); err != nil {
		return fmt.Errorf("keeping strangers from the VXLAN port: %w", err)
	}
	return nil
}

// syncTunnel returns the index of the VXLAN link, which exists only while a path needs it. It is bound
// to no other link, so that its packets follow the host's routes, which may lead out through another NIC.
func syncTunnel(mtu int, self Site, paths []path) (int, error) {
	want := &netlink.Vxlan{
		LinkAttrs: netlink.LinkAttrs{Name: vxlanName, MTU: mtu, HardwareAddr: tunnelMAC(self.Addresses[0]), TxQLen: -1},
		VxlanId:   vxlanID, SrcAddr: self.Addresses[0].AsSlice(), Port: plan.VXLANPort,
	}
	link, err := netlink.LinkByName(vxlanName)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !missing {
		return 0, err
	}
	if have, ok := link.(*netlink.Vxlan); ok && (len(paths) == 0 || have.MTU != mtu || !slices.Equal(have.HardwareAddr, want.HardwareAddr)) {
		if err := netlink.LinkDel(have); err != nil {
			return 0, err
		}
		link = nil
	}
	if len(paths) == 0 {
		return 0, nil
	}
	if link == nil {
		if err := netlink.LinkAdd(want); err != nil {
			return 0, err
		}
		link = want
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return 0, err
	}
	if err := syncAddresses(link, self.Ranges); err != nil {
		return 0, err
	}
	return link.Attrs().Index, syncNeighbours(link.Attrs().Index, paths)
}

// syncAddresses gives the link the first address of each own range, which no pod gets, so that
// answers to the host come back through the tunnel.
func syncAddresses(link netlink.Link, ranges []netip.Prefix) error {
	have, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	missing := slices.Clone(ranges)
	for _, addr := range have {
		ip := toPrefix(addr.IPNet).Addr()
		if i := slices.IndexFunc(missing, func(p netip.Prefix) bool { return p.Addr() == ip }); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else if ip.IsGlobalUnicast() {
			if err := netlink.AddrDel(link, &addr); err != nil {
				return err
			}
		}
	}
	for _, own := range missing {
		addr := &netlink.Addr{IPNet: toIPNet(netip.PrefixFrom(own.Addr(), own.Addr().BitLen())), Flags: unix.IFA_F_NODAD}
		if err := netlink.AddrReplace(link, addr); err != nil {
			return err
		}
	}
	return nil
}

// syncNeighbours maps each gateway to its node's tunnel MAC, and that MAC to the node's address.
func syncNeighbours(index int, paths []path) error {
	type key struct {
		family  int
		ip, mac string
	}
	keyOf := func(n netlink.Neigh) key { return key{n.Family, n.IP.String(), n.HardwareAddr.String()} }
	want := map[key]netlink.Neigh{}
	for _, p := range paths {
		family := unix.AF_INET
		if p.to.Addr().Is6() {
			family = unix.AF_INET6
		}
		for _, n := range []netlink.Neigh{
			{Family: family, IP: p.to.Addr().AsSlice(), Type: unix.RTN_UNICAST},
			{Family: unix.AF_BRIDGE, IP: p.via.AsSlice(), Flags: netlink.NTF_SELF},
		} {
			n.LinkIndex, n.State, n.HardwareAddr = index, netlink.NUD_PERMANENT, tunnelMAC(p.via)
			want[keyOf(n)] = n
		}
	}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6, unix.AF_BRIDGE} {
		have, err := netlink.NeighList(index, family)
		if err != nil {
			return err
		}
		for _, n := range have {
			if _, wanted := want[keyOf(n)]; wanted {
				delete(want, keyOf(n))
			} else if n.State&netlink.NUD_PERMANENT != 0 {
				if err := netlink.NeighDel(&n); err != nil {
					return err
				}
			}
		}
	}
	for _, n := range want {
		if err := netlink.NeighSet(&n); err != nil {
			return err
		}
	}
	return nil
}
