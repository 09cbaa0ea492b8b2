package podnet

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// protocol marks Rekindle's routes. No others are ever touched.
const protocol netlink.RouteProtocol = 82

// path is how one pod range of another node is reached.
type path struct {
	to netip.Prefix
	// via is that node's address: the gateway, or the far end of the tunnel.
	via    netip.Addr
	tunnel bool
}

// pathsTo decides the paths. onLink are the networks that the node reaches without a gateway.
// Both ends of a path decide alike, since a node has the VXLAN link only while it needs it.
func pathsTo(others []Site, self Site, onLink []netip.Prefix) []path {
	var paths []path
	for _, site := range others {
		if site.Name == self.Name {
			continue
		}
		for _, to := range site.Ranges {
			if slices.ContainsFunc(self.Ranges, to.Overlaps) {
				continue // a site that is out of date must not take the bridge's route
			}
			direct, has := addressOf(site, to.Addr())
			if has && !self.Filtered && !site.Filtered && slices.ContainsFunc(onLink, func(p netip.Prefix) bool { return p.Contains(direct) }) {
				paths = append(paths, path{to: to, via: direct})
			} else if remote, has := addressOf(site, self.Addresses[0]); has {
				paths = append(paths, path{to: to, via: remote, tunnel: true})
			}
		}
	}
	// Should two sites have one range, the same one has it in every pass.
	slices.SortFunc(paths, func(a, b path) int { return cmp.Or(a.to.Compare(b.to), a.via.Compare(b.via)) })
	return slices.CompactFunc(paths, func(a, b path) bool { return a.to == b.to })
}

// Reading all routes takes a time that grows with their number, so a node with many does it less often.
const (
	trustPerSite  = 4 * time.Millisecond
	trustAtLength = 20 * time.Second
)

// routed is all that the routes follow from.
type routed struct {
	digest    string
	link, mtu int
	self      Site
}

func (n *Network) keepRoutes(link netlink.Link, mtu int, self Site, all nodeapi.Sites) error {
	wanted := routed{all.Digest, link.Attrs().Index, mtu, self}
	if reflect.DeepEqual(wanted, n.routed) && time.Since(n.routedAt) < min(trustAtLength, time.Duration(len(all.Set))*trustPerSite) {
		return n.guardTunnel(self)
	}
	n.routed = routed{}
	err := n.syncRoutes(link, mtu, self, all.Set)
	if err == nil {
		n.routed, n.routedAt = wanted, time.Now()
	}
	return err
}

func (n *Network) syncRoutes(link netlink.Link, mtu int, self Site, others []Site) error {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing the routes: %w", err)
	}
	var onLink []netip.Prefix
	stale := map[netip.Prefix]netlink.Route{}
	for _, route := range routes {
		switch to := toPrefix(route.Dst); {
		case route.Protocol == protocol:
			stale[to] = route
		case route.LinkIndex == link.Attrs().Index && route.Gw == nil && route.Via == nil && to.Bits() > 0:
			onLink = append(onLink, to)
		}
	}
	paths := pathsTo(others, self, onLink)
	n.tunnelled = slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return !p.tunnel })
	if err := n.guardTunnel(self); err != nil {
		return err
	}
	tunnel, err := syncTunnel(mtu, self, n.tunnelled)
	if err != nil {
		return fmt.Errorf("setting up VXLAN: %w", err)
	}
	var failures []error
	for _, p := range paths {
		want := netlink.Route{Dst: toIPNet(p.to), Gw: p.via.AsSlice(), LinkIndex: link.Attrs().Index, Protocol: protocol}
		if p.tunnel {
			want.Gw, want.LinkIndex, want.Flags = p.to.Addr().AsSlice(), tunnel, unix.RTNH_F_ONLINK
		}
		have, exists := stale[p.to]
		delete(stale, p.to)
		if exists && have.Gw.Equal(want.Gw) && have.LinkIndex == want.LinkIndex {
			continue
		}
		if err := netlink.RouteReplace(&want); err != nil {
			failures = append(failures, fmt.Errorf("adding the route to %s through %s: %w", p.to, p.via, err))
		}
	}
	for to, route := range stale {
		if err := netlink.RouteDel(&route); err != nil && !errors.Is(err, unix.ESRCH) {
			failures = append(failures, fmt.Errorf("deleting the route to %s: %w", to, err))
		}
	}
	return errors.Join(failures...)
}

func toPrefix(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	address, _ := netip.AddrFromSlice(network.IP)
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(address.Unmap(), bits)
}

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
