package schema

import (
	"encoding/json"
	"fmt"
)

// jsonSchema is the part of JSON Schema, draft 7, that the keys need. Editors know that draft best.
type jsonSchema struct {
	Schema      string                 `json:"$schema,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Enum        []string               `json:"enum,omitempty"`
	Minimum     int64                  `json:"minimum,omitempty"`
	Maximum     int64                  `json:"maximum,omitempty"`
	AnyOf       []*jsonSchema          `json:"anyOf,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Required    []string               `json:"required,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
	Patterns    map[string]*jsonSchema `json:"patternProperties,omitempty"`
	Additional  *bool                  `json:"additionalProperties,omitempty"`
}

// JSON returns the cluster file's JSON Schema.
func JSON() ([]byte, error) {
	s := root.jsonSchema()
	s.Schema = "http://json-schema.org/draft-07/schema#"
	s.Patterns = map[string]*jsonSchema{"^x-": {Description: "Ignored: a place to define YAML anchors."}}
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encoding the schema: %w", err)
	}
	return append(data, '\n'), nil
}

func (k *key) jsonSchema() *jsonSchema {
	s := &jsonSchema{Description: k.doc}
	if fallback := k.fallback.String(); fallback != "" {
		s.Description += " Default: " + fallback + "."
	}
	switch k.shape {
	case line, text, binary:
		// Scalars are read as typed, so what YAML takes for a number is as good as text.
		s.Type = []string{"string", "number", "boolean"}
		if k.values != nil {
			s.Type, s.Enum = []string{"string"}, k.values
		}
		if k.nullable {
			s.Type = append(s.Type, "null")
		}
	case boolean:
		s.Type = []string{"boolean"}
	case integer:
		s.Type, s.Minimum, s.Maximum = []string{"integer"}, k.min, k.max
	case object:
		s.Type, s.Additional, s.Properties = []string{"object"}, new(false), map[string]*jsonSchema{}
		for _, child := range k.keys {
			s.Properties[child.name] = child.jsonSchema()
			if child.required {
				s.Required = append(s.Required, child.name)
			}
		}
	case table:
		s.Type, s.Patterns = []string{"object"}, map[string]*jsonSchema{".*": k.elem.jsonSchema()}
	case list:
		if k.elem.scalar() {
			s.AnyOf = []*jsonSchema{{Type: []string{"array"}, Items: k.elem.jsonSchema()}, k.elem.jsonSchema()}
		} else {
			s.Type, s.Items = []string{"array"}, k.elem.jsonSchema()
		}
	case args:
		s.AnyOf = []*jsonSchema{(&key{shape: table, elem: lines}).jsonSchema(), (&key{shape: list, elem: lines}).jsonSchema()}
	case foreign:
		s.Type = []string{"object"}
	}
	return s
}
