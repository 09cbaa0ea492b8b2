package encode

import (
	"net/netip"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// networkdFiles returns files whose paths start with stem. The one for the link that has the node's
// addresses is stem.network.
func networkdFiles(c *carrier, stem string) []plan.File {
	var files []plan.File
	add := func(suffix string, f *iniFile) { files = append(files, textFile(stem+suffix, f.String())) }

	link := networkdLink(c.MTU, c.untagged.awaited(), func(f *iniFile) { matchEthernet(f, c.network) })
	if c.Bond != nil {
		ports := networkdLink(c.MTU, false, func(f *iniFile) {
			// A port takes the bond's address, and keeps only its permanent one.
			for _, mac := range c.Bond.MACs {
				f.set("PermanentMACAddress", mac)
			}
			f.set("Type", "ether")
		})
		ports.set("Bond", c.bondName)
		add(c.suffix+"-ports.network", ports)
		add(c.suffix+"-bond.netdev", networkdBond(c.bondName, c.Bond))
		link = networkdLink(c.MTU, c.untagged.awaited(), func(f *iniFile) { f.set("Name", c.bondName) })
	}
	for _, n := range c.vlans {
		link.set("VLAN", vlanName(n))
	}
	if c.untagged == nil {
		link.set("LinkLocalAddressing", "no")
		link.set("IPv6AcceptRA", false)
		add(c.suffix+"-trunk.network", link)
	} else {
		networkdAddresses(link, *c.untagged)
		add(c.untagged.suffix+".network", link)
	}
	for _, n := range c.vlans {
		vlan := netdev(vlanName(n), "vlan")
		vlan.section("VLAN")
		vlan.set("Id", n.VLAN)
		add(n.suffix+"-vlan.netdev", vlan)
		link := networkdLink(n.MTU, n.awaited(), func(f *iniFile) { f.set("Name", vlanName(n)) })
		networkdAddresses(link, n)
		add(n.suffix+".network", link)
	}
	return files
}

func matchEthernet(f *iniFile, n network) {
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
}

// networkdLink starts a .network file, and leaves its Network section open.
func networkdLink(mtu int, awaited bool, match func(*iniFile)) *iniFile {
	f := &iniFile{}
	f.section("Match")
	match(f)
	if mtu != 0 || !awaited {
		f.section("Link")
	}
	if mtu != 0 {
		f.set("MTUBytes", mtu)
	}
	if !awaited {
		f.set("RequiredForOnline", "no")
	}
	f.section("Network")
	return f
}

func netdev(name, kind string) *iniFile {
	f := &iniFile{}
	f.section("NetDev")
	f.set("Name", name)
	f.set("Kind", kind)
	return f
}

func networkdBond(name string, bond *plan.Bond) *iniFile {
	f := netdev(name, "bond")
	f.set("MACAddress", bond.MACs[0])
	f.section("Bond")
	f.set("Mode", bond.Mode)
	f.set("MIIMonitorSec", float64(carrierCheck)/1000)
	if hashes(bond) {
		f.set("TransmitHashPolicy", bondHash)
	}
	return f
}

func networkdAddresses(f *iniFile, n network) {
	v4, v6 := leased(n, netip.Addr.Is4), leased(n, netip.Addr.Is6)
	f.set("IPv6AcceptRA", v6)
	for _, address := range n.Addresses {
		f.set("Address", address)
	}
	for _, gateway := range n.Gateways {
		if !besideNetwork(n, gateway) {
			f.set("Gateway", gateway)
		}
	}
	for _, server := range n.DNS {
		f.set("DNS", server)
	}
	switch {
	case v4 && v6:
		f.set("DHCP", "yes")
	case v4:
		f.set("DHCP", "ipv4")
	case v6:
		f.set("DHCP", "ipv6")
	}
	if v4 {
		f.section("DHCPv4")
		f.set("ClientIdentifier", "mac")
		f.set("UseMTU", n.MTU == 0)
	}
	for _, gateway := range n.Gateways {
		if besideNetwork(n, gateway) {
			f.section("Route")
			f.set("Gateway", gateway)
			f.set("GatewayOnLink", true)
		}
	}
	for _, route := range n.Routes {
		f.section("Route")
		f.set("Destination", route.To)
		f.set("Gateway", route.Via)
	}
}
