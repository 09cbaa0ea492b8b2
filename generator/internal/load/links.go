package load

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// A node's links and their routes are each compared with all its others, so their numbers are bounded.
const (
	maxLinks    = 16
	maxRoutes   = 64
	ethernetMTU = 1500
)

// links leaves out the entries that are wrong.
func (l *loader) links(v *spec.Value) (links []spec.ExtraLink) {
	if len(items(v)) > maxLinks {
		l.Error(v.Pos, fmt.Sprintf("%d links are more than the limit of %d", len(v.Items), maxLinks), "configure the others with files")
		return nil
	}
	for _, item := range items(v) {
		before := len(l.Findings)
		link := spec.ExtraLink{Pos: item.Pos, Link: plan.Link{Network: plan.Network{
			Interface: l.linkName(item.Get("interface")), MAC: l.mac(item.Get("mac")).String(), MTU: intOr(item.Get("mtu"), 0), VLAN: intOr(item.Get("vlan"), 0),
		}}}
		if bond := l.bond(item.Get("bond")); bond != nil {
			link.Bond = bond.Planned()
			link.Bond.Mode = cmp.Or(bond.Mode, schema.DefaultBondMode)
		}
		addresses := l.addresses(item.Get("address"))
		for _, a := range addresses {
			link.Addresses = append(link.Addresses, a.Prefix())
		}
		switch {
		case len(l.Findings) > before || addresses == nil || refused(item.Get("bond").Get("macs")):
		case slices.ContainsFunc(item.Fields, func(f spec.Field) bool { return refused(f.Value) }):
		case !addresses[0].Static():
			l.Error(addresses[0].Pos, "the address of a link needs its prefix length", "write it as 10.10.0.11/24")
		case link.Bond != nil && (len(link.Bond.MACs) == 0 || link.MAC != "" || link.Interface != ""):
			l.Error(item.Get("bond").Pos, "a bond takes its links from bond.macs alone", "list them there, and remove mac and interface")
		default:
			link.Routes = l.routes(item.Get("routes"), link.Addresses)
			links = append(links, link)
		}
	}
	return links
}

func (l *loader) routes(v *spec.Value, addresses []netip.Prefix) (routes []plan.Route) {
	if len(items(v)) > maxRoutes {
		l.Error(v.Pos, fmt.Sprintf("%d routes are more than the limit of %d", len(v.Items), maxRoutes), "use fewer and larger ranges")
		return nil
	}
	for _, item := range items(v) {
		to, via := item.Get("to"), item.Get("via")
		if !given(to) || !given(via) {
			continue
		}
		if slices.Contains([]string{"default", "0.0.0.0/0", "::/0"}, to.Text) {
			l.Error(to.Pos, "the default route belongs to the link that has the node's address", "set the node's gateway, and name here only the ranges behind this link")
			continue
		}
		prefix, ok := l.prefix(to, "10.20.0.0/16")
		router, _ := netip.ParseAddr(via.Text) // the zero address is on no network
		onLink := func(own netip.Prefix) bool {
			return own.Addr().Is4() == router.Is4() && own.Addr() != router && (own.Contains(router) || router.Is6() && router.Zone() == "" && router.IsLinkLocalUnicast())
		}
		switch {
		case !ok:
		case !slices.ContainsFunc(addresses, onLink) || router.Is4() != prefix.Addr().Is4():
			l.Error(via.Pos, fmt.Sprintf("%s is not the address of an %s router on this link's network", quote(via.Text), family(prefix.Addr())), "correct it, or the link's address")
		default:
			routes = append(routes, plan.Route{To: prefix, Via: router})
		}
	}
	return routes
}

func macsOf(n plan.Network) []string {
	if n.Bond != nil {
		return n.Bond.MACs
	}
	return slices.DeleteFunc([]string{n.MAC}, func(mac string) bool { return mac == "" })
}

