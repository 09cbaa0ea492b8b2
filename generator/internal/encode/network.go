package encode

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// The three dialects agree on these rules. A declared interface wins over a MAC address, which may
// be there only to identify the machine. Router advertisements are ignored unless IPv6 comes from
// DHCP, so that a static node has no addresses or routes but the declared ones. A bond has its first
// link's MAC address and asks for a lease by it, so that one DHCP reservation always fits. The MTU is
// set at every layer, since a VLAN's cannot exceed that of the link below it. A boot waits only for
// the link that has the addresses: a bond's link may be unplugged, and one below a VLAN never gets any.

const (
	// anyEthernet matches the kernel's names and the predictable ones.
	anyEthernet = "e*"
	bondName    = "bond0"
	// carrierCheck is the milliseconds between a bond's looks at its links. Without it, the kernel
	// never notices that one is down.
	carrierCheck = 100
	// bondHash spreads the connections between two nodes over the links.
	bondHash = "layer3+4"
)

func vlanName(n *plan.Network) string { return "vlan" + strconv.Itoa(n.VLAN) }

func portName(i int) string { return "port" + strconv.Itoa(i) }

func hashes(bond *plan.Bond) bool { return bond.Mode == "802.3ad" || bond.Mode == "balance-xor" }

func leased(n *plan.Network, inFamily func(netip.Addr) bool) bool {
	return slices.ContainsFunc(n.DHCP, inFamily)
}

// daemonFiles returns the network in the dialect of the OS's own daemon.
func daemonFiles(n *plan.Network, os profiles.OS) []plan.File {
	stem := strings.TrimSuffix(os.NetworkFile, path.Ext(os.NetworkFile))
	if os.Network == profiles.Networkd {
		return networkdFiles(n, stem)
	}
	var files []plan.File
	for _, c := range connections(n) {
		// NetworkManager ignores a keyfile that others can read.
		files = append(files, plan.File{Path: path.Join(path.Dir(stem), c.id+".nmconnection"), Mode: 0o600, Content: plan.Content(c.String())})
	}
	return files
}

// iniFile collects the lines of a networkd file or a keyfile. Its values are typed or validated.
type iniFile struct{ strings.Builder }

func (f *iniFile) section(name string) {
	if f.Len() > 0 {
		f.WriteByte('\n')
	}
	f.WriteString("[" + name + "]\n")
}

func (f *iniFile) set(key string, value any) { fmt.Fprintf(f, "%s=%v\n", key, value) }

// besideNetwork reports whether a gateway lies outside the node's networks, as beside a /32, and so must
// be declared to be on the link.
func besideNetwork(n *plan.Network, gateway netip.Addr) bool {
	return (gateway.Is4() || !gateway.IsLinkLocalUnicast()) && !slices.ContainsFunc(n.Addresses, func(p netip.Prefix) bool { return p.Contains(gateway) })
}
