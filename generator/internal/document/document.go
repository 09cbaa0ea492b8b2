// Package document builds the configuration files whose vocabulary is another program's and to
// which a user may add: it merges trees of maps, lists and scalars, and writes them as YAML.
package document

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Map is a tree of Map, []any, []string, string, bool, int, int64, float64, json.Number and nil.
type Map = map[string]any

// FromJSON reads a map, keeping whole numbers whole. Empty input is an empty map.
func FromJSON(data []byte) (Map, error) {
	m := Map{}
	if len(data) == 0 {
		return m, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&m); err != nil {
		return nil, fmt.Errorf("reading a map: %w", err)
	}
	return m, nil
}

// Lists says how Merge combines two lists.
type Lists func(base, over []any) []any

// Replace keeps only the later list.
func Replace(_, over []any) []any { return over }

// Append puts the later list after the earlier one.
func Append(base, over []any) []any { return append(base, over...) }

// Merge changes base so that it holds over too, and returns it. Maps merge and scalars replace.
func Merge(base, over Map, lists Lists) Map {
	for key, value := range over {
		switch later := value.(type) {
		case Map:
			if earlier, ok := base[key].(Map); ok {
				value = Merge(earlier, later, lists)
			}
		case []any:
			if earlier, ok := base[key].([]any); ok {
				value = lists(earlier, later)
			}
		}
		base[key] = value
	}
	return base
}

// Lookup returns the value at the end of a path of keys, or nil.
func Lookup(m Map, path ...string) any {
	var value any = m
	for _, key := range path {
		inner, _ := value.(Map)
		value = inner[key]
	}
	return value
}

// List returns the texts of the items as a list that Merge can add to.
func List[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = fmt.Sprint(item)
	}
	return list
}
