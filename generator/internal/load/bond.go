package load

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// bond reads what one entry says of a bond, which may be only its mode.
func (l *loader) bond(v *spec.Value) *spec.Bond {
	if v == nil {
		return nil
	}
	bond := &spec.Bond{Mode: textOr(v.Get("mode"), ""), Pos: v.Pos}
	for _, item := range items(v.Get("macs")) {
		switch mac := l.mac(item); {
		case mac == nil:
		case slices.ContainsFunc(bond.MACs, func(earlier net.HardwareAddr) bool { return slices.Equal(earlier, mac) }):
			l.Error(item.Pos, "the bond lists "+mac.String()+" twice", "give the MAC address of each of its links")
		default:
			bond.MACs = append(bond.MACs, mac)
		}
	}
	return bond
}

// inheritBond lets the defaults give the mode. A node that names no links has no bond.
func (l *loader) inheritBond(e, defaults *entry) {
	fallback := cmp.Or(defaults.Bond, &spec.Bond{})
	own := e.value.Get("bond")
	if own == nil && fallback.MACs == nil {
		return
	}
	bond := *cmp.Or(e.Bond, fallback)
	bond.Mode = cmp.Or(bond.Mode, fallback.Mode, schema.DefaultBondMode)
	if macs := own.Get("macs"); macs == nil && fallback.MACs != nil {
		bond.MACs = fallback.MACs
	} else if !own.Refused && (macs == nil || !macs.Refused && len(macs.Items) == 0) {
		l.Error(own.Pos, "the bond has no links", "list their MAC addresses in bond.macs")
	}
	e.Bond = &bond
}

// checkLayers finds a bond or a VLAN that cannot be set up.
func (l *loader) checkLayers(e *entry) {
	if name := e.value.Get("interface"); given(name) && e.Bond != nil {
		l.Error(name.Pos, "the node has both a bond and an interface", "remove interface: bond.macs selects the links")
	}
	_, hasMAC := e.Keys["mac"]
	if _, hasName := e.Keys["interface"]; e.VLAN != 0 && e.Bond == nil && !hasMAC && !hasName {
		l.Error(e.Pos, fmt.Sprintf("the node does not say which link carries VLAN %d", e.VLAN), "set its mac, interface or bond, or vlan: 0 for none")
	}
	if platform, _ := profiles.LookupPlatform(string(e.Platform)); platform.PlainLinks {
		if e.Bond != nil {
			l.Error(e.Bond.Pos, "links cannot be bonded on "+platform.Name, "remove bond")
		}
		if e.VLAN != 0 {
			l.Error(e.At("vlan"), platform.Name+" carries no tagged VLANs", "remove vlan, or set it to 0 on that platform's nodes")
		}
	}
}
