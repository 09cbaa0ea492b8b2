package encode

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// uuid lets a VLAN name the link below it, also where only its MAC address is known.
func (c *carrier) uuid() string {
	return fmt.Sprintf("5b1d6f0e-3c52-4a87-9d41-7e6c0f2a%04x", 0x8b93+c.number)
}

// connection is one of NetworkManager's profiles, as a keyfile.
type connection struct {
	iniFile
	id string
}

// newConnection leaves the connection section open.
func newConnection(id, kind string) *connection {
	c := &connection{id: id}
	c.section("connection")
	c.set("id", id)
	c.set("type", kind)
	c.set("autoconnect-priority", 200) // above cloud-init's profiles
	c.set("autoconnect-retries", 0)    // for ever
	return c
}

// ethernet holds the settings that every kind of link shares. A MAC address that selects a link is
// compared with its permanent one.
func (c *connection) ethernet(macKey, mac string, mtu int) {
	c.section("ethernet")
	if mac != "" {
		c.set(macKey, mac)
	}
	if mtu != 0 {
		c.set("mtu", mtu)
	}
}

// connections returns the profiles in an order in which they can be brought up. The one that has the
// node's addresses is called rekindle.
func connections(m plan.Machine) (all []*connection) {
	for _, c := range carriers(m) {
		all = append(all, c.connections()...)
	}
	return all
}

func (c *carrier) connections() []*connection {
	const top = "rekindle"
	id, kind, untagged := top+c.suffix+"-trunk", "ethernet", network{}
	if c.untagged != nil {
		id, untagged = top+c.untagged.suffix, *c.untagged
	}
	if c.Bond != nil {
		kind = "bond"
	}
	link := newConnection(id, kind)
	if len(c.vlans) > 0 {
		link.set("uuid", c.uuid())
	}
	all := []*connection{link}
	switch {
	case c.Bond != nil:
		link.bond(c)
		for i, mac := range c.Bond.MACs {
			port := newConnection(top+c.suffix+"-"+portName(i), "ethernet")
			port.set("master", c.bondName)
			port.set("slave-type", "bond")
			port.ethernet("mac-address", mac, c.MTU)
			all = append(all, port)
		}
	case c.Interface != "":
		link.set("interface-name", c.Interface)
		link.ethernet("", "", c.MTU)
	default:
		link.ethernet("mac-address", c.MAC, c.MTU)
	}
	link.addresses(untagged)
	for _, n := range c.vlans {
		vlan := newConnection(top+n.suffix, "vlan")
		vlan.set("interface-name", vlanName(n))
		vlan.ethernet("", "", n.MTU)
		vlan.section("vlan")
		vlan.set("id", n.VLAN)
		vlan.set("parent", c.uuid())
		vlan.addresses(n)
		all = append(all, vlan)
	}
	return all
}

func (c *connection) bond(n *carrier) {
	c.set("interface-name", n.bondName)
	c.set("autoconnect-slaves", 1)
	c.ethernet("cloned-mac-address", n.Bond.MACs[0], n.MTU)
	c.section("bond")
	c.set("mode", n.Bond.Mode)
	c.set("miimon", carrierCheck)
	if hashes(n.Bond) {
		c.set("xmit_hash_policy", bondHash)
	}
}

func (c *connection) addresses(n network) {
	c.family(n, "ipv4", netip.Addr.Is4)
	if leased(n, netip.Addr.Is4) {
		c.set("dhcp-client-id", "mac")
	}
	c.family(n, "ipv6", netip.Addr.Is6)
}

func (c *connection) family(n network, name string, inFamily func(netip.Addr) bool) {
	c.section(name)
	if leased(n, inFamily) {
		c.set("method", "auto")
		// Giving up would take the bond down, and with it what the switch has agreed to.
		c.set("dhcp-timeout", 1<<31-1)
		return
	}
	i := slices.IndexFunc(n.Addresses, func(p netip.Prefix) bool { return inFamily(p.Addr()) })
	if i < 0 {
		// NetworkManager refuses the whole profile if such a family has a DNS server.
		c.set("method", "disabled")
		return
	}
	c.set("method", "manual")
	c.set("address1", n.Addresses[i])
	c.set("may-fail", false)
	if i := slices.IndexFunc(n.Gateways, inFamily); i >= 0 {
		c.set("gateway", n.Gateways[i])
	}
	for i, route := range slices.DeleteFunc(slices.Clone(n.Routes), func(r plan.Route) bool { return !inFamily(r.Via) }) {
		c.set(fmt.Sprint("route", i+1), route.To.String()+","+route.Via.String())
	}
	var servers string
	for _, server := range n.DNS {
		if inFamily(server) {
			servers += server.String() + ";"
		}
	}
	if servers != "" {
		c.set("dns", servers)
	}
}
