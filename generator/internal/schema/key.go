// Package schema is the one description of the cluster file's keys. The check of a file's shape,
// the JSON Schema for editors and the manual's reference of keys are all made from it.
package schema

// shape is the form of a key's value.
type shape uint8

const (
	line    shape = iota // one line of text, as typed
	text                 // any number of lines
	binary               // any bytes
	boolean              // true or false
	integer              // a decimal whole number from min to max
	object               // a map with the given keys
	table                // a map from any key to elem
	list                 // a list of elem; a single scalar counts as a list of one
	args                 // a map of arguments, or a list of name=value
	foreign              // a map in another program's vocabulary
)

// key describes one key, or the elements of a list or table.
type key struct {
	name     string
	shape    shape
	doc      string
	fallback fallback
	required bool
	values   []string // the choices, if it has any
	min, max int64
	keys     []*key
	elem     *key
	machine  bool // of an object: it is a node, a pool or their defaults
	secret   bool // of an object: a slip in it can turn a password into a key, so show none
	nullable bool // no value stands for the empty text
}

func (k *key) child(name string) *key {
	for _, c := range k.keys {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (k *key) scalar() bool { return k.shape <= integer }
