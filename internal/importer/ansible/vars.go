package ansible

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// maps returns the host's maps of variables in Ansible's order of precedence, the weakest first.
func (h *Host) maps() []*source.Value {
	if h.layers != nil {
		return h.layers
	}
	groups := h.sortedGroups()
	var layers []*source.Value
	for _, g := range groups {
		layers = append(layers, g.vars...)
	}
	for _, folder := range h.inv.folders {
		layers = append(layers, folder.groups["all"]...)
	}
	for _, folder := range h.inv.folders {
		for _, g := range groups[1:] {
			layers = append(layers, folder.groups[g.name]...)
		}
	}
	layers = append(layers, h.vars...)
	for _, folder := range h.inv.folders {
		layers = append(layers, folder.hosts[h.Name]...)
	}
	h.layers = slices.Concat(layers, h.plays, h.inv.extra)
	return h.layers
}

// raw returns a variable as written. As in Ansible, a stronger map replaces a weaker one whole.
func (h *Host) raw(name string) *source.Value {
	var winner *source.Value
	for _, vars := range slices.Backward(h.maps()) {
		switch v := vars.Get(name); {
		case v == nil:
		case winner == nil:
			winner = v
		default:
			v.Skip("the value at " + winner.Pos.String() + " takes precedence")
		}
	}
	return winner
}

// Var returns the first of the named variables that is set, with references resolved.
func (h *Host) Var(names ...string) *source.Value {
	values := make([]*source.Value, len(names))
	for i, name := range names {
		r := resolver{budget: maxSteps}
		values[i] = r.resolve(h, h.raw(name), 0)
	}
	return source.First(values...)
}

// Connection returns what Ansible connects to: ansible_host, or else the host's name.
func (h *Host) Connection() *source.Value {
	if v := h.Var("ansible_host", "ansible_ssh_host"); v != nil {
		return v
	}
	return &source.Value{Kind: source.String, Raw: h.Name, Pos: h.Pos}
}

// Hosts are the machines of one cluster, the control plane first.
type Hosts []*Host

// Var returns a setting of the whole cluster, from the first host that has it.
func (hosts Hosts) Var(names ...string) *source.Value {
	var winner *source.Value
	var written []*source.Value
	for _, h := range hosts {
		for _, name := range names {
			// Most hosts share a group's value, which need be resolved only once.
			if raw := h.raw(name); raw.IsSet() && !slices.Contains(written, raw) {
				written = append(written, raw)
				if v := h.Var(name); winner.IsSet() {
					winner.Replaces(v)
				} else {
					winner = v
				}
			}
		}
	}
	return winner
}

// OmitAllBut accounts for the hosts that are not nodes, the variables that reach no node, and the
// plays that were not applied.
func (inv *Inventory) OmitAllBut(nodes Hosts, reason string) {
	isNode, reaches := map[*Host]bool{}, map[*source.Value]bool{}
	for _, h := range nodes {
		isNode[h] = true
		for _, vars := range h.maps() {
			reaches[vars] = true
		}
	}
	var others []*source.Value
	for _, h := range inv.Hosts {
		if !isNode[h] {
			inv.ledger.Omit(h.Pos, "host "+h.Name, reason)
			others = append(others, h.vars...)
		}
	}
	for _, g := range inv.groups {
		others = append(others, g.vars...)
	}
	for _, folder := range inv.folders {
		for _, owners := range []map[string][]*source.Value{folder.groups, folder.hosts} {
			for _, maps := range owners {
				others = append(others, maps...)
			}
		}
	}
	for _, vars := range others {
		if !reaches[vars] {
			for _, f := range vars.Entries() {
				f.Value.Skip("set for a group or host that includes no node")
			}
		}
	}
	for _, p := range inv.plays {
		if !p.applied {
			inv.ledger.Omit(p.pos, "play", notRun)
		}
	}
	inv.ledger.Explain(source.Because(`^ansible_`, source.NoSSH))
}