// checkLinks finds links that cannot be set up beside each other. Those on one link or bond get the first one's
// way to select it, and its MTU unless they have their own.
func (l *loader) checkLinks(e *entry) {
	if len(e.Links) == 0 || len(e.Addresses) == 0 {
		return
	}
	_, hasMAC := e.Keys["mac"]
	if _, hasName := e.Keys["interface"]; e.Bond == nil && !hasMAC && !hasName {
		l.Error(e.At("links"), "the node has more links, and does not say which one has its address", "set its mac, interface or bond")
		return
	}
	platform, _ := profiles.LookupPlatform(string(e.Platform))
	e.Links = slices.Clone(e.Links)
	earlier := []spec.ExtraLink{{Link: plan.Link{Network: *e.Link()}, Pos: e.Pos}}
	for i := range e.Links {
		link := &e.Links[i]
		carrier := slices.IndexFunc(earlier, func(other spec.ExtraLink) bool { return link.SharesCarrier(other.Network) })
		if link.Bond == nil && link.MAC == "" && link.Interface == "" {
			carrier = 0
		}
		if carrier >= 0 {
			first := earlier[carrier]
			link.Interface, link.MAC, link.Bond, link.MTU = first.Interface, first.MAC, first.Bond, cmp.Or(link.MTU, first.MTU)
		}
		switch {
		case platform.PlainLinks && (link.Bond != nil || link.VLAN != 0):
			l.Error(link.Pos, platform.Name+" has neither bonds nor tagged VLANs", "give the machine another link")
		case link.MTU != 0 && link.MTU < 1280 && slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr().Is6() }):
			l.Error(link.Pos, fmt.Sprintf("IPv6 does not work with an MTU of %d", link.MTU), "use 1280 or more")
		}
		for _, other := range earlier {
			if cause, remedy := clash(link.Network, other.Network); cause != "" {
				l.Error(link.Pos, fmt.Sprintf("%s as the network on line %d", cause, other.Pos.Line), remedy)
				break
			}
		}
		earlier = append(earlier, *link)
	}
}

func clash(a, b plan.Network) (cause, remedy string) {
	shared := a.SharesCarrier(b)
	exceeds := func(tagged, untagged plan.Network) bool {
		return shared && untagged.VLAN == 0 && cmp.Or(tagged.MTU, ethernetMTU) > cmp.Or(untagged.MTU, ethernetMTU)
	}
	switch {
	case a.VLAN == b.VLAN && a.VLAN != 0:
		return "this has the same VLAN", "give each its own"
	case a.VLAN == b.VLAN && shared:
		return "this is untagged on the same link", "give it a vlan, or the mac, interface or bond of another link"
	case !shared && slices.ContainsFunc(macsOf(a), func(mac string) bool { return slices.Contains(macsOf(b), mac) }):
		return "this takes one of the same links", "use a link either alone or in one bond"
	case exceeds(a, b) || exceeds(b, a):
		return "a VLAN's MTU cannot exceed that of its link, and this is on the same link", "raise the mtu of the untagged one"
	case slices.ContainsFunc(a.Addresses, func(p netip.Prefix) bool { return slices.ContainsFunc(b.Addresses, p.Overlaps) }):
		return "this has addresses in the same range", "give each network its own"
	}
	return "", ""
}

// checkDetours refuses a link that would carry the cluster's own traffic.
func (l *loader) checkDetours(nodes, pools []*spec.Node) {
	type path struct{ own, other netip.Prefix }
	seen := map[path]bool{}
	for _, n := range nodes {
		for _, link := range n.Links {
			ranges := slices.Clone(link.Addresses)
			for _, route := range link.Routes {
				ranges = append(ranges, route.To)
			}
			for _, r := range ranges {
				p := path{other: r.Masked()}
				// The node's own network wins over a wider range.
				if i := slices.IndexFunc(n.Addresses, func(a spec.Address) bool { return a.Bits > r.Bits() && r.Contains(a.IP) }); i >= 0 {
					p.own = n.Addresses[i].Prefix().Masked()
				}
				if seen[p] {
					continue
				}
				seen[p] = true
				if what := l.within(p.other, p.own, nodes, pools); what != "" {
					l.Error(link.Pos, fmt.Sprintf("%s would lead to %s through this link", p.other, what), "use a range that the cluster does not")
				}
			}
		}
	}
}

// within names something of the cluster's that is in one range, and not in another.
func (l *loader) within(r, but netip.Prefix, nodes, pools []*spec.Node) string {
	for _, other := range l.clusterRanges {
		if r.Overlaps(other.Prefix) {
			return other.String()
		}
	}
	for _, n := range nodes {
		if slices.ContainsFunc(n.Addresses, func(a spec.Address) bool { return r.Contains(a.IP) && !but.Contains(a.IP) }) {
			return "the node " + n.Name
		}
	}
	for _, pool := range pools {
		if slices.ContainsFunc(pool.Pool.Ranges, func(p netip.Prefix) bool { return r.Overlaps(p) && !but.Contains(p.Addr()) }) {
			return "the pool " + pool.Name
		}
	}
	return ""
}
