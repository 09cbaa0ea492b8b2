package load

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// People paste butane and cloudConfig from files that Butane or cloud-init would read. This file
// rewrites what those programs read in a way of their own, so that a plan can carry it as JSON.

// mapped returns a copy of a map or a list with each child replaced. Aliases share values, so none is
// changed in place. The key of a list's item is empty.
func mapped(v *spec.Value, replace func(key string, child *spec.Value) *spec.Value) *spec.Value {
	out := *v
	out.Fields, out.Items = slices.Clone(v.Fields), slices.Clone(v.Items)
	for i, f := range out.Fields {
		out.Fields[i].Value = replace(f.Key, f.Value)
	}
	for i, item := range out.Items {
		out.Items[i] = replace("", item)
	}
	return &out
}

func (l *loader) adaptFragments(document *spec.Value) *spec.Value {
	// Nodes that share a fragment through an alias go on sharing it.
	done := map[spec.Field]*spec.Value{}
	machine := func(key string, v *spec.Value) *spec.Value {
		adapt := map[string]func(*spec.Value) *spec.Value{"butane": l.butane, "cloudConfig": cloudConfig}[key]
		if adapt == nil {
			return v
		}
		id := spec.Field{Key: key, Value: v}
		if done[id] == nil {
			done[id] = adapt(v)
		}
		return done[id]
	}
	return mapped(document, func(key string, v *spec.Value) *spec.Value {
		switch key {
		case "defaults":
			return mapped(v, machine)
		case "nodes", "pools":
			return mapped(v, func(_ string, entry *spec.Value) *spec.Value { return mapped(entry, machine) })
		}
		return v
	})
}

// yaml11 are the words that cloud-init's YAML takes for true and false, beside those two.
var yaml11 = map[string]bool{
	"yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func cloudConfig(v *spec.Value) *spec.Value {
	if truth, is := yaml11[v.Text]; is && v.Bare {
		return &spec.Value{Kind: spec.Bool, Bool: truth, Text: v.Text, Pos: v.Pos}
	}
	if content := v.Get("content"); content != nil && content.Binary {
		encoding := "b64"
		switch was := strings.ToLower(textOr(v.Get("encoding"), "")); {
		case strings.Contains(was, "64"):
			return v // its bytes are text
		case strings.HasPrefix(was, "gz"):
			encoding = "gz+b64"
		}
		v = with(with(v, "content", textAt(base64.StdEncoding.EncodeToString([]byte(content.Text)), content.Pos)), "encoding", textAt(encoding, content.Pos))
	}
	return mapped(v, func(key string, child *spec.Value) *spec.Value {
		if key == "runcmd" || key == "bootcmd" {
			return child // cloud-init takes only words there
		}
		return cloudConfig(child)
	})
}

func textAt(text string, pos spec.Pos) *spec.Value {
	return &spec.Value{Kind: spec.String, Text: text, Pos: pos}
}

// with returns a copy of a map in which a key has a value, or with nil is gone.
func with(m *spec.Value, key string, value *spec.Value) *spec.Value {
	out := *m
	out.Fields = slices.DeleteFunc(slices.Clone(m.Fields), func(f spec.Field) bool { return f.Key == key })
	if value != nil {
		out.Fields = append(out.Fields, spec.Field{Key: key, Value: value, Pos: value.Pos})
	}
	return &out
}

// butane puts the local files in, which Butane would read from its --files-dir.
func (l *loader) butane(v *spec.Value) *spec.Value {
	read := func(name *spec.Value) string {
		data, _ := l.readFile(name.Text, name.Pos) // it reports what is wrong
		return string(data)
	}
	if name := v.Get("local"); name != nil && name.Kind == spec.String && v.Get("source") == nil && v.Get("inline") == nil {
		v = with(with(v, "local", nil), "source", textAt("data:;base64,"+base64.StdEncoding.EncodeToString([]byte(read(name))), name.Pos))
	}
	if name := v.Get("contents_local"); name != nil && name.Kind == spec.String && v.Get("contents") == nil {
		v = with(with(v, "contents_local", nil), "contents", textAt(read(name), name.Pos))
	}
	if names := v.Get("ssh_authorized_keys_local"); names != nil && names.Kind == spec.List {
		keys := &spec.Value{Kind: spec.List, Pos: names.Pos, Items: slices.Clone(items(v.Get("ssh_authorized_keys")))}
		for _, name := range names.Items {
			for line := range strings.Lines(read(name)) {
				if line = strings.TrimSpace(line); line != "" {
					keys.Items = append(keys.Items, textAt(line, name.Pos))
				}
			}
		}
		v = with(with(v, "ssh_authorized_keys_local", nil), "ssh_authorized_keys", keys)
	}
	if trees := v.Get("trees"); trees != nil && len(trees.Items) > 0 {
		l.Error(trees.Pos, "Rekindle does not read Butane's trees", "list each file under storage.files, with contents.local")
		v = with(v, "trees", nil)
	}
	return mapped(v, func(_ string, child *spec.Value) *spec.Value { return l.butane(child) })
}
