package spec

import "encoding/json"

// Kind is the type that YAML gives a value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	String
	Bool
	Int
	Float
	List
	Map
)

// String names the kind as a message would.
func (k Kind) String() string {
	return [...]string{"nothing", "text", "true or false", "a whole number", "a number", "a list", "a map"}[k]
}

// Value is a piece of YAML with aliases and merge keys resolved. The model uses it for settings in
// another program's vocabulary: the kubelet's config, Butane and cloud-config.
type Value struct {
	Kind   Kind
	Text   string // any scalar, as typed
	Bool   bool
	Int    int64 // 0644 is octal, as it is to Butane and cloud-init
	Float  float64
	Items  []*Value // of a List
	Fields []Field  // of a Map, in the order written; keys are distinct
	Pos    Pos
	// Bare is true for a scalar without quotes or a tag, and Binary for one with the tag !!binary.
	Bare, Binary bool

	// Refused marks the Null that stands in for a value already reported as wrong, so that one
	// mistake gives one finding. No accepted cluster holds one.
	Refused bool
}

// Field is one entry of a map.
type Field struct {
	Key   string
	Value *Value
	Pos   Pos // of the key
}

// Get returns a map's value for a key. It returns nil if there is none, or if v is nil.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	for _, f := range v.Fields {
		if f.Key == key {
			return f.Value
		}
	}
	return nil
}

// Plain returns a fresh copy made of map[string]any, []any, string, bool, int64, float64 and nil,
// for a serializer.
func (v *Value) Plain() any {
	if v == nil {
		return nil
	}
	switch v.Kind {
	case String:
		return v.Text
	case Bool:
		return v.Bool
	case Int:
		return v.Int
	case Float:
		return v.Float
	case List:
		items := make([]any, len(v.Items))
		for i, item := range v.Items {
			items[i] = item.Plain()
		}
		return items
	case Map:
		return v.PlainMap()
	case Null:
	}
	return nil
}

// PlainMap is Plain for a map. It returns an empty map if v is nil.
func (v *Value) PlainMap() map[string]any {
	fields := map[string]any{}
	if v != nil {
		for _, f := range v.Fields {
			fields[f.Key] = f.Value.Plain()
		}
	}
	return fields
}

// MarshalJSON encodes the value without its positions, with the keys of maps sorted.
func (v *Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.Plain()) }
