package clone

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func addresses(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func nic(last byte, texts ...string) Link {
	return Link{MAC: [6]byte{0x52, 0x54, 0, 0, 0, last}, Addresses: addresses(texts...)}
}

func TestChoose(t *testing.T) {
	single := &plan.Pool{Name: "p", Ranges: []netip.Prefix{netip.MustParsePrefix("192.0.2.128/25")}}
	dual := &plan.Pool{Name: "p", Ranges: append([]netip.Prefix{netip.MustParsePrefix("2001:db8::/64")}, single.Ranges...)}
	was := plan.Clone{Name: "p-525400000001", Addresses: addresses("192.0.2.131")}
	for name, row := range map[string]struct {
		pool  *plan.Pool
		links []Link
		last  plan.Clone
		want  string
	}{
		"one NIC":                        {single, []Link{nic(1, "192.0.2.131")}, plan.Clone{}, "p-525400000001 [192.0.2.131] true"},
		"the NIC in the ranges names it": {single, []Link{nic(1, "198.51.100.5"), nic(2, "192.0.2.132")}, plan.Clone{}, "p-525400000002 [192.0.2.132] true"},
		"of two, it keeps what it had":   {single, []Link{nic(2, "192.0.2.132"), nic(1, "192.0.2.131")}, was, "p-525400000001 [192.0.2.131] true"},
		"a new lease":                    {single, []Link{nic(1, "192.0.2.140")}, was, "p-525400000001 [192.0.2.140] true"},
		"no lease yet":                   {single, []Link{nic(2, "198.51.100.5"), nic(1)}, was, "p-525400000001 [192.0.2.131] false"},
		"a copy of a booted disk":        {single, []Link{nic(2)}, was, "p-525400000002 [0.0.0.0] false"},
		"moved out of the ranges":        {single, []Link{nic(1, "192.0.2.9")}, was, "p-525400000001 [192.0.2.9] false"},
		"on a tunnel":                    {single, []Link{{Addresses: addresses("192.0.2.131")}, nic(3, "198.51.100.5")}, plan.Clone{}, "p-525400000003 [192.0.2.131] true"},
		"both families, in order":        {dual, []Link{nic(1, "192.0.2.131"), nic(2, "2001:db8::5")}, plan.Clone{}, "p-525400000002 [2001:db8::5 192.0.2.131] true"},
		"one family of two":              {dual, []Link{nic(1, "192.0.2.131")}, plan.Clone{}, "p-525400000001 [:: 192.0.2.131] false"},
		"no link":                        {single, nil, plan.Clone{}, "p-000000000000 [0.0.0.0] false"},
	} {
		found := Choose(row.pool, row.links, row.last)
		if got := fmt.Sprintf("%s %v %t", found.Name, found.Addresses, found.Placed); got != row.want {
			t.Errorf("%s: got %s, want %s", name, got, row.want)
		}
	}
}

func TestOnlyLastingAddressesAndRealHardwareCount(t *testing.T) {
	attrs := func(index, master, parent int, mac byte) netlink.LinkAttrs {
		return netlink.LinkAttrs{Index: index, MasterIndex: master, ParentIndex: parent, NetNsID: -1, HardwareAddr: net.HardwareAddr{0x52, 0x54, 0, 0, 0, mac}}
	}
	// A bond gives its members its own MAC address.
	member := func(index int, permanent byte) netlink.Link {
		device := &netlink.Device{LinkAttrs: attrs(index, 4, 0, 0xee)}
		device.PermHWAddr = net.HardwareAddr{0x52, 0x54, 0, 0, 0, permanent}
		return device
	}
	address := func(index int, ip string, flags int) netlink.Addr {
		return netlink.Addr{LinkIndex: index, IPNet: &net.IPNet{IP: net.ParseIP(ip)}, Flags: flags}
	}
	described := describe([]netlink.Link{
		&netlink.Vlan{LinkAttrs: attrs(5, 0, 4, 0xee)}, &netlink.Bond{LinkAttrs: attrs(4, 0, 0, 0xee)}, member(2, 9), member(3, 7),
		&netlink.Bridge{LinkAttrs: attrs(6, 0, 0, 0xdd)}, &netlink.Veth{LinkAttrs: attrs(7, 6, 0, 1)}, &netlink.Dummy{LinkAttrs: attrs(8, 0, 0, 2)},
	}, []netlink.Addr{
		address(5, "192.0.2.200", unix.IFA_F_SECONDARY), address(5, "192.0.2.131", 0), address(5, "fe80::1", 0), address(5, "169.254.1.1", 0),
		address(5, "2001:db8::1", unix.IFA_F_TENTATIVE), address(6, "10.244.0.1", 0), address(8, "192.0.2.201", 0),
	}, []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")})
	want := []Link{nic(9), nic(7), nic(7), nic(7, "192.0.2.131", "192.0.2.200"), {}, nic(1)}
	if fmt.Sprint(described) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", described, want)
	}
}
