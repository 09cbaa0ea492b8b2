package workspace

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestKeysThatAKilledCommandLeftAreRemoved(t *testing.T) {
	dir := t.TempDir()
	stays := map[string]bool{".cluster.secrets.partial-123": false, ".cluster.secrets.4567": false, ".cluster.secrets.swp": true, "cluster.secrets.1": true}
	for name := range stays {
		must.Do(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	must.Get(Init(filepath.Join(dir, "cluster.yaml"), "", time.Now()))
	for name, want := range stays {
		if missing(filepath.Join(dir, name)) == want {
			t.Errorf("whether %s stays should be %t", name, want)
		}
	}
}
