package spec

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// ExtraLink is an entry of links. Those on one link or bond select it in the same way.
type ExtraLink struct {
	plan.Link
	Pos Pos
}

// OwnsLink reports whether Rekindle configures the node's link. No image knows of a bond or a VLAN, and one that is
// told of other links forgets its own. So these are set up also where DHCP gives the addresses.
func (n *Node) OwnsLink() bool { return n.Static() || n.Bond != nil || n.VLAN != 0 || len(n.Links) > 0 }

// Link returns the node's network as a plan holds it, or nil if the network is left alone.
func (n *Node) Link() *plan.Network {
	if !n.OwnsLink() {
		return nil
	}
	link := &plan.Network{MTU: n.MTU, VLAN: n.VLAN, Gateways: slices.Clone(n.Gateways), DNS: slices.Clone(n.DNS)}
	if n.Bond == nil {
		link.Interface, link.MAC = n.Interface, n.MAC.String()
	} else {
		link.Bond = n.Bond.Planned()
	}
	for _, a := range n.Addresses {
		if a.Static() {
			link.Addresses = append(link.Addresses, a.Prefix())
		} else {
			link.DHCP = append(link.DHCP, a.IP)
		}
	}
	return link
}

// Planned returns the bond as a plan holds it.
func (b *Bond) Planned() *plan.Bond {
	planned := &plan.Bond{Mode: b.Mode}
	for _, mac := range b.MACs {
		planned.MACs = append(planned.MACs, mac.String())
	}
	return planned
}
