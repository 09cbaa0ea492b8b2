package encode

import (
	"cmp"
	"maps"
	"net/netip"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// translatable reports whether cloud-init can set a network up from a network-config. Its translation
// for NetworkManager drops the MTU of a bond or VLAN and a bond's MAC address, and leaves the link
// below a VLAN to fail for want of a DHCP lease. It also mixes up the families of routes.
func translatable(m plan.Machine, os profiles.OS) bool {
	return os.Network == profiles.Networkd || m.Network.Bond == nil && m.Network.VLAN == 0 && len(m.Links) == 0
}

// networkConfig keeps to the part of version 2 that cloud-init can translate for any OS. Bonds, VLANs
// and more links reach only netplan, which takes them as they are.
func networkConfig(m plan.Machine, os profiles.OS) document.Map {
	if !translatable(m, os) {
		return document.Map{"config": "disabled"}
	}
	ethernets, bonds, vlans := document.Map{}, document.Map{}, document.Map{}
	for _, c := range carriers(m) {
		id, link := cmp.Or(c.Interface, strings.TrimPrefix(c.suffix, "-"), "primary"), netplanLink(c.MTU, c.untagged, os)
		switch {
		case c.Bond != nil:
			var ports []any
			for i, mac := range c.Bond.MACs {
				port := netplanLink(c.MTU, nil, os)
				port["match"] = document.Map{"macaddress": mac}
				ethernets[portName(i)+c.suffix], ports = port, append(ports, portName(i)+c.suffix)
			}
			parameters := document.Map{"mode": c.Bond.Mode, "mii-monitor-interval": carrierCheck}
			if hashes(c.Bond) {
				parameters["transmit-hash-policy"] = bondHash
			}
			maps.Copy(link, document.Map{"interfaces": ports, "macaddress": c.Bond.MACs[0], "parameters": parameters})
			id, bonds[c.bondName] = c.bondName, link
		case c.Interface != "":
		case c.MAC != "":
			link["match"] = document.Map{"macaddress": c.MAC}
		default:
			link["match"] = document.Map{"name": anyEthernet}
		}
		if c.Bond == nil {
			ethernets[id] = link
		}
		if c.untagged == nil {
			link["link-local"] = []any{}
		}
		for _, n := range c.vlans {
			vlan := netplanLink(n.MTU, &n, os)
			vlan["id"], vlan["link"], vlans[vlanName(n)] = n.VLAN, id, vlan
		}
	}
	config := document.Map{"version": 2, "ethernets": ethernets}
	for name, links := range map[string]document.Map{"bonds": bonds, "vlans": vlans} {
		if len(links) > 0 {
			config[name] = links
		}
	}
	return config
}

// netplanLink returns a link that has the addresses of a network, or for nil none.
func netplanLink(mtu int, n *network, os profiles.OS) document.Map {
	link := document.Map{"dhcp4": false, "dhcp6": false, "accept-ra": false}
	if mtu != 0 {
		link["mtu"] = mtu
	}
	if !n.awaited() {
		link["optional"] = true
	}
	switch {
	case n == nil:
	case len(n.DHCP) > 0:
		leaseAddresses(link, *n)
	default:
		staticAddresses(link, *n, os)
	}
	return link
}

func leaseAddresses(link document.Map, n network) {
	link["dhcp4"], link["dhcp-identifier"] = leased(n, netip.Addr.Is4), "mac"
	link["dhcp6"], link["accept-ra"] = leased(n, netip.Addr.Is6), leased(n, netip.Addr.Is6)
	if n.MTU != 0 {
		// Netplan wants the two to agree.
		link["dhcp4-overrides"], link["dhcp6-overrides"] = document.Map{"use-mtu": false}, document.Map{"use-mtu": false}
	}
}

func staticAddresses(link document.Map, n network, os profiles.OS) {
	link["addresses"] = document.List(n.Addresses)
	var routes []any
	for _, gateway := range n.Gateways {
		everywhere, key := "0.0.0.0/0", "gateway4"
		if gateway.Is6() {
			everywhere, key = "::/0", "gateway6"
		}
		// Netplan has deprecated these keys. But for NetworkManager, cloud-init 22.4 turns a route
		// to ::/0 into one to ::/64, and files every route under the first address's family. NetworkManager
		// itself takes any gateway to be on the link.
		if os.Network == profiles.NetworkManager {
			link[key] = gateway.String()
		} else {
			route := document.Map{"to": everywhere, "via": gateway.String()}
			if besideNetwork(n, gateway) {
				route["on-link"] = true
			}
			routes = append(routes, route)
		}
	}
	for _, route := range n.Routes {
		routes = append(routes, document.Map{"to": route.To.String(), "via": route.Via.String()})
	}
	if routes != nil {
		link["routes"] = routes
	}
	if len(n.DNS) > 0 {
		link["nameservers"] = document.Map{"addresses": document.List(n.DNS)}
	}
}
