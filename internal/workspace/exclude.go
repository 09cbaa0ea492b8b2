package workspace

import (
	"os"
	"path/filepath"
	"regexp"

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
	removeLeftovers(dir)
	return func() { f.Close() }
}

// leftover matches the temporary names of the secrets file, those of release 96550ac among them.
var leftover = regexp.MustCompile(`^\.` + regexp.QuoteMeta(SecretsName) + `\.(partial-)?\d+$`)

// removeLeftovers removes the keys that a killed command has left where a file cannot be without a name.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir) // what follows says what is wrong with the folder
	for _, entry := range entries {
		if leftover.MatchString(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // likewise
		}
	}
}
