package releases

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

func open(t *testing.T, dir string) *workspace.Workspace {
	t.Helper()
	w, err := workspace.Open(filepath.Join(dir, "operator", "cluster.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestLostNamesWhatIsMissing(t *testing.T) {
	var before, after any
	if json.Unmarshal([]byte(`{"same": 1, "zero": 0, "gone": "x", "list": [{"a": 1}], "short": [1, 2]}`), &before) != nil ||
		json.Unmarshal([]byte(`{"same": 1, "new": 2, "list": [{"a": 2}], "short": [1]}`), &after) != nil {
		t.Fatal("bad JSON")
	}
	got, want := slices.Sorted(slices.Values(lost("", before, after))), []string{"/gone", "/list/0/a", "/short"}
	if !slices.Equal(got, want) {
		t.Errorf("lost %q, want %q", got, want)
	}
}

func TestLockFile(t *testing.T) {
	Each(t, func(t *testing.T, dir string) {
		again, err := open(t, dir).Lock.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		before := regexp.MustCompile(`"format": \d+,`).ReplaceAll(Read(t, dir, "operator", workspace.LockName), nil) // it may rise
		whole(t, before, json.RawMessage(again))
	})
}

// Nodes of both releases must know each other, so the same secrets must give the same keys.
func TestSecretsGiveTheSameCluster(t *testing.T) {
	Each(t, func(t *testing.T, dir string) {
		w := open(t, dir)
		before := w.Lock
		if _, err := w.Generate(filepath.Join(dir, "operator", workspace.OutputName), later); err != nil {
			t.Fatal(err)
		}
		after := open(t, dir).Lock
		for _, node := range w.Cluster.Nodes() {
			was, is := before.Nodes[node.Name], after.Nodes[node.Name]
			if is.Generation != was.Generation || is.Serial != was.Serial+1 {
				t.Errorf("%s went from %+v to %+v", node.Name, was, is)
			}
			disk := filepath.Join(dir, "disks", node.Name)
			_, p, err := plan.Unseal(trustOf(t, disk), Read(t, disk, plan.EnvelopePath))
			if err != nil {
				t.Fatal(err)
			}
			identity, err := w.Root.Identity(p.Node.Identity)
			if err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(identity.PEM(), Read(t, disk, plan.IdentityPath)) {
				t.Errorf("%s gets another identity than it has", node.Name)
			}
		}
	})
}

func trustOf(t *testing.T, disk string) *pki.Trust {
	t.Helper()
	trust, err := pki.ParseTrust(Read(t, disk, plan.RootCAPath))
	if err != nil {
		t.Fatal(err)
	}
	return trust
}

func TestIndex(t *testing.T) {
	Each(t, func(t *testing.T, dir string) {
		stored := Read(t, dir, "operator", workspace.OutputName, "index.json")
		var index generator.Index
		if err := json.Unmarshal(stored, &index); err != nil {
			t.Fatal(err)
		}
		whole(t, stored, index)
	})
}

func TestPlans(t *testing.T) {
	Each(t, func(t *testing.T, dir string) {
		for _, node := range open(t, dir).Cluster.Nodes() {
			disk := filepath.Join(dir, "disks", node.Name)
			envelope, p, err := plan.Unseal(trustOf(t, disk), Read(t, disk, plan.EnvelopePath))
			if err != nil {
				t.Fatal(err)
			}
			if p.Format != plan.Format || p.Versions().Kubelet.IsZero() || p.Cluster.DNSDomain != "cluster.local" {
				t.Errorf("the plan of %s was not migrated: %+v", node.Name, p.Cluster)
			}
			if p.Migrated {
				p.Format = 1
			}
			whole(t, envelope.Body, p)
		}
	})
}

func TestSnapshot(t *testing.T) {
	Each(t, func(t *testing.T, dir string) {
		info, err := snapshot.Inspect(Snapshot(t, dir))
		if err != nil {
			t.Fatal(err)
		}
		if err := info.Check(open(t, dir).Lock.CA); err != nil {
			t.Error(err)
		}
	})
}
