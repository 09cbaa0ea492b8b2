package releases

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

// eachFile runs a check on the files that a pattern matches. The release that brought them must have one.
func eachFile(t *testing.T, since Release, pattern string, check func(t *testing.T, dir, path string)) {
	t.Helper()
	Each(t, func(t *testing.T, dir string) {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		if err != nil || len(paths) == 0 && Release(filepath.Base(dir)) == since {
			t.Fatalf("nothing matches %s (%v)", pattern, err)
		}
		for _, path := range paths {
			check(t, dir, path)
		}
	})
}

func TestPlansFromRolloutsOpen(t *testing.T) {
	eachFile(t, First, "disks/*"+plan.StateDir+"/plans/*.plan", func(t *testing.T, dir, path string) {
		if _, p, err := plan.Unseal(open(t, dir).Root.Trust, Read(t, path)); err != nil || len(p.Units) == 0 {
			t.Errorf("%s has no units, or does not open: %v", path, err)
		}
	})
}

func TestArmingsOpenWhole(t *testing.T) {
	eachFile(t, First, "operator/"+workspace.OutputName+"/armed/w-1.json", func(t *testing.T, _, path string) {
		armed, err := arming.In(filepath.Dir(filepath.Dir(path))).Get("w-1")
		if err != nil {
			t.Fatal(err)
		}
		whole(t, Read(t, path), armed)
	})
}

func TestPreloadListsOpenWhole(t *testing.T) {
	eachFile(t, First, "operator/"+workspace.OutputName+"/artifacts/"+plan.PreloadName, func(t *testing.T, _, path string) {
		var list plan.Preload
		if err := json.Unmarshal(Read(t, path), &list); err != nil {
			t.Fatal(err)
		}
		whole(t, Read(t, path), list)
	})
}

func TestCredentialsOpenWhole(t *testing.T) {
	eachFile(t, Second, "operator/credentials/*.json", func(t *testing.T, _, path string) {
		credential, err := pki.ParseCredential(Read(t, path))
		if err != nil {
			t.Fatal(err)
		}
		whole(t, Read(t, path), credential)
	})
}
