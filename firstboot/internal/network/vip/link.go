package vip

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Beside returns the link that has the node's declared address of the VIP's family.
func Beside(declared []netip.Addr, address netip.Addr) Link {
	l := &kernelLink{address: address, family: netlink.FAMILY_V6}
	if address.Is4() {
		l.family = netlink.FAMILY_V4
	}
	if i := slices.IndexFunc(declared, func(a netip.Addr) bool { return a.Is4() == address.Is4() }); i >= 0 {
		l.declared = declared[i]
	}
	return l
}

type kernelLink struct {
	address, declared netip.Addr
	family            int
	// link is as the last Check that passed found it.
	link netlink.Link
}

// find returns the machine's entries for an address. Pods that come and go interrupt the listing.
func (l *kernelLink) find(address netip.Addr) ([]netlink.Addr, error) {
	all, err := netlink.AddrList(nil, l.family)
	for try := 0; try < 5 && errors.Is(err, netlink.ErrDumpInterrupted); try++ {
		all, err = netlink.AddrList(nil, l.family)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the machine's addresses: %w", err)
	}
	return slices.DeleteFunc(all, func(a netlink.Addr) bool { return !a.IP.Equal(address.AsSlice()) }), nil
}

func (l *kernelLink) Check() error {
	own, err := l.find(l.declared)
	if err != nil {
		return err
	} else if len(own) == 0 {
		return fmt.Errorf("the machine lacks its declared address %s", l.declared)
	}
	link, err := netlink.LinkByIndex(own[0].LinkIndex)
	if err != nil {
		return fmt.Errorf("looking at the link of %s: %w", l.declared, err)
	}
	if link.Attrs().RawFlags&unix.IFF_RUNNING == 0 {
		return fmt.Errorf("its link %s is down", link.Attrs().Name)
	}
	// An address that stands alone, as from DHCPv6, says nothing of its network.
	bits, size := own[0].Mask.Size()
	if network := netip.PrefixFrom(l.declared, bits).Masked(); bits < size && !network.Contains(l.address) {
		return fmt.Errorf("the VIP is outside its network %s", network)
	}
	l.link = link
	return nil
}

// Hold keeps the address from being chosen as a source: it has no network of its own, which is what
// IPv4 goes by, and is deprecated from the start, which is what IPv6 goes by.
func (l *kernelLink) Hold(life time.Duration) error {
	if err := l.checkFree(); err != nil {
		return err
	}
	size := l.address.BitLen()
	entry := &netlink.Addr{IPNet: &net.IPNet{IP: l.address.AsSlice(), Mask: net.CIDRMask(size, size)}, ValidLft: int(life / time.Second)}
	if l.address.Is6() {
		entry.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
	}
	if err := netlink.AddrReplace(l.link, entry); err != nil {
		return fmt.Errorf("adding the address to %s: %w", l.link.Attrs().Name, err)
	}
	return nil
}

// probeFor is added to every failover. A machine on the link answers within a fraction of it.
const probeFor = 150 * time.Millisecond

// checkFree calls the address before this machine takes it. An answer to ARP would not do as proof, since
// some routers give one for every address.
func (l *kernelLink) checkFree() error {
	if held, err := l.find(l.address); err != nil || len(held) > 0 {
		return err
	}
	conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(l.address, plan.APIServerPort).String(), probeFor)
	who := "another machine"
	if err == nil {
		_ = conn.Close() // nothing was sent
		who = "another cluster's API server"
	} else if !errors.Is(err, unix.ECONNREFUSED) {
		return nil
	}
	neighbours, _ := netlink.NeighList(l.link.Attrs().Index, l.family) // without them a refusal proves nothing
	if i := slices.IndexFunc(neighbours, func(n netlink.Neigh) bool { return n.IP.Equal(l.address.AsSlice()) && len(n.HardwareAddr) > 0 }); i >= 0 {
		who += ", at the MAC address " + neighbours[i].HardwareAddr.String() + ","
	} else if err != nil {
		return nil // a firewall on the way refuses for any address
	}
	return fmt.Errorf("%s has it already; give api.vip a free address", who)
}

// Drop leaves alone an entry that Hold cannot have made.
func (l *kernelLink) Drop() error {
	entries, err := l.find(l.address)
	for _, entry := range entries {
		if bits, size := entry.Mask.Size(); bits < size || entry.Flags&unix.IFA_F_PERMANENT != 0 {
			continue
		}
		failure := netlink.AddrDel(nil, &netlink.Addr{IPNet: entry.IPNet, LinkIndex: entry.LinkIndex})
		if failure != nil && !errors.Is(failure, unix.EADDRNOTAVAIL) {
			err = fmt.Errorf("removing the address: %w", failure)
		}
	}
	return err
}
