// Package ansible reads inventories, variable files and playbooks as Ansible does, without running
// any template, lookup, plugin or script.
//
// It has its own INI reader because an importer must know the line of each variable, which the Go
// libraries for this format do not keep. A test compares it with ansible-inventory.
package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// Inventory is a set of hosts, their groups and their variables.
type Inventory struct {
	Hosts []*Host  // in the order of first mention
	Files []string // the inventory files, without playbooks and files of variables

	ledger   *source.Ledger
	hosts    map[string]*Host
	groups   map[string]*group
	folders  []*varsFolder // beside inventories, then beside playbooks
	plays    []*play
	extra    []*source.Value // as from --extra-vars
	names    map[string]bool // of every variable
	mentions int             // hosts that patterns have expanded to
}

// Host is one machine of an inventory.
type Host struct {
	Name string
	Pos  source.Pos

	inv    *Inventory
	groups map[*group]bool // those that list it directly
	vars   []*source.Value // maps, the weakest first
	plays  []*source.Value // likewise
	layers []*source.Value // all of its maps, once worked out
}

type group struct {
	name    string
	parents []*group
	vars    []*source.Value
}

func newInventory(ledger *source.Ledger) *Inventory {
	inv := &Inventory{ledger: ledger, hosts: map[string]*Host{}, groups: map[string]*group{}, names: map[string]bool{}}
	inv.group("all")
	inv.group("ungrouped")
	return inv
}

func (inv *Inventory) group(name string) *group {
	if inv.groups[name] == nil {
		inv.groups[name] = &group{name: name}
	}
	return inv.groups[name]
}

// record enters a map of variables in the ledger.
func (inv *Inventory) record(vars *source.Value) *source.Value {
	inv.ledger.Add("", vars)
	for _, f := range vars.Entries() {
		inv.names[f.Key] = true
	}
	return vars
}

func (inv *Inventory) addHosts(pattern string, pos source.Pos, g *group, vars *source.Value) error {
	names, port, err := expand(pattern)
	if err != nil {
		return pos.Errorf("%w", err)
	}
	inv.record(vars)
	var portVars *source.Value
	if port != "" {
		portVars = inv.record(mapOf("ansible_port", &source.Value{Kind: source.Number, Raw: port, Pos: pos}))
	}
	inv.mentions += len(names)
	for _, name := range names {
		h := inv.hosts[name]
		if h == nil {
			// Ansible takes a port only from the first mention of a host.
			h = &Host{Name: name, Pos: pos, inv: inv, groups: map[*group]bool{}, vars: []*source.Value{portVars}}
			inv.hosts[name] = h
			inv.Hosts = append(inv.Hosts, h)
		}
		h.groups[g] = true
		h.vars = append(h.vars, vars)
	}
	if len(inv.Hosts) > maxHosts || inv.mentions > 20*maxHosts {
		return pos.Errorf("%w", errTooMany)
	}
	return nil
}

func mapOf(key string, v *source.Value) *source.Value {
	return &source.Value{Kind: source.Map, Fields: []source.Field{{Key: key, Value: v}}, Pos: v.Pos}
}

func (g *group) addChild(child *group, pos source.Pos) error {
	above := map[*group]int{}
	g.depth(above)
	if _, loops := above[child]; loops || child.name == "all" {
		return pos.Errorf("group %s would contain itself; remove it from the children of %s", child.name, g.name)
	}
	if !slices.Contains(child.parents, g) {
		child.parents = append(child.parents, g)
	}
	return nil
}

// depth returns the group's distance from all by the longest way, and enters it and the groups
// above it in seen.
func (g *group) depth(seen map[*group]int) int {
	if d, ok := seen[g]; ok {
		return d
	}
	d := 0
	if g.name != "all" {
		d = 1
		for _, parent := range g.parents {
			d = max(d, parent.depth(seen)+1)
		}
	}
	seen[g] = d
	return d
}

func (g *group) priority() int {
	priority := 1
	for _, vars := range g.vars {
		if v := vars.Get("ansible_group_priority"); v != nil {
			if n, err := strconv.Atoi(v.Raw); err == nil {
				priority = n
				v.Take()
			}
		}
	}
	return priority
}

// depths returns every group that the host is in, directly or not, with its depth.
func (h *Host) depths() map[*group]int {
	all, ungrouped := h.inv.groups["all"], h.inv.groups["ungrouped"]
	depths := map[*group]int{all: 0}
	for g := range h.groups {
		if g != ungrouped {
			g.depth(depths)
		}
	}
	if len(depths) == 1 {
		depths[ungrouped] = 1
	}
	return depths
}

// sortedGroups returns the host's groups in the order in which their variables apply.
func (h *Host) sortedGroups() []*group {
	depths := h.depths()
	return slices.SortedFunc(maps.Keys(depths), func(a, b *group) int {
		return cmp.Or(cmp.Compare(depths[a], depths[b]), cmp.Compare(a.priority(), b.priority()), cmp.Compare(a.name, b.name))
	})
}

// In reports whether the host is in any of the groups, directly or through a child group.
func (h *Host) In(groups ...string) bool {
	for g := range h.depths() {
		if slices.Contains(groups, g.name) {
			return true
		}
	}
	return false
}

// GroupBy adds the hosts of some groups to another, as Ansible's group_by module does.
func (inv *Inventory) GroupBy(name string, members ...string) {
	for _, h := range inv.Hosts {
		if h.In(members...) {
			h.groups[inv.group(name)] = true
			h.layers = nil
		}
	}
}

// HasGroup reports whether the inventory declares any of the groups.
func (inv *Inventory) HasGroup(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return inv.groups[name] != nil })
}

// Mentions reports whether the name of any variable, or of any role in a play, holds the word.
func (inv *Inventory) Mentions(word string) bool {
	for name := range inv.names {
		if strings.Contains(name, word) {
			return true
		}
	}
	return slices.ContainsFunc(inv.plays, func(p *play) bool { return p.mentions(word) })
}
