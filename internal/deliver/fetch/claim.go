package fetch

import (
	"fmt"
	"os"

	"github.com/rekindle-k8s/rekindle/internal/durable"
)

// claim keeps two runs from adding to one partial file. Where the file system cannot lock, the work
// goes on without.
func claim(dir string) (release func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if durable.Locked(f) {
		f.Close()
		return nil, fmt.Errorf("another `rekindle fetch` is filling %s; let it finish", dir)
	}
	return func() { f.Close() }, nil
}
