package ansible

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// Bounds on resolving one variable, whose references may loop or multiply.
const (
	maxSteps      = 20_000
	maxReferences = 30
	maxText       = 64 << 10
)

const (
	notPlain = "only Ansible can work out this template or lookup"
	tooDeep  = "its references loop or expand too far"
)

var (
	expression = regexp.MustCompile(`(?s)\{\{-?(.*?)-?\}\}`)
	reference  = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+|\[\d+\]|\['[^']*'\]|\["[^"]*"\])*$`)
	pathStep   = regexp.MustCompile(`'([^']*)'|"([^"]*)"|(\w+)`)
)

// resolver replaces plain references such as {{ name }}, {{ name.key }} and
// {{ hostvars['host'].name }}. Any other template makes its value opaque.
type resolver struct{ budget int }

func (r *resolver) resolve(h *Host, v *source.Value, depth int) *source.Value {
	if v == nil {
		return nil
	}
	if r.budget--; r.budget < 0 || depth > maxReferences {
		return opaque(v, tooDeep)
	}
	out := &source.Value{Kind: v.Kind, Raw: v.Raw, Pos: v.Pos, From: []*source.Value{v}}
	for _, item := range v.Items {
		out.Items = append(out.Items, r.resolve(h, item, depth))
	}
	for _, f := range v.Fields {
		out.Fields = append(out.Fields, source.Field{Key: f.Key, Value: r.resolve(h, f.Value, depth)})
	}
	if v.Kind != source.String {
		return out
	}
	if strings.Contains(v.Raw, "{%") || strings.Contains(v.Raw, "{#") {
		return opaque(v, notPlain)
	}
	// JSON in an INI file is no Python literal, so it arrives as text.
	if parsed := parseLiteral(v.Raw, v.Pos, true); parsed.Is(source.List) && v.Raw[0] == '[' || parsed.Is(source.Map) {
		v.Kind, v.Raw, v.Items, v.Fields = parsed.Kind, "", parsed.Items, parsed.Fields
		return r.resolve(h, v, depth)
	}
	return r.substitute(h, v, out, depth)
}

func (r *resolver) substitute(h *Host, v, out *source.Value, depth int) *source.Value {
	var text strings.Builder
	end := 0
	for _, m := range expression.FindAllStringSubmatchIndex(v.Raw, -1) {
		target, reason := r.follow(h, strings.TrimSpace(v.Raw[m[2]:m[3]]), depth)
		whole := strings.TrimSpace(v.Raw) == v.Raw[m[0]:m[1]]
		switch {
		case reason != "":
			return opaque(v, reason)
		case target.Kind == source.Opaque:
			return opaque(v, target.Raw)
		case target.Kind == source.List || target.Kind == source.Map:
			if !whole {
				return opaque(v, notPlain)
			}
			// What becomes of the parts is recorded where they are written.
			v.Take()
			return target
		case whole:
			out.Kind = target.Kind
		}
		text.WriteString(v.Raw[end:m[0]] + target.Raw)
		if end = m[1]; text.Len() > maxText {
			return opaque(v, tooDeep)
		}
		out.From = append(out.From, target)
	}
	if strings.Contains(v.Raw[end:], "{{") {
		return opaque(v, notPlain)
	}
	out.Raw = text.String() + v.Raw[end:]
	return out
}

// follow returns the resolved value that an expression refers to, or the reason why not.
func (r *resolver) follow(h *Host, expr string, depth int) (*source.Value, string) {
	expr = strings.TrimPrefix(expr, "hostvars[inventory_hostname].")
	if !reference.MatchString(expr) {
		return nil, notPlain
	}
	var steps []string
	for _, m := range pathStep.FindAllStringSubmatch(expr, -1) {
		step := m[1] + m[2] + m[3]
		if source.NamesSecret(step) {
			return nil, "it refers to a secret, and " + source.Secret
		}
		steps = append(steps, step)
	}
	if steps[0] == "hostvars" && len(steps) > 2 && h.inv.hosts[steps[1]] != nil {
		h, steps = h.inv.hosts[steps[1]], steps[2:]
	}
	v := r.resolve(h, h.raw(steps[0]), depth+1)
	switch short, _, _ := strings.Cut(h.Name, "."); {
	case steps[0] == "inventory_hostname", steps[0] == "ansible_host" && v == nil:
		v = source.Literal(h.Name)
	case steps[0] == "inventory_hostname_short":
		v = source.Literal(short)
	}
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && v.Is(source.List) && i >= 0 && i < len(v.Items) {
			v = v.Items[i]
		} else {
			v = v.Get(step)
		}
	}
	if v == nil {
		return nil, "it refers to a fact or a variable that these files do not set"
	}
	return v, ""
}

func opaque(v *source.Value, reason string) *source.Value {
	return &source.Value{Kind: source.Opaque, Raw: reason, Pos: v.Pos, From: []*source.Value{v}}
}
