package yamltree

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// maxFindings ends the reading of a file that is wrong all over.
const maxFindings = 1000

// builder turns the parser's nodes into values. An alias shares its anchor's value, but is charged
// at full size, because later steps walk it once for each use.
type builder struct {
	file          string
	findings      *spec.Findings
	anchors       map[*yaml.Node]*built
	values, bytes int
	stopped       bool
}

type built struct {
	value                 *spec.Value
	values, bytes, height int
}

func (b *builder) pos(n *yaml.Node) spec.Pos {
	return spec.Pos{File: b.file, Line: n.Line, Column: n.Column}
}

func (b *builder) refuse(n *yaml.Node, cause, remedy string) *spec.Value {
	if !b.stopped {
		b.findings.Error(b.pos(n), cause, remedy)
	}
	b.stopped = b.stopped || len(*b.findings) > maxFindings
	return &spec.Value{Refused: true, Pos: b.pos(n)}
}

func (b *builder) stop(n *yaml.Node, cause, remedy string) (*spec.Value, int) {
	value := b.refuse(n, cause, remedy)
	b.stopped = true
	return value, 0
}

// build returns a node's value and the number of levels below it.
func (b *builder) build(n *yaml.Node, depth int) (*spec.Value, int) {
	if n.Kind == yaml.AliasNode {
		return b.alias(n, depth)
	}
	if depth > MaxDepth {
		return b.stop(n, tooDeep, "flatten them")
	}
	values, bytes := b.values, b.bytes
	b.values++
	b.bytes += len(n.Value)
	var value *spec.Value
	height := 0
	switch {
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		value = b.refuse(n, "the value has a YAML tag, which Rekindle does not evaluate", "write the value itself, in quotes if it starts with !")
	case n.Kind == yaml.MappingNode:
		value, height = b.mapping(n, depth)
	case n.Kind == yaml.SequenceNode:
		value, height = b.sequence(n, depth)
	default:
		value = b.scalar(n)
	}
	if n.Anchor != "" {
		b.anchors[n] = &built{value: value, values: b.values - values, bytes: b.bytes - bytes, height: height}
	}
	return value, height
}

func (b *builder) alias(n *yaml.Node, depth int) (*spec.Value, int) {
	target, ok := b.anchors[n.Alias]
	if !ok {
		return b.stop(n, "the alias refers to a value that holds it", "remove the alias")
	}
	b.values += target.values
	b.bytes += target.bytes
	if b.values > MaxExpandedValues || b.bytes > MaxExpandedBytes {
		return b.stop(n, fmt.Sprintf("aliases expand to more than the limit of %d values or %d MiB", MaxExpandedValues, MaxExpandedBytes>>20), "move what nodes share to defaults")
	}
	if depth+target.height > MaxDepth {
		return b.stop(n, tooDeep, "flatten them")
	}
	return target.value, target.height
}

func (b *builder) sequence(n *yaml.Node, depth int) (*spec.Value, int) {
	list := &spec.Value{Kind: spec.List, Pos: b.pos(n), Items: make([]*spec.Value, 0, len(n.Content))}
	height := 0
	for _, child := range n.Content {
		if b.stopped {
			break
		}
		item, below := b.build(child, depth+1)
		list.Items, height = append(list.Items, item), max(height, below+1)
	}
	return list, height
}

func (b *builder) mapping(n *yaml.Node, depth int) (*spec.Value, int) {
	m := &spec.Value{Kind: spec.Map, Pos: b.pos(n)}
	seen := map[string]int{}
	var merges []*spec.Value
	height := 0
	for i := 0; i+1 < len(n.Content) && !b.stopped; i += 2 {
		keyNode := n.Content[i]
		key, _ := b.build(keyNode, depth+1)
		value, below := b.build(n.Content[i+1], depth+1)
		height = max(height, below+1)
		first, repeated := seen[key.Text]
		switch {
		case key.Refused:
		case key.Kind == spec.Map || key.Kind == spec.List:
			b.refuse(keyNode, "a key must be text, and this is "+key.Kind.String(), "fill in any {{ template }}, or put quotes round a value that starts with a bracket")
			return &spec.Value{Refused: true, Pos: m.Pos}, height
		case keyNode.ShortTag() == "!!merge" && value.Kind == spec.List:
			merges = append(merges, value.Items...)
		case keyNode.ShortTag() == "!!merge":
			merges = append(merges, value)
		case repeated:
			b.refuse(keyNode, fmt.Sprintf("the key %.80q is already on line %d", key.Text, first), "keep one of them")
		default:
			seen[key.Text] = keyNode.Line
			m.Fields = append(m.Fields, spec.Field{Key: key.Text, Value: value, Pos: b.pos(keyNode)})
		}
	}
	// A map's own keys win over merged ones, and an earlier merge over a later one.
	for _, merge := range merges {
		if merge.Kind != spec.Map && !merge.Refused {
			b.refuse(n, "<< merges maps, and was given "+merge.Kind.String(), "give it the alias of a map")
		}
		for _, f := range merge.Fields {
			if _, ok := seen[f.Key]; !ok {
				seen[f.Key] = f.Pos.Line
				m.Fields = append(m.Fields, f)
			}
		}
	}
	return m, height
}

// scalar keeps the text as typed whatever YAML takes it for, so 1.30 never becomes 1.3. A number
// that JSON cannot hold stays text.
func (b *builder) scalar(n *yaml.Node) *spec.Value {
	v := &spec.Value{Kind: spec.String, Text: n.Value, Pos: b.pos(n), Bare: n.Style == 0}
	digits := strings.ReplaceAll(n.Value, "_", "")
	switch n.ShortTag() {
	case "!!null":
		v.Kind = spec.Null
	case "!!bool":
		if truth, err := strconv.ParseBool(n.Value); err == nil {
			v.Kind, v.Bool = spec.Bool, truth
		}
	case "!!int":
		if whole, err := strconv.ParseInt(digits, 0, 64); err == nil {
			v.Kind, v.Int = spec.Int, whole
		}
	case "!!float":
		if number, err := strconv.ParseFloat(digits, 64); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
			v.Kind, v.Float = spec.Float, number
		}
	case "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
		if err != nil {
			return b.refuse(n, "the !!binary value is not base64", "encode it again")
		}
		v.Text, v.Binary = string(decoded), true
	}
	return v
}
