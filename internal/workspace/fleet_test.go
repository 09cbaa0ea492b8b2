package workspace

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestFleetFollowsANameThroughItsRemoval(t *testing.T) {
	open := initialised(t)
	path := open().path("cluster.yaml")
	starter, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	declare := func(name string) {
		t.Helper()
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(string(starter), "w-2", name)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	look := func() (fleet.Node, error) {
		t.Helper()
		f, err := open().Fleet()
		if err != nil {
			t.Fatal(err)
		}
		return f.Node("w-2")
	}
	spent := []plan.Tombstone{{Name: "w-2", Generation: 1}}

	generate(t, open())
	declared, _ := look()
	declare("w-3")
	generate(t, open())
	if n, _ := look(); !n.Undeclared || n.Address != declared.Address || !n.Has(pki.Worker) || n.Generation != 1 || open().Tombstones() != nil {
		t.Fatalf("deleted from the cluster file, it is %+v with the tombstones %v", n, open().Tombstones())
	}

	if err := open().RecordRemoval("w-2", 1); err != nil {
		t.Fatal(err)
	}
	if _, err := look(); err == nil || !slices.Equal(open().Tombstones(), spent) {
		t.Fatalf("once removed, the look-up gives %v and the tombstones are %v", err, open().Tombstones())
	}

	declare("w-2")
	if n, _ := look(); !n.Removed || n.Generation != 2 {
		t.Fatalf("declared again, it is %+v", n)
	}
	generate(t, open())
	if n, _ := look(); n.Removed || n.Generation != 2 || !slices.Equal(open().Tombstones(), spent) {
		t.Fatalf("generated again, it is %+v with the tombstones %v", n, open().Tombstones())
	}
}
