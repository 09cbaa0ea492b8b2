package encode

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/vcontext/path"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
)

// mostModels bounds the memory for a cluster whose nodes are all different.
const mostModels = 16

// Models saves translating the Ignition configs of like nodes, which would take most of the time. Two are
// alike if their Butane sources differ only in the texts of files and units. The first goes through Butane
// and Ignition's validator, and the others are that one with their own texts.
//
// The zero value is ready for use, by several goroutines. A nil one translates each config.
type Models struct {
	mu      sync.Mutex
	byShape map[string]*model
}

// model is a config, cut at its texts.
type model struct {
	parts []part
	end   []byte
}

type part struct {
	// before is all since the last text.
	before []byte
	slot
	// text is the model's own, and quoted is how that stands in a config.
	text   string
	quoted []byte
}

// slot is the place of a text in a source: a file's "inline" or "source", or a unit's "contents".
type slot struct{ key, name string }

// split takes a source apart into its texts and all the rest.
func split(source document.Map) (shape string, texts map[slot]string, err error) {
	texts = map[slot]string{}
	without := func(holder document.Map, name any, key string) document.Map {
		text, isText := holder[key].(string)
		if !isText || text == "" {
			return holder
		}
		texts[slot{key, fmt.Sprint(name)}], holder = text, maps.Clone(holder)
		holder[key] = document.Map{} // which Butane takes from no user
		return holder
	}
	rest := maps.Clone(source)
	strip := func(section, list string, bare func(document.Map) document.Map) {
		entries, _ := document.Lookup(source, section, list).([]any)
		parent, isMap := source[section].(document.Map)
		if !isMap {
			return
		}
		entries, parent = slices.Clone(entries), maps.Clone(parent)
		for i, entry := range entries {
			if fields, ok := entry.(document.Map); ok {
				entries[i] = bare(fields)
			}
		}
		parent[list], rest[section] = entries, parent
	}
	strip("systemd", "units", func(unit document.Map) document.Map { return without(unit, unit["name"], "contents") })
	strip("storage", "files", func(file document.Map) document.Map {
		// Anything beside the text, such as its compression or its hash, depends on it.
		if contents, ok := file["contents"].(document.Map); ok && len(contents) == 1 {
			file = maps.Clone(file)
			file["contents"] = without(without(contents, file["path"], "inline"), file["path"], "source")
		}
		return file
	})
	text, err := json.Marshal(rest)
	return string(text), texts, err
}

func (m *Models) config(source document.Map) ([]byte, error) {
	shape, texts, err := split(source)
	if err != nil {
		return nil, err
	}
	if like := m.get(shape); like != nil {
		if text, ok := like.with(texts); ok {
			return text, nil
		}
	}
	config, err := translate(source)
	if err != nil {
		return nil, err
	}
	if m != nil {
		m.put(shape, newModel(config, texts))
	}
	return marshal(config)
}

func (m *Models) get(shape string) *model {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byShape[shape]
}

func (m *Models) put(shape string, made *model) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byShape == nil || len(m.byShape) >= mostModels {
		m.byShape = map[string]*model{}
	}
	m.byShape[shape] = made
}

// newModel returns nil if Butane has not put each text where it is expected, as it is expected.
func newModel(config types.Config, texts map[slot]string) *model {
	config.Storage.Files, config.Systemd.Units = slices.Clone(config.Storage.Files), slices.Clone(config.Systemd.Units)
	var m model
	mark := "\x00"
	take := func(at slot, value **string) {
		if text, has := texts[at]; has && *value != nil && **value == at.value(text) {
			m.parts, *value = append(m.parts, part{slot: at, text: text, quoted: quote(**value)}), &mark
		}
	}
	// This is the order in which they are written.
	for i, f := range config.Storage.Files {
		take(slot{"inline", f.Path}, &config.Storage.Files[i].Contents.Source)
		take(slot{"source", f.Path}, &config.Storage.Files[i].Contents.Source)
	}
	for i, u := range config.Systemd.Units {
		take(slot{"contents", u.Name}, &config.Systemd.Units[i].Contents)
	}
	marked, err := marshal(config)
	pieces := bytes.Split(marked, quote(mark))
	if err != nil || len(m.parts) != len(texts) || len(pieces) != len(texts)+1 {
		return nil
	}
	for i := range m.parts {
		m.parts[i].before = pieces[i]
	}
	m.end = pieces[len(texts)]
	return &m
}

// with returns false if Ignition would refuse a text, and leaves it to Butane to say why.
func (m *model) with(texts map[slot]string) (_ []byte, ok bool) {
	pieces := make([][]byte, 0, 2*len(m.parts)+1)
	for _, p := range m.parts {
		if text := texts[p.slot]; text != p.text {
			if !p.accepts(text) {
				return nil, false
			}
			p.quoted = quote(p.value(text))
		}
		pieces = append(pieces, p.before, p.quoted)
	}
	return bytes.Join(append(pieces, m.end), nil), true
}

func (s slot) accepts(text string) bool {
	switch s.key {
	case "contents":
		return !types.Unit{Name: s.name, Contents: &text}.Validate(path.ContextPath{}).IsFatal()
	case "source":
		return !types.Resource{Source: &text}.Validate(path.ContextPath{}).IsFatal()
	}
	return true
}

// value is what Butane makes of a text. An inline one becomes the shorter of two kinds of data URL.
func (s slot) value(text string) string {
	if s.key != "inline" {
		return text
	}
	const unreserved, digits = "-_.!~*'()", "0123456789ABCDEF"
	escaped := append(make([]byte, 0, 2*len(text)), "data:,"...)
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte(unreserved, c) >= 0 {
			escaped = append(escaped, c)
		} else {
			escaped = append(escaped, '%', digits[c>>4], digits[c&15])
		}
	}
	if prefix := "data:;base64,"; len(prefix)+base64.StdEncoding.EncodedLen(len(text)) < len(escaped) {
		return prefix + base64.StdEncoding.EncodeToString([]byte(text))
	}
	return string(escaped)
}
