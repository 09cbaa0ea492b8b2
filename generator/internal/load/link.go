package load

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

func family(ip netip.Addr) string {
	if ip.Is4() {
		return "IPv4"
	}
	return "IPv6"
}

// oneOrDual checks that a list holds one address, or one of each family.
func (l *loader) oneOrDual(ips []netip.Addr, name string, pos spec.Pos) bool {
	if len(ips) == 1 || len(ips) == 2 && ips[0].Is4() != ips[1].Is4() {
		return true
	}
	l.Error(pos, fmt.Sprintf("%s has %d entries, and takes one for each IP family", name, len(ips)), "give one, or an IPv4 and an IPv6 one")
	return false
}

// addresses returns nothing if any of them is wrong.
func (l *loader) addresses(v *spec.Value) []spec.Address {
	if v == nil || v.Refused {
		return nil
	}
	var addresses []spec.Address
	for _, item := range items(v) {
		if a, ok := l.address(item); ok {
			addresses = append(addresses, a)
		}
	}
	if len(addresses) != len(v.Items) || !l.oneOrDual((&spec.Node{Addresses: addresses}).IPs(), "address", v.Pos) {
		return nil
	}
	if addresses[0].Static() != addresses[len(addresses)-1].Static() {
		l.Error(v.Pos, "only one of the addresses has a prefix length", "give both one for a static link, or neither to leave the network alone")
		return nil
	}
	return addresses
}

func (l *loader) address(v *spec.Value) (spec.Address, bool) {
	prefix, err := netip.ParsePrefix(v.Text)
	a := spec.Address{IP: prefix.Addr(), Bits: prefix.Bits(), Pos: v.Pos}
	if !strings.Contains(v.Text, "/") {
		a.IP, err = netip.ParseAddr(v.Text)
		a.Bits = 0
	}
	switch {
	case err != nil, prefix.Bits() == 0, a.IP.Zone() != "", a.IP.Is4In6():
		l.Error(v.Pos, quote(v.Text)+" is not an address", "write it as 192.0.2.11/24 for a static address, or 192.0.2.11 for one that DHCP gives, with no leading zeros")
	case !a.IP.IsGlobalUnicast():
		l.Error(v.Pos, a.IP.String()+" is not an address at which other machines can reach a node", "use the node's address on the network that the nodes share")
	case a.Static() && a.IP.Is4() && a.Bits < 31 && (a.IP == prefix.Masked().Addr() || !prefix.Contains(a.IP.Next())):
		l.Error(v.Pos, fmt.Sprintf("%s is the network or broadcast address of %s", a.IP, prefix.Masked()), "use the node's own address")
	default:
		return a, true
	}
	return spec.Address{}, false
}

func (l *loader) addressList(v *spec.Value, what string) []placed {
	var list []placed
	for _, item := range items(v) {
		ip, err := netip.ParseAddr(item.Text)
		if err != nil || ip.Zone() != "" || ip.Is4In6() || ip.IsUnspecified() || ip.IsMulticast() {
			l.Error(item.Pos, what+" "+quote(item.Text)+" is not an address", "write one address in each entry, such as 192.0.2.1, without a prefix length")
			continue
		}
		list = append(list, placed{ip, item.Pos})
	}
	return list
}

func ipsOf(list []placed) []netip.Addr {
	var ips []netip.Addr
	for _, p := range list {
		ips = append(ips, p.ip)
	}
	return ips
}

func (l *loader) gateways(v *spec.Value) []placed {
	list := l.addressList(v, "the gateway")
	if len(list) == 0 || !l.oneOrDual(ipsOf(list), "gateway", v.Pos) {
		return nil
	}
	return list
}

func (l *loader) mac(v *spec.Value) net.HardwareAddr {
	if !given(v) {
		return nil
	}
	mac, err := net.ParseMAC(v.Text)
	if err != nil {
		mac, err = hex.DecodeString(v.Text) // as BMCs and Hyper-V print it
	}
	switch {
	case err != nil || len(mac) != 6:
		l.Error(v.Pos, quote(v.Text)+" is not a MAC address", "write six pairs of hex digits, as in 52:54:00:00:00:11")
	case mac[0]&1 == 1 || slices.Max(mac) == 0:
		l.Error(v.Pos, mac.String()+" is a multicast or empty MAC address, which no link has", "copy the address from `ip link` on the machine")
	default:
		return mac
	}
	return nil
}

