package ansible

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

const maxNesting = 50

var (
	number      = regexp.MustCompile(`^[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|[1-9]\d*|0+)`)
	constant    = regexp.MustCompile(`^(?:True|False|None|true|false|null)\b`)
	stringStart = regexp.MustCompile(`^([uUbBrR]?)(['"])`)
)

// literal parses the Python literals that inventories hold: strings, numbers, constants, lists,
// tuples and dictionaries. Its methods return nil for anything else.
type literal struct {
	rest string
	pos  source.Pos
	json bool // also accept true, false and null
}

func parseLiteral(text string, pos source.Pos, json bool) *source.Value {
	p := &literal{rest: text, pos: pos, json: json}
	v := p.value(0)
	if v != nil && p.eat(",") {
		items := []*source.Value{v}
		for !p.atEnd() {
			item := p.value(0)
			if item == nil || !p.eat(",") && !p.atEnd() {
				return nil
			}
			items = append(items, item)
		}
		v = &source.Value{Kind: source.List, Items: items, Pos: pos}
	}
	if !p.atEnd() {
		return nil
	}
	return v
}

func (p *literal) atEnd() bool {
	p.eat("")
	return p.rest == "" || p.rest[0] == '#'
}

func (p *literal) eat(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " \t\n"), token)
	return found
}

func (p *literal) value(depth int) *source.Value {
	switch {
	case depth > maxNesting:
		return nil
	case p.eat("["):
		return p.collection(source.List, "]", depth)
	case p.eat("{"):
		return p.collection(source.Map, "}", depth)
	case p.eat("("):
		start := p.rest
		v := p.collection(source.List, ")", depth)
		// Without a comma, parentheses only group.
		if v != nil && len(v.Items) == 1 && !strings.HasSuffix(strings.TrimRight(start[:len(start)-len(p.rest)-1], " \t"), ",") {
			return v.Items[0]
		}
		return v
	case stringStart.MatchString(p.rest):
		return p.text()
	}
	v := &source.Value{Kind: source.Number, Raw: number.FindString(p.rest), Pos: p.pos}
	if v.Raw == "" {
		v.Kind, v.Raw = source.Bool, constant.FindString(p.rest)
		if v.Raw == "" || !p.json && v.Raw == strings.ToLower(v.Raw) {
			return nil
		}
	}
	p.rest = p.rest[len(v.Raw):]
	if v.Raw == "None" || v.Raw == "null" {
		v.Kind, v.Raw = source.Null, ""
	}
	return v
}

func (p *literal) collection(kind source.Kind, end string, depth int) *source.Value {
	v := &source.Value{Kind: kind, Pos: p.pos}
	for !p.eat(end) {
		item := p.value(depth + 1)
		if item == nil {
			return nil
		}
		if kind == source.List {
			v.Items = append(v.Items, item)
		} else {
			if item.Kind == source.List || item.Kind == source.Map || !p.eat(":") {
				return nil
			}
			value := p.value(depth + 1)
			if value == nil {
				return nil
			}
			v.Put(item.Raw, value)
		}
		if !p.eat(",") && !strings.HasPrefix(p.rest, end) {
			return nil
		}
	}
	return v
}

// text reads a string, or several side by side, which Python joins.
func (p *literal) text() *source.Value {
	var b strings.Builder
	for m := stringStart.FindStringSubmatch(p.rest); m != nil; m = stringStart.FindStringSubmatch(p.rest) {
		raw, quote := strings.EqualFold(m[1], "r"), m[2]
		s := p.rest[len(m[0]):]
		for !strings.HasPrefix(s, quote) {
			switch {
			case len(s) < 2:
				return nil
			case s[0] != '\\':
				b.WriteByte(s[0])
				s = s[1:]
			case !raw && (s[1] == '\'' || s[1] == '"'):
				b.WriteByte(s[1])
				s = s[2:]
			default:
				if r, _, tail, err := strconv.UnquoteChar(s, 0); err == nil && !raw {
					b.WriteRune(r)
					s = tail
				} else {
					b.WriteString(s[:2])
					s = s[2:]
				}
			}
		}
		p.rest = strings.TrimLeft(s[1:], " \t")
	}
	return &source.Value{Kind: source.String, Raw: b.String(), Pos: p.pos}
}
