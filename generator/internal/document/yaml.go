package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// YAML returns the map with its keys sorted, written so that YAML 1.1, which cloud-init and
// Kubernetes read, and YAML 1.2 agree on every value.
func YAML(m Map) ([]byte, error) {
	root, err := Node(m)
	if err != nil {
		return nil, err
	}
	out, err := yaml.Dump(root, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err != nil {
		return nil, fmt.Errorf("writing YAML: %w", err)
	}
	return out, nil
}

// Node returns a value as a YAML tree.
func Node(value any) (*yaml.Node, error) {
	switch v := value.(type) {
	case nil:
		return plain("null"), nil
	case bool, int, int64:
		return plain(fmt.Sprint(v)), nil
	case json.Number:
		if _, err := v.Int64(); err == nil {
			return plain(v.String()), nil
		}
		f, err := v.Float64()
		return fraction(f), err
	case float64:
		return fraction(v), nil
	case string:
		if !utf8.ValidString(v) {
			return nil, errors.New("writing YAML: a text is not UTF-8")
		}
		return text(v), nil
	case []string:
		// Such a list is a command or a few names, which read best on one line.
		list, err := Node(List(v))
		if err == nil {
			list.Style = yaml.FlowStyle
		}
		return list, err
	case []any:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v {
			child, err := Node(item)
			if err != nil {
				return nil, err
			}
			list.Content = append(list.Content, child)
		}
		return list, nil
	case Map:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.SortedFunc(maps.Keys(v), compareKeys) {
			child, err := Node(v[key])
			if err != nil {
				return nil, err
			}
			mapping.Content = append(mapping.Content, text(key), child)
		}
		return mapping, nil
	}
	return nil, fmt.Errorf("writing YAML: cannot write a %T", value)
}

// leadingKeys say what a map is, so a reader wants them before its long contents.
var leadingKeys = []string{"apiVersion", "kind", "variant", "version", "name", "path", "mode", "permissions"}

func compareKeys(a, b string) int {
	i, j := slices.Index(leadingKeys, a), slices.Index(leadingKeys, b)
	switch {
	case i >= 0 && j >= 0:
		return i - j
	case i != j:
		return j - i
	}
	return strings.Compare(a, b)
}

func plain(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// fraction avoids exponents and always has a point, without which YAML 1.1 sees no float.
func fraction(f float64) *yaml.Node {
	digits := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return plain(digits)
}

func text(s string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	switch {
	case isWord(s):
	case isBlock(s):
		node.Style = yaml.LiteralStyle
	default:
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// isWord reports whether every version of YAML reads s as text when it is not quoted.
func isWord(s string) bool {
	for i, c := range s {
		starts := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '/'
		if !starts && (i == 0 || !strings.ContainsRune("0123456789_.-", c)) {
			return false
		}
	}
	return !slices.Contains([]string{"", "y", "n", "yes", "no", "on", "off", "true", "false", "null"}, strings.ToLower(s))
}

// isBlock reports whether s is lines of plain ASCII, for which a literal block needs none of the
// indentation and chomping hints that parsers disagree on.
func isBlock(s string) bool {
	return strings.HasSuffix(s, "\n") && !strings.HasSuffix(s, "\n\n") && s[0] > ' ' &&
		!strings.ContainsFunc(s, func(c rune) bool { return c != '\n' && (c < ' ' || c > '~') })
}
