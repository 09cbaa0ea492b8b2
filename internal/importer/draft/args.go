package draft

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

const gatesArg = "feature-gates"

// Args are a component's extra arguments.
type Args struct {
	list  []arg
	gates Gates // from any number of feature-gates arguments
}

type arg struct{ name, value string }

// pair is a name and its value, with the setting that holds them.
type pair struct {
	name, value string
	bare        bool
	from        *source.Value
}

// pairs reads the shapes in which the tools write names and values: a map, whose values may be
// lists; or a list of name=value, --name value, name: value or maps.
func pairs(v *source.Value) []pair {
	var all []pair
	for _, item := range v.List() {
		if item.Kind != source.Map {
			if text := item.Peek(); text != "" {
				all = append(all, cutPair(text, item))
			}
			continue
		}
		if name, value := item.Get("name"), item.Get("value"); v.Kind == source.List && name != nil && value != nil {
			item = &source.Value{Fields: []source.Field{{Key: name.Text(), Value: value}}}
		}
		for _, f := range item.Fields {
			if !f.Value.IsSet() && f.Value.Kind != source.List {
				all = append(all, pair{name: f.Key, from: f.Value})
			}
			for _, value := range f.Value.List() {
				if text := scalarText(value); text != "" {
					all = append(all, pair{name: f.Key, value: text, from: value})
				}
			}
		}
	}
	// A map with a mistake in its quotes arrives as text, and must not pass for one long argument.
	return slices.DeleteFunc(all, func(p pair) bool {
		malformed := !pairName.MatchString(p.name)
		if malformed {
			p.from.Skip("unreadable as names and values; check its quotes and brackets")
		}
		return malformed
	})
}

var pairName = regexp.MustCompile(`^-*\w[\w./-]*$`)

func scalarText(v *source.Value) string {
	if flag, ok := source.ParseFlag(v.Peek()); ok && v.Kind == source.Bool {
		return strconv.FormatBool(flag)
	}
	return v.Peek()
}

func cutPair(text string, from *source.Value) pair {
	i := strings.IndexAny(text, "=: \t")
	if i < 0 {
		return pair{name: text, bare: true, from: from}
	}
	value := strings.TrimSpace(text[i:])
	if value[0] == '=' || value[0] == ':' {
		value = strings.TrimSpace(value[1:])
	}
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		value = value[1 : n-1]
	}
	return pair{name: text[:i], value: value, from: from}
}

// Add adds arguments in any of the shapes that the tools use.
func (a *Args) Add(v *source.Value) {
	for _, p := range pairs(v) {
		a.add(p)
	}
	// A template is not evaluated, and an argument without its value would be dropped from among its partners.
	for _, item := range v.List() {
		for _, f := range item.Fields {
			if name := strings.TrimLeft(f.Key, "-"); f.Value.Is(source.Opaque) && pairName.MatchString(f.Key) && !source.NamesSecret(name) && item.Get("value") == nil {
				a.Need(name, f.Value)
			}
		}
	}
}

// Set adds one argument that the source has a setting of its own for.
func (a *Args) Set(name string, v *source.Value) {
	if text := scalarText(v); text != "" {
		a.add(pair{name: name, value: text, from: v})
	}
}

// Need is Set for an argument that others need: where its value cannot be read, the file asks for it.
func (a *Args) Need(name string, v *source.Value) {
	a.Set(name, v)
	if !slices.ContainsFunc(a.list, func(set arg) bool { return set.name == name }) {
		a.list = append(a.list, arg{name, FillIn})
	}
}

// SetList is Set for an argument that takes a list with commas.
func (a *Args) SetList(name string, v *source.Value) {
	if words := v.Words(); len(words) > 0 {
		a.add(pair{name: name, value: strings.Join(words, ","), from: v})
	}
}

// AddGates adds feature gates for this component alone.
func (a *Args) AddGates(v *source.Value) { a.gates.Add(v) }

func (a *Args) add(p pair) {
	name := strings.TrimLeft(p.name, "-")
	if p.bare {
		p.value = "true"
	}
	_, isFlag := source.ParseFlag(p.value)
	switch {
	case name == gatesArg:
		a.gates.addText(p.value, p.from)
	case source.NamesSecret(name) && !isFlag, source.HoldsSecret(p.value):
		p.from.Skip(source.Secret)
	default:
		p.from.Take()
		if next := (arg{name, p.value}); !slices.Contains(a.list, next) {
			a.list = append(a.list, next)
		}
	}
}

// all returns the arguments, with the feature gates as one.
func (a *Args) all() []arg {
	if len(a.gates) == 0 {
		return a.list
	}
	var gates []string
	for _, g := range a.gates {
		gates = append(gates, g.name+"="+strconv.FormatBool(g.enabled))
	}
	return append(slices.Clone(a.list), arg{gatesArg, strings.Join(gates, ",")})
}

// Gates are feature gates in the order of first mention. The last mention sets the value.
type Gates []gate

type gate struct {
	name    string
	enabled bool
}

// Add adds gates from a map, or from a list of Name=true.
func (g *Gates) Add(v *source.Value) {
	for _, p := range pairs(v) {
		g.addText(p.name+"="+p.value, p.from)
	}
}

func (g *Gates) addText(text string, from *source.Value) {
	var gates Gates
	for word := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(word) == "" {
			continue
		}
		name, value, _ := strings.Cut(word, "=")
		enabled, ok := source.ParseFlag(strings.TrimSpace(value))
		if !ok {
			from.Skip("a feature gate must be NAME=true or NAME=false")
			return
		}
		gates = append(gates, gate{strings.TrimSpace(name), enabled})
	}
	from.Take()
	for _, next := range gates {
		if i := slices.IndexFunc(*g, func(old gate) bool { return old.name == next.name }); i >= 0 {
			(*g)[i] = next
		} else {
			*g = append(*g, next)
		}
	}
}
