package workspace

import (
	"os"

	"github.com/rekindle-k8s/rekindle/internal/durable"
)

// exclude makes other rekindle processes that would change the folder's files wait until release is
// called. Where the file system cannot lock, the work goes on without.
func exclude(dir string) (release func()) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	_ = durable.Lock(f) // not every file system has locks
	return func() { f.Close() }
}
