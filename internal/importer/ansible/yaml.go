package ansible

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// isInventory tells a YAML inventory from a file of variables.
func isInventory(doc *source.Value) bool {
	return slices.ContainsFunc(doc.Fields, func(f source.Field) bool {
		return f.Value.Is(source.Map) && (f.Value.Get("hosts") != nil || f.Value.Get("children") != nil) ||
			f.Key == "all" && f.Value.Get("vars") != nil
	})
}

func (inv *Inventory) readYAML(doc *source.Value) error {
	for _, f := range doc.Fields {
		if err := inv.readGroup(f.Key, f.Value); err != nil {
			return err
		}
	}
	return nil
}

func (inv *Inventory) readGroup(name string, body *source.Value) error {
	if body.Kind != source.Map && body.Kind != source.Null {
		inv.ledger.Omit(body.Pos, name, "this is not a group, so Ansible ignores it too")
		return nil
	}
	g := inv.group(name)
	for _, section := range body.Fields {
		entries := section.Value
		if !slices.Contains([]string{"vars", "children", "hosts"}, section.Key) {
			inv.ledger.Omit(entries.Pos, section.Key, "a group has only hosts, children and vars, so Ansible ignores it too")
			continue
		}
		if entries.Kind == source.String && section.Key != "vars" {
			entries = mapOf(entries.Raw, &source.Value{Pos: entries.Pos})
		}
		if entries.Kind != source.Map && entries.Kind != source.Null {
			return entries.Pos.Errorf("%s must be a map; write each entry as NAME: without a dash", section.Key)
		}
		if section.Key == "vars" {
			g.vars = append(g.vars, inv.record(entries))
			continue
		}
		for _, f := range entries.Fields {
			if err := inv.readMember(g, section.Key, f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (inv *Inventory) readMember(g *group, section string, f source.Field) error {
	if section == "children" {
		if err := g.addChild(inv.group(f.Key), f.Value.Pos); err != nil {
			return err
		}
		return inv.readGroup(f.Key, f.Value)
	}
	if f.Value.IsSet() && f.Value.Kind != source.Map {
		return f.Value.Pos.Errorf("a host's variables must be a map; write each as NAME: VALUE")
	}
	return inv.addHosts(f.Key, f.Value.Pos, g, f.Value)
}
