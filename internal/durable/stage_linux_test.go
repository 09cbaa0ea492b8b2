package durable

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// What is staged may be a cluster's keys, and a kill runs no clean-up.
func TestAStagedFileHasNoNameUntilItIsWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secrets")
	for _, commit := range []func(*Pending) error{(*Pending).CommitNew, (*Pending).Commit} {
		before := must.Get(os.ReadDir(filepath.Dir(path)))
		file := must.Get(Stage(path, 0o600))
		must.Get(file.WriteString("keys"))
		if now := must.Get(os.ReadDir(filepath.Dir(path))); len(now) != len(before) || !Holds(file.Name(), []byte("keys")) {
			t.Errorf("a kill would leave %v", now)
		}
		must.Do(commit(file))
		file.Discard()
		holds(t, path, "keys", 0o600)
	}
}
