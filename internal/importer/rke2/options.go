package rke2

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// options are maps of settings that the role writes into one file, in order.
type options []*source.Value

func (o options) each(key string, use func(*source.Value)) {
	for _, settings := range o {
		use(settings.Get(key))
	}
}

func (o options) last(key string) *source.Value {
	var values []*source.Value
	o.each(key, func(v *source.Value) { values = append(values, v) })
	slices.Reverse(values)
	return source.First(values...)
}

// optionParser reads settings out of lines of text, and enters each in the ledger in the place of
// its line. A line that many hosts share is entered once.
type optionParser struct {
	ledger *source.Ledger
	seen   map[optionKey]*source.Value
}

type optionKey struct {
	pos  source.Pos
	text string
}

// options reads a list of lines of RKE2's config.yaml, or of maps.
func (p *optionParser) options(name string, list *source.Value) options {
	var all options
	items := list.List()
	for i := 0; i < len(items); i++ {
		item := items[i]
		switch item.Kind {
		case source.Map:
			all = append(all, item)
		case source.Opaque:
			item.Peek()
			// A node-ip that comes from a fact must not fall back to the address that Ansible logs in to.
			if written := item.From; len(written) > 0 && strings.HasPrefix(written[0].Raw, "node-ip") {
				all = append(all, &source.Value{Kind: source.Map, Fields: []source.Field{{Key: "node-ip", Value: item}}})
			}
		default:
			lines := []*source.Value{item}
			for ; i+1 < len(items) && continues(items[i+1]); i++ {
				lines = append(lines, items[i+1])
			}
			all = append(all, p.parse(name, lines, readYAML))
		}
	}
	return all
}

func continues(line *source.Value) bool {
	return line.Kind == source.String && (strings.HasPrefix(line.Raw, " ") || strings.HasPrefix(line.Raw, "- "))
}

// environment reads a list of NAME=VALUE.
func (p *optionParser) environment(list *source.Value) options {
	var all options
	for _, item := range list.List() {
		if item.Kind == source.String {
			all = append(all, p.parse("rke2_environment_options", []*source.Value{item}, readVariable))
			continue
		}
		item.Peek()
		// A proxy whose password comes from a vault is still asked for.
		if item.Kind == source.Opaque && len(item.From) > 0 {
			if name, _, ok := strings.Cut(item.From[0].Raw, "="); ok {
				all = append(all, &source.Value{Kind: source.Map, Fields: []source.Field{{Key: name, Value: item}}})
			}
		}
	}
	return all
}

func (p *optionParser) parse(name string, lines []*source.Value, read func(string) *source.Value) *source.Value {
	key := optionKey{pos: lines[0].Pos}
	for _, line := range lines {
		key.text += fmt.Sprintln(line.Raw)
	}
	settings, seen := p.seen[key]
	if !seen {
		settings = read(key.text)
		if !settings.Is(source.Map) {
			settings = nil
		}
		place(settings, key.pos)
		p.seen[key] = settings
		p.ledger.Add(name+".", settings)
	}
	for _, line := range lines {
		if line.Skip("the line is not a setting with a name and a value"); settings != nil {
			line.Take()
		}
	}
	return settings
}

func readYAML(text string) *source.Value {
	doc, err := source.File{Text: text}.Document()
	if err != nil {
		return nil
	}
	return doc
}

func readVariable(text string) *source.Value {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return nil
	}
	value = strings.Trim(strings.TrimSpace(value), `"'`)
	return &source.Value{Kind: source.Map, Fields: []source.Field{{Key: strings.TrimSpace(name), Value: source.Literal(value)}}}
}

func place(v *source.Value, pos source.Pos) {
	if v == nil {
		return
	}
	v.Pos = pos
	for _, item := range v.Items {
		place(item, pos)
	}
	for _, f := range v.Fields {
		place(f.Value, pos)
	}
}
