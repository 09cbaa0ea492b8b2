package source

import (
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Map
	// Opaque is a value that only the source tool can work out, such as a template or a vault
	// value. Its Raw text is the reason, never the value.
	Opaque
)

// Value is one setting, or a list or map of them. A nil *Value is a setting that is absent, and
// every method accepts it.
//
// Text, Flag and Int mark a value as carried over. Reading the fields does not.
type Value struct {
	Kind   Kind
	Raw    string // a scalar as typed
	Items  []*Value
	Fields []Field // in the order written; keys are distinct
	Pos    Pos
	// From lists the values that a template made this one from, the template first.
	From []*Value

	taken  bool
	reason string
}

// Field is one entry of a map.
type Field struct {
	Key   string
	Value *Value
}

// Literal returns text that stands in no file, such as a default.
func Literal(text string) *Value { return &Value{Kind: String, Raw: text} }

// Put sets a map's entry.
func (v *Value) Put(key string, value *Value) {
	if i := slices.IndexFunc(v.Fields, func(f Field) bool { return f.Key == key }); i >= 0 {
		v.Fields[i].Value = value
		return
	}
	v.Fields = append(v.Fields, Field{key, value})
}

// IsSet reports whether the value is present and not empty.
func (v *Value) IsSet() bool {
	return v != nil && v.Kind != Null && (strings.TrimSpace(v.Raw) != "" || len(v.Items)+len(v.Fields) > 0)
}

// Is reports whether the value is present and of the given kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// First returns the first value that is set, and marks the rest as replaced by it.
func First(values ...*Value) *Value {
	i := slices.IndexFunc(values, (*Value).IsSet)
	if i < 0 {
		return nil
	}
	for _, other := range values[i+1:] {
		values[i].Replaces(other)
	}
	return values[i]
}

// Replaces records that v wins over another value for the same thing.
func (v *Value) Replaces(other *Value) {
	switch {
	case other == nil || other == v:
	case v.equal(other):
		v.From = append(v.origins(), other)
	default:
		other.Skip("the value at " + v.Pos.String() + " is used instead")
	}
}

// origins returns From with its first place filled, since that place is the template's.
func (v *Value) origins() []*Value {
	if len(v.From) == 0 {
		return []*Value{nil}
	}
	return v.From
}

func (v *Value) equal(other *Value) bool {
	return v.Kind != Opaque && v.Raw != "" && v.Raw == other.Raw
}

// Get follows keys through maps. Whatever lies inside an opaque value is opaque too.
func (v *Value) Get(keys ...string) *Value {
	return v.walk(keys, func(a, b string) bool { return a == b })
}

// GetFold is Get for a tool that ignores the letter case of keys.
func (v *Value) GetFold(keys ...string) *Value { return v.walk(keys, strings.EqualFold) }

func (v *Value) walk(keys []string, same func(a, b string) bool) *Value {
	for _, key := range keys {
		if v == nil || v.Kind == Opaque {
			return v
		}
		i := slices.IndexFunc(v.Fields, func(f Field) bool { return same(f.Key, key) })
		if i < 0 {
			return nil
		}
		v = v.Fields[i].Value
	}
	return v
}

// Take marks the value, with all that it holds, as carried over.
func (v *Value) Take() {
	if v == nil || v.taken {
		return
	}
	v.taken = true
	for _, from := range v.From {
		from.Take()
	}
	for _, item := range v.Items {
		item.Take()
	}
	for _, f := range v.Fields {
		f.Value.Take()
	}
}

// Skip records why the value is not carried over. It has no effect on one that is taken, before
// or after: a group's variable may serve one host and not another.
func (v *Value) Skip(reason string) {
	if v == nil {
		return
	}
	v.reason = reason
	if len(v.From) > 0 {
		v.From[0].Skip(reason)
	}
}

// Peek returns a scalar's text without taking it. It returns "" for anything else, and for text
// that holds a secret, and records why.
func (v *Value) Peek() string {
	switch {
	case !v.IsSet():
	case v.Kind == Opaque:
		v.Skip(v.Raw)
	case v.Kind == List || v.Kind == Map:
		v.Skip("a single value was expected")
	case HoldsSecret(v.Raw):
		v.Skip(Secret)
	default:
		return strings.TrimSpace(v.Raw)
	}
	return ""
}

// Text is Peek, and takes the value if it returns any text.
func (v *Value) Text() string {
	text := v.Peek()
	if text != "" {
		v.Take()
	}
	return text
}

// ParseFlag reads true or false in the spellings that YAML 1.1 and Ansible accept.
func ParseFlag(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// Flag takes the value as true or false, and returns the fallback if it is neither.
func (v *Value) Flag(fallback bool) bool {
	text := v.Peek()
	if value, ok := ParseFlag(text); ok {
		v.Take()
		return value
	}
	if text != "" {
		v.Skip("true or false was expected")
	}
	return fallback
}

// Int takes the value as a whole number from 1 to limit, and returns the fallback if it is not.
func (v *Value) Int(fallback, limit int) int {
	text := v.Peek()
	if n, err := strconv.Atoi(text); err == nil && n >= 1 && n <= limit {
		v.Take()
		return n
	}
	if text != "" {
		v.Skip("a number from 1 to " + strconv.Itoa(limit) + " was expected")
	}
	return fallback
}

// List returns a list's items. Any other value that is set counts as a list of one.
func (v *Value) List() []*Value {
	switch {
	case !v.IsSet():
		return nil
	case v.Kind == List:
		return v.Items
	}
	return []*Value{v}
}

// Entries returns a map's fields.
func (v *Value) Entries() []Field {
	switch {
	case !v.IsSet():
	case v.Kind == Map:
		return v.Fields
	case v.Kind == Opaque:
		v.Skip(v.Raw)
	default:
		v.Skip("a map was expected")
	}
	return nil
}

// Words takes a list, or text with commas, and returns its parts.
func (v *Value) Words() []string {
	var words []string
	for _, item := range v.List() {
		words = append(words, Split(item.Text())...)
	}
	return words
}

// Split cuts text at commas and white space.
func Split(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// Hide makes every string in the value that holds the marker of a template opaque.
func (v *Value) Hide(marker, reason string) {
	if v == nil {
		return
	}
	if v.Kind == String && strings.Contains(v.Raw, marker) {
		v.Kind, v.Raw = Opaque, reason
	}
	for _, item := range v.Items {
		item.Hide(marker, reason)
	}
	for _, f := range v.Fields {
		f.Value.Hide(marker, reason)
	}
}
