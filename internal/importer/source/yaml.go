package source

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxAliased = 200_000 // values that aliases may expand to
	maxDepth   = 100
)

// YAML parses the documents of a file that are not empty. As in the source tools, the last of two
// equal keys wins, and yes and no are true and false.
func (f File) YAML() ([]*Value, error) {
	var docs []*Value
	c := converter{file: f}
	loader, err := yaml.NewLoader(strings.NewReader(f.Text))
	if err != nil {
		return nil, f.syntaxError(err)
	}
	for {
		var doc yaml.Node
		if err := loader.Load(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, f.syntaxError(err)
		}
		for _, root := range doc.Content {
			v, err := c.value(root, 0, false)
			if err != nil {
				return nil, err
			}
			if v.IsSet() {
				docs = append(docs, v)
			}
		}
	}
}

// Document parses a file of one document. It returns nil for an empty file.
func (f File) Document() (*Value, error) {
	docs, err := f.YAML()
	switch {
	case err != nil || len(docs) == 0:
		return nil, err
	case len(docs) > 1:
		return nil, docs[1].Pos.Errorf("a second YAML document starts here; this kind of file holds one")
	}
	return docs[0], nil
}

func (f File) syntaxError(err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return f.At(1).Errorf("not valid YAML; check that this is the right file")
	}
	cause := syntax.Message
	// The only message that quotes the file. An unquoted password may start with an asterisk.
	if strings.Contains(cause, "unknown anchor") {
		cause = "an alias (*) names no anchor"
	}
	if start := syntax.ContextMark.Line; start > 0 && start != syntax.Mark.Line {
		cause += " " + syntax.ContextMsg + " that starts on line " + strconv.Itoa(start)
	}
	return f.At(max(syntax.Mark.Line, 1)).Errorf("not valid YAML: %s; check the indentation, brackets and quotes", cause)
}

type converter struct {
	file    File
	aliased int
}

func (c *converter) value(n *yaml.Node, depth int, aliased bool) (*Value, error) {
	v := &Value{Pos: c.file.At(n.Line)}
	if aliased {
		c.aliased++
	}
	if depth > maxDepth || c.aliased > maxAliased {
		return nil, v.Pos.Errorf("the YAML nests too deeply or its aliases expand too far; write the values out")
	}
	switch n.Kind {
	case yaml.AliasNode:
		return c.value(n.Alias, depth+1, true)
	case yaml.SequenceNode:
		v.Kind = List
		for _, child := range n.Content {
			item, err := c.value(child, depth+1, aliased)
			if err != nil {
				return nil, err
			}
			v.Items = append(v.Items, item)
		}
	case yaml.MappingNode:
		return v, c.fill(v, n, depth, aliased)
	default:
		v.Kind, v.Raw = scalar(n)
	}
	return v, nil
}

func (c *converter) fill(v *Value, n *yaml.Node, depth int, aliased bool) error {
	v.Kind = Map
	index := map[string]int{}
	var merged []Field
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		value, err := c.value(pair[1], depth+1, aliased)
		if err != nil {
			return err
		}
		value.Pos = c.file.At(key.Line)
		at, repeated := index[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return value.Pos.Errorf("a key is not plain text; if this is a {{ template }}, put it in quotes")
		case key.Tag == "!!merge":
			for _, m := range value.List() {
				merged = append(merged, m.Fields...)
			}
		case repeated:
			v.Fields[at].Value = value
		default:
			index[key.Value] = len(v.Fields)
			v.Fields = append(v.Fields, Field{key.Value, value})
		}
	}
	for _, f := range merged {
		if _, ok := index[f.Key]; !ok {
			index[f.Key] = len(v.Fields)
			v.Fields = append(v.Fields, f)
		}
	}
	return nil
}

var oldBool = regexp.MustCompile(`^(yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF)$`)

func scalar(n *yaml.Node) (Kind, string) {
	switch tag := n.ShortTag(); {
	case strings.HasPrefix(tag, "!vault"):
		return Opaque, Vault
	case tag == "!!null":
		return Null, ""
	case tag == "!!bool", n.Style == 0 && oldBool.MatchString(n.Value):
		return Bool, n.Value
	case tag == "!!int", tag == "!!float":
		return Number, n.Value
	}
	return String, n.Value
}
