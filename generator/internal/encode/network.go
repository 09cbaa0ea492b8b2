package encode

import (
	"cmp"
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
// the link that has the node's addresses: a bond's link may be unplugged, and one below a VLAN never gets any.

const (
	// anyEthernet matches the kernel's names and the predictable ones.
	anyEthernet = "e*"
	// carrierCheck is the milliseconds between a bond's looks at its links. Without it, the kernel
	// never notices that one is down.
	carrierCheck = 100
	// bondHash spreads the connections between two nodes over the links.
	bondHash = "layer3+4"
)

// A network is the node's own, or one of its links.
type network struct {
	plan.Link
	// suffix tells its files from the others'. It is empty for the node's own.
	suffix string
}

// A carrier is a link or a bond, with the networks on it. It embeds the first, and has the largest MTU among them.
type carrier struct {
	network
	// number counts the carriers, from the node's own.
	number   int
	bondName string
	untagged *network
	vlans    []network
}

func carriers(m plan.Machine) (all []*carrier) {
	const ethernetMTU = 1500
	networks := append([]plan.Link{{Network: *m.Network}}, m.Links...)
	bonds := 0
	for i, planned := range networks {
		n := network{Link: planned}
		if i > 0 {
			n.suffix = "-link" + strconv.Itoa(i)
		}
		if slices.ContainsFunc(networks, func(other plan.Link) bool { return n.SharesCarrier(other.Network) && other.MTU != 0 }) {
			n.MTU = cmp.Or(n.MTU, ethernetMTU) // or it would take its carrier's
		}
		at := slices.IndexFunc(all, func(c *carrier) bool { return c.SharesCarrier(planned.Network) })
		if at < 0 {
			if i > 0 && n.Bond != nil {
				bonds++
			}
			at, all = len(all), append(all, &carrier{network: n, number: len(all), bondName: "bond" + strconv.Itoa(bonds)})
		}
		c := all[at]
		if c.MTU = max(c.MTU, n.MTU); n.VLAN == 0 {
			c.untagged = &n
		} else {
			c.vlans = append(c.vlans, n)
		}
	}
	return all
}

// awaited reports whether a boot waits for the network, which may be nil.
func (n *network) awaited() bool { return n != nil && n.suffix == "" }

func vlanName(n network) string { return "vlan" + strconv.Itoa(n.VLAN) }

func portName(i int) string { return "port" + strconv.Itoa(i) }

func hashes(bond *plan.Bond) bool { return bond.Mode == "802.3ad" || bond.Mode == "balance-xor" }

func leased(n network, inFamily func(netip.Addr) bool) bool {
	return slices.ContainsFunc(n.DHCP, inFamily)
}

// daemonFiles returns the networks in the dialect of the OS's own daemon.
func daemonFiles(m plan.Machine, os profiles.OS) []plan.File {
	stem := strings.TrimSuffix(os.NetworkFile, path.Ext(os.NetworkFile))
	var files []plan.File
	if os.Network == profiles.Networkd {
		for _, c := range carriers(m) {
			files = append(files, networkdFiles(c, stem)...)
		}
		return files
	}
	for _, c := range connections(m) {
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
func besideNetwork(n network, gateway netip.Addr) bool {
	return (gateway.Is4() || !gateway.IsLinkLocalUnicast()) && !slices.ContainsFunc(n.Addresses, func(p netip.Prefix) bool { return p.Contains(gateway) })
}
