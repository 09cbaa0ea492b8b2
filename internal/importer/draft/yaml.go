package draft

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// The functions here build YAML nodes. Each returns nil for an empty value, and mapping leaves
// such entries out.

type entry struct {
	key   string
	value *yaml.Node
}

func mapping(entries ...entry) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range entries {
		if e.value != nil {
			n.Content = append(n.Content, quoted(e.key), e.value)
		}
	}
	if len(n.Content) == 0 {
		return nil
	}
	return n
}

// quoted returns text that stays text: the encoder adds quotes wherever they are needed.
func quoted(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(text, "\ufffd")}
	if strings.ContainsFunc(text, notPrintable) || text == "<<" {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func line(l Line) *yaml.Node {
	if l.Value == "" {
		return nil
	}
	n := quoted(l.Value)
	n.LineComment = OneLine(l.Comment)
	return n
}

func text(value string) *yaml.Node { return line(Line{Value: value}) }

func plain(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

func when(condition bool, n *yaml.Node) *yaml.Node {
	if !condition {
		return nil
	}
	return n
}

// lines returns one value as it is, and several as a list.
func lines(all []Line) *yaml.Node {
	if len(all) == 1 {
		return line(all[0])
	}
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, l := range all {
		n.Content = append(n.Content, line(l))
	}
	return when(len(all) > 0, n)
}

func list(items []string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		n.Content = append(n.Content, quoted(item))
	}
	if len(strings.Join(items, ", ")) <= 60 {
		n.Style = yaml.FlowStyle
	}
	return when(len(items) > 0, n)
}

func sorted(m map[string]string) *yaml.Node {
	var entries []entry
	for _, key := range slices.Sorted(maps.Keys(m)) {
		entries = append(entries, entry{key, quoted(m[key])})
	}
	return mapping(entries...)
}

func tree(v *source.Value) *yaml.Node {
	switch v.Kind {
	case source.Map:
		var entries []entry
		for _, f := range v.Fields {
			entries = append(entries, entry{f.Key, tree(f.Value)})
		}
		return mapping(entries...)
	case source.List:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Items {
			n.Content = append(n.Content, tree(item))
		}
		return n
	case source.Number, source.Bool:
		return plain(v.Raw)
	}
	return quoted(v.Raw)
}

// yaml returns the arguments as a map, or as a list if a name occurs twice.
func (a *Args) yaml() *yaml.Node {
	var entries []entry
	var items []string
	names := map[string]bool{}
	for _, arg := range a.all() {
		value := quoted(arg.value)
		if n, err := strconv.Atoi(arg.value); err == nil && strconv.Itoa(n) == arg.value || arg.value == "true" || arg.value == "false" {
			value = plain(arg.value)
		}
		if strings.HasPrefix(arg.value, "/") {
			value.LineComment = "no file is copied: if the component reads this one, add it under defaults.files"
		}
		entries, items = append(entries, entry{arg.name, value}), append(items, arg.name+"="+arg.value)
		names[arg.name] = true
	}
	if len(names) < len(items) {
		return list(items)
	}
	return mapping(entries...)
}

func (g Gates) yaml() *yaml.Node {
	var entries []entry
	for _, gate := range g {
		entries = append(entries, entry{gate.name, plain(strconv.FormatBool(gate.enabled))})
	}
	return mapping(entries...)
}

func notPrintable(r rune) bool { return !unicode.IsPrint(r) }

// OneLine makes text safe for a comment or a terminal, since names from the source may hold line
// breaks and control characters.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if notPrintable(r) {
			return '?'
		}
		return r
	}, text)
}
