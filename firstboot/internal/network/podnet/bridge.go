package podnet

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// mendBridge rids the bridge, if there is one yet, of what other settings have left. The bridge
// plugin keeps an old MTU and an old IPv6 address, whose range may now be another node's.
func mendBridge(ranges []netip.Prefix, mtu int) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil
	} else if err != nil {
		return err
	}
	addrs, err := netlink.AddrList(bridge, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	for _, addr := range addrs {
		if have := toPrefix(addr.IPNet); have.Addr().IsGlobalUnicast() && !slices.Contains(ranges, have.Masked()) {
			if err := netlink.AddrDel(bridge, &addr); err != nil {
				return err
			}
		}
	}
	if bridge.Attrs().MTU == mtu {
		return nil
	}
	return netlink.LinkSetMTU(bridge, mtu)
}
