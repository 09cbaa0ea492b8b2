package uplink

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// learnt are the states of a neighbour whose hardware address came off the wire. The kernel drops
// such entries when a link loses its carrier.
const learnt = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY | netlink.NUD_PROBE

// Carrier looks at no more than that.
func Carrier(link netlink.Link) Sight {
	return Sight{Link: link.Attrs().Name, Carrier: link.Attrs().RawFlags&unix.IFF_RUNNING != 0}
}

// Look also reads the kernel's neighbours, and has it ask for the gateways and for those of the peers
// that are on the link. ARP and neighbour discovery need no open port at either end.
func Look(link netlink.Link, peers []netip.Addr) (Sight, error) {
	s := Carrier(link)
	if !s.Carrier {
		return s, nil
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return s, fmt.Errorf("listing the machine's routes: %w", err)
	}
	hops := nextHops(routes, peers)
	links := []int{link.Attrs().Index}
	// A loopback, dummy or tunnel link has no neighbours, so the links that carry its packets stand in.
	if link.Attrs().RawFlags&(unix.IFF_NOARP|unix.IFF_LOOPBACK) != 0 {
		links = slices.Sorted(maps.Keys(hops))
	}
	for _, index := range links {
		if err := s.ask(index, hops[index]); err != nil {
			return s, err
		}
	}
	return s, nil
}

// nextHops returns, by link, the gateways and the peers that need none.
func nextHops(routes []netlink.Route, peers []netip.Addr) map[int][]netip.Addr {
	hops := map[int][]netip.Addr{}
	add := func(link int, ip net.IP) {
		if addr, ok := netip.AddrFromSlice(ip); ok && !slices.Contains(hops[link], addr.Unmap()) {
			hops[link] = append(hops[link], addr.Unmap())
		}
	}
	for _, route := range routes {
		add(route.LinkIndex, route.Gw)
		for _, hop := range route.MultiPath {
			add(hop.LinkIndex, hop.Gw)
		}
		for _, peer := range peers {
			if route.Gw == nil && route.LinkIndex != 0 && route.Dst != nil && route.Dst.Contains(peer.AsSlice()) {
				add(route.LinkIndex, peer.AsSlice())
			}
		}
	}
	return hops
}

func (s *Sight) ask(link int, hops []netip.Addr) error {
	neighbours, err := netlink.NeighList(link, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing the machine's neighbours: %w", err)
	}
	if slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool { return n.State&learnt != 0 }) {
		s.Heard = true
		return nil
	}
	for _, hop := range hops {
		// A fixed entry is never asked for, and asking would make it an ordinary one.
		if slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool {
			return n.IP.Equal(hop.AsSlice()) && n.State&(netlink.NUD_PERMANENT|netlink.NUD_NOARP) != 0
		}) {
			continue
		}
		if netlink.NeighSet(&netlink.Neigh{LinkIndex: link, IP: hop.AsSlice(), Flags: netlink.NTF_USE}) == nil {
			s.Asked = append(s.Asked, hop)
		}
	}
	return nil
}