var linkNameForm = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}$`)

func (l *loader) linkName(v *spec.Value) string {
	name := textOr(v, "")
	if given(v) && !linkNameForm.MatchString(name) {
		l.Error(v.Pos, quote(name)+" is not the name of a link", "write it as `ip link` shows it, such as eno1")
		return ""
	}
	return name
}

// checkLink settles a node's gateways and DNS servers, which depend on its addresses.
func (l *loader) checkLink(e *entry) {
	if len(e.Addresses) == 0 {
		return
	}
	for _, a := range e.Addresses {
		if e.OwnsLink() && e.MTU != 0 && e.MTU < 1280 && a.IP.Is6() {
			l.Error(e.At("mtu"), fmt.Sprintf("IPv6 does not work with an MTU of %d", e.MTU), "use 1280 or more")
		}
	}
	if !e.Static() {
		unused, why := []string{"gateway", "dns", "mtu"}, "its network is left alone"
		if e.OwnsLink() {
			unused, why = unused[:2], "comes from DHCP"
		}
		for _, key := range unused {
			if v := e.value.Get(key); given(v) && (v.Kind != spec.List || len(v.Items) > 0) {
				l.Warn(v.Pos, key+" has no effect, since the node's address has no prefix length and "+why, "remove it, or give the address a prefix length")
			}
		}
		return
	}
	e.DNS = ipsOf(e.dns)
	if _, ok := e.Keys["gateway"]; !ok {
		l.Warn(e.Addresses[0].Pos, "the static address has no gateway, so the node reaches only its own network", "add gateway, or write gateway: [] if that is meant")
	}
	if _, ok := e.Keys["dns"]; !ok && len(e.gateways) > 0 {
		l.Warn(e.gateways[0].pos, "a static address comes with this gateway and no DNS server, so the node cannot look up where its programs and images come from",
			"add dns, or write dns: [] if a proxy or mirrors at plain addresses serve them")
	}
	for _, g := range e.gateways {
		i := slices.IndexFunc(e.Addresses, func(a spec.Address) bool { return a.IP.Is4() == g.ip.Is4() })
		if i < 0 {
			l.Error(g.pos, fmt.Sprintf("the gateway %s is for %s, and a node that uses it has no such address", g.ip, family(g.ip)), "remove it, or give the nodes an address of that family")
			continue
		}
		switch a := e.Addresses[i]; {
		case a.IP == g.ip:
			l.Error(a.Pos, fmt.Sprintf("%s is also the node's gateway (line %d)", a.IP, g.pos.Line), "change one of them")
		case !a.Prefix().Contains(g.ip) && !a.Prefix().IsSingleIP() && (g.ip.Is4() || !g.ip.IsLinkLocalUnicast()):
			l.Error(a.Pos, fmt.Sprintf("the gateway %s (line %d) is outside the node's network %s", g.ip, g.pos.Line, a.Prefix().Masked()), "give the node a gateway on its own network, or correct the prefix length")
		default:
			e.Gateways = append(e.Gateways, g.ip)
		}
	}
}

// checkDistinct reports names, addresses and MACs that two nodes share.
func (l *loader) checkDistinct(nodes []*spec.Node) {
	seen := map[string]spec.Pos{}
	claim := func(what string, pos spec.Pos) {
		first, ok := seen[what]
		switch {
		case !ok:
			seen[what] = pos
		case first == pos:
			l.Error(pos, what+" reaches several nodes, through defaults or an alias", "give each node its own")
		default:
			l.Error(pos, fmt.Sprintf("%s is already used on line %d", what, first.Line), "give each node its own")
		}
	}
	for _, n := range nodes {
		if n.Name != "" {
			claim("the name "+n.Name, n.At("name"))
		}
		for _, mac := range n.MACs() {
			if mac == n.MAC.String() {
				claim("the MAC address "+mac, n.At("mac"))
			} else {
				claim("the MAC address "+mac, n.Bond.Pos)
			}
		}
		for _, a := range n.Addresses {
			claim("the address "+a.IP.String(), a.Pos)
		}
		macs := n.MACs()
		for _, link := range n.Links {
			for _, a := range link.Addresses {
				claim("the address "+a.Addr().String(), link.Pos)
			}
			for _, mac := range macsOf(link.Network) {
				if !slices.Contains(macs, mac) {
					macs = append(macs, mac)
					claim("the MAC address "+mac, link.Pos)
				}
			}
		}
		if n.BMC != nil {
			claim("the BMC "+n.BMC.Address.String(), n.BMC.Pos)
		}
	}
}

// checkMTUs warns of links that differ. A static link with no MTU is taken to have Ethernet's; the
// MTU of any other is not known here.
func (l *loader) checkMTUs(nodes []*spec.Node) {
	var first *spec.Node
	mtu := func(n *spec.Node) int { return cmp.Or(n.MTU, ethernetMTU) }
	for _, n := range nodes {
		switch {
		case !n.Static() && (!n.OwnsLink() || n.MTU == 0):
		case first == nil:
			first = n
		case mtu(n) != mtu(first):
			l.Warn(n.At("mtu"), fmt.Sprintf("the MTU is %d here and %d on line %d, so large packets between these nodes may be lost", mtu(n), mtu(first), first.At("mtu").Line), "set one mtu in defaults")
			return
		}
	}
}
