package schema

import "slices"

// A Default is what the manual gives as a key's default. Its path passes through lists without a step of their own.
type Default struct {
	Path   []string
	Values []string
}

// Defaults returns the defaults that are values, at every place where their key may stand.
func Defaults() []Default { return root.defaults(nil) }

func (k *key) defaults(path []string) []Default {
	var all []Default
	if k.fallback.values != nil {
		all = append(all, Default{path, k.fallback.values})
	}
	for _, child := range k.keys {
		all = append(all, child.defaults(slices.Concat(path, []string{child.name}))...)
	}
	if k.elem != nil {
		all = append(all, k.elem.defaults(path)...)
	}
	return all
}
