package schema

import (
	"fmt"
	"strings"
)

// reference returns the manual's page of keys, in Markdown.
func reference() string {
	var page strings.Builder
	page.WriteString("<!-- Made from generator/internal/schema/keys.go by: go test ./generator/internal/schema -update -->\n\n")
	page.WriteString("# Keys of the cluster file\n\n")
	page.WriteString("[The cluster file](cluster-file.md) gives the rules that span keys. `rekindle schema` prints this\n")
	page.WriteString("reference as a JSON Schema. Where a list of text is due, a single value will do.\n")

	const header = "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"
	page.WriteString("\n## Cluster\n\n" + header)
	writeRows(&page, "", root.keys)
	page.WriteString("\n## Node\n\nEach of these may stand in an entry of `nodes` or in `defaults`.\n\n" + header)
	writeRows(&page, "", nodeKeys)
	page.WriteString("\n## Pool\n\nAn entry of [`pools`](pools.md) has these, and any node key but " + strings.Join(notInPools(), ", ") + ".\n\n" + header)
	writeRows(&page, "", poolKeys)
	return page.String()
}

func writeRows(page *strings.Builder, prefix string, keys []*key) {
	for _, k := range keys {
		name := prefix + k.name
		if k.shape == object && !k.machine {
			writeRows(page, name+".", k.keys)
			continue
		}
		fallback := k.fallback.String()
		if k.required || k.neededByNode() {
			fallback = "required"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", name, k.form(), fallback, k.doc)
		switch {
		case k.elem == node, k.elem == pool:
		case k.shape == list:
			writeRows(page, name+"[].", k.elem.keys)
		case k.shape == table:
			writeRows(page, name+".HOST.", k.elem.keys)
		}
	}
}

// form describes the values that a key takes.
func (k *key) form() string {
	if k.values != nil {
		return "`" + strings.Join(k.values, "`, `") + "`"
	}
	switch k.shape {
	case boolean:
		return "boolean"
	case integer:
		return fmt.Sprintf("%d to %d", k.min, k.max)
	case object, table, foreign:
		return "map"
	case list:
		if k.elem.scalar() {
			return "list of " + k.elem.form()
		}
		return "list"
	case args:
		return "map or list"
	case line, text, binary:
	}
	return "text"
}

// notInPools lists those keys for the manual.
func notInPools() []string {
	var names []string
	for _, k := range nodeKeys {
		if pool.child(k.name) == nil {
			names = append(names, "`"+k.name+"`")
		}
	}
	return names
}
