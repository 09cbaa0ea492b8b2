package trial

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestAFileOfTheImageComesBack(t *testing.T) {
	t.Chdir(t.TempDir())
	sure(0, os.WriteFile("hosts", []byte("the image's"), 0o640))
	sure(0, os.Symlink("../run/stub", "resolv.conf"))
	var m Machine
	for _, path := range []string{"hosts", "resolv.conf", "new"} {
		sure(0, m.SaveOriginal(path))
		sure(0, durable.Copy(path, 0o644, strings.NewReader("ours")))
		for range 2 { // as after a power cut
			sure(0, m.RemoveFile(path))
		}
		sure(0, m.DropOriginal(path))
	}
	if !durable.Holds("hosts", []byte("the image's")) || sure(os.Stat("hosts")).Mode() != 0o640 || sure(os.Readlink("resolv.conf")) != "../run/stub" {
		t.Error("the files are not as they were")
	}
	if left := sure(filepath.Glob("*")); !slices.Equal(left, []string{"hosts", "resolv.conf"}) {
		t.Errorf("the folder holds %v", left)
	}
}

func TestAControlPlaneWithoutItsAPIServerCanPassATrial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := joined(t)
		steps := []nodeapi.Step{{Name: nodeapi.StepAPIServer}, {Name: nodeapi.StepManifests, Done: true}}
		b.node.Steps = func() []nodeapi.Step { return steps }
		trial := sure(b.node.newTrial(t.Context(), nodeapi.Try{}))
		steps[1].Done = false
		if fault := trial.fault(sight{placed: true, status: &nodeapi.Status{Steps: steps}}); fault != "" {
			t.Errorf("it is held to %q", fault)
		}
	})
}
