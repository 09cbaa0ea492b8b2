package encode

import (
	"maps"
	"net/netip"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// translatable reports whether cloud-init can set a network up from a network-config. Its translation
// for NetworkManager drops the MTU of a bond or VLAN and a bond's MAC address, and leaves the link
// below a VLAN to fail for want of a DHCP lease.
func translatable(n *plan.Network, os profiles.OS) bool {
	return os.Network == profiles.Networkd || n.Bond == nil && n.VLAN == 0
}

// networkConfig keeps to the part of version 2 that cloud-init can translate for any OS. Bonds and
// VLANs reach only netplan, which takes them as they are.
func networkConfig(n *plan.Network, os profiles.OS) document.Map {
	if !translatable(n, os) {
		return document.Map{"config": "disabled"}
	}
	newLink := func() document.Map {
		link := document.Map{"dhcp4": false, "dhcp6": false, "accept-ra": false}
		if n.MTU != 0 {
			link["mtu"] = n.MTU
		}
		return link
	}
	ethernets := document.Map{}
	config := document.Map{"version": 2, "ethernets": ethernets}
	id, link := "primary", newLink()
	switch {
	case n.Bond != nil:
		var ports []any
		for i, mac := range n.Bond.MACs {
			port := newLink()
			port["match"], port["optional"] = document.Map{"macaddress": mac}, true
			ethernets[portName(i)], ports = port, append(ports, portName(i))
		}
		parameters := document.Map{"mode": n.Bond.Mode, "mii-monitor-interval": carrierCheck}
		if hashes(n.Bond) {
			parameters["transmit-hash-policy"] = bondHash
		}
		maps.Copy(link, document.Map{"interfaces": ports, "macaddress": n.Bond.MACs[0], "parameters": parameters})
		id, config["bonds"] = bondName, document.Map{bondName: link}
	case n.Interface != "":
		id = n.Interface
	case n.MAC != "":
		link["match"] = document.Map{"macaddress": n.MAC}
	default:
		link["match"] = document.Map{"name": anyEthernet}
	}
	if n.Bond == nil {
		ethernets[id] = link
	}
	if n.VLAN != 0 {
		link["link-local"], link["optional"] = []any{}, true
		link = newLink()
		link["id"], link["link"] = n.VLAN, id
		config["vlans"] = document.Map{vlanName(n): link}
	}
	if len(n.DHCP) > 0 {
		leaseAddresses(link, n)
	} else {
		staticAddresses(link, n, os)
	}
	return config
}

func leaseAddresses(link document.Map, n *plan.Network) {
	link["dhcp4"], link["dhcp-identifier"] = leased(n, netip.Addr.Is4), "mac"
	link["dhcp6"], link["accept-ra"] = leased(n, netip.Addr.Is6), leased(n, netip.Addr.Is6)
	if n.MTU != 0 {
		// Netplan wants the two to agree.
		link["dhcp4-overrides"], link["dhcp6-overrides"] = document.Map{"use-mtu": false}, document.Map{"use-mtu": false}
	}
}

func staticAddresses(link document.Map, n *plan.Network, os profiles.OS) {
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
	if routes != nil {
		link["routes"] = routes
	}
	if len(n.DNS) > 0 {
		link["nameservers"] = document.Map{"addresses": document.List(n.DNS)}
	}
}
