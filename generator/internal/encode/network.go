package encode

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// The three dialects agree on these rules. A declared interface wins over a MAC address, which may
// be there only to identify the machine. Router advertisements are ignored, so that a
// static node has no addresses or routes but the declared ones.

// anyEthernet matches the kernel's names and the predictable ones.
const anyEthernet = "e*"

// iniFile collects the lines of a networkd file or a keyfile. Its values are typed or validated.
type iniFile struct{ strings.Builder }

func (f *iniFile) section(name string) {
	if f.Len() > 0 {
		f.WriteByte('\n')
	}
	f.WriteString("[" + name + "]\n")
}

func (f *iniFile) set(key string, value any) { fmt.Fprintf(f, "%s=%v\n", key, value) }

func networkdFile(n *plan.Network) string {
	var f iniFile
	f.section("Match")
	switch {
	case n.Interface != "":
		f.set("Name", n.Interface)
	case n.MAC != "":
		f.set("MACAddress", n.MAC)
		f.set("Type", "ether") // a bridge or VLAN on the link has the same address
	default:
		f.set("Name", anyEthernet)
		f.set("Type", "ether")
	}
	if n.MTU != 0 {
		f.section("Link")
		f.set("MTUBytes", n.MTU)
	}
	f.section("Network")
	f.set("IPv6AcceptRA", false)
	for _, address := range n.Addresses {
		f.set("Address", address)
	}
	for _, gateway := range n.Gateways {
		f.set("Gateway", gateway)
	}
	for _, server := range n.DNS {
		f.set("DNS", server)
	}
	return f.String()
}

func keyfile(n *plan.Network) string {
	var f iniFile
	f.section("connection")
	f.set("id", "rekindle")
	f.set("type", "ethernet")
	f.set("autoconnect-priority", 100)
	f.set("autoconnect-retries", 0) // for ever
	if n.Interface != "" {
		f.set("interface-name", n.Interface)
	}
	f.section("ethernet")
	if n.Interface == "" && n.MAC != "" {
		f.set("mac-address", n.MAC)
	}
	if n.MTU != 0 {
		f.set("mtu", n.MTU)
	}
	keyfileFamily(&f, n, "ipv4", netip.Addr.Is4)
	keyfileFamily(&f, n, "ipv6", netip.Addr.Is6)
	return f.String()
}

func keyfileFamily(f *iniFile, n *plan.Network, name string, inFamily func(netip.Addr) bool) {
	f.section(name)
	i := slices.IndexFunc(n.Addresses, func(p netip.Prefix) bool { return inFamily(p.Addr()) })
	if i < 0 {
		// NetworkManager refuses the whole profile if such a family has a DNS server.
		f.set("method", "disabled")
		return
	}
	f.set("method", "manual")
	f.set("address1", n.Addresses[i])
	f.set("may-fail", false)
	if i := slices.IndexFunc(n.Gateways, inFamily); i >= 0 {
		f.set("gateway", n.Gateways[i])
	}
	var servers string
	for _, server := range n.DNS {
		if inFamily(server) {
			servers += server.String() + ";"
		}
	}
	if servers != "" {
		f.set("dns", servers)
	}
}

// networkConfig keeps to the part of version 2 that cloud-init can translate for any OS.
func networkConfig(n *plan.Network, os profiles.OS) document.Map {
	link := document.Map{"addresses": document.List(n.Addresses), "dhcp4": false, "dhcp6": false, "accept-ra": false}
	id := "primary"
	switch {
	case n.Interface != "":
		id = n.Interface
	case n.MAC != "":
		link["match"] = document.Map{"macaddress": n.MAC}
	default:
		link["match"] = document.Map{"name": anyEthernet}
	}
	if n.MTU != 0 {
		link["mtu"] = n.MTU
	}
	var routes []any
	for _, gateway := range n.Gateways {
		everywhere, key := "0.0.0.0/0", "gateway4"
		if gateway.Is6() {
			everywhere, key = "::/0", "gateway6"
		}
		// Netplan has deprecated these keys. But for NetworkManager, cloud-init 22.4 turns a route
		// to ::/0 into one to ::/64, and files every route under the first address's family.
		if os.Network == profiles.NetworkManager {
			link[key] = gateway.String()
		} else {
			routes = append(routes, document.Map{"to": everywhere, "via": gateway.String()})
		}
	}
	if routes != nil {
		link["routes"] = routes
	}
	if len(n.DNS) > 0 {
		link["nameservers"] = document.Map{"addresses": document.List(n.DNS)}
	}
	return document.Map{"version": 2, "ethernets": document.Map{id: link}}
}
