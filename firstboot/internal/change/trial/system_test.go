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
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestAFileOfTheImageComesBack(t *testing.T) {
	t.Chdir(t.TempDir())
	must.Do(os.WriteFile("hosts", []byte("the image's"), 0o640))
	must.Do(os.Symlink("../run/stub", "resolv.conf"))
	var m Machine
	for _, path := range []string{"hosts", "resolv.conf", "new"} {
		must.Do(m.SaveOriginal(path))
		must.Do(durable.Copy(path, 0o644, strings.NewReader("ours")))
		for range 2 { // as after a power cut
			must.Do(m.RemoveFile(path))
		}
		must.Do(m.DropOriginal(path))
	}
	if !durable.Holds("hosts", []byte("the image's")) || must.Get(os.Stat("hosts")).Mode() != 0o640 || must.Get(os.Readlink("resolv.conf")) != "../run/stub" {
		t.Error("the files are not as they were")
	}
	if left := must.Get(filepath.Glob("*")); !slices.Equal(left, []string{"hosts", "resolv.conf"}) {
		t.Errorf("the folder holds %v", left)
	}
}

func TestAControlPlaneWithoutItsAPIServerCanPassATrial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := joined(t)
		steps := []nodeapi.Step{{Name: nodeapi.StepAPIServer}, {Name: nodeapi.StepManifests, Done: true}}
		b.node.Steps = func() []nodeapi.Step { return steps }
		trial := must.Get(b.node.newTrial(t.Context(), nodeapi.Try{}))
		steps[1].Done = false
		if fault := trial.fault(sight{placed: true, status: &nodeapi.Status{Steps: steps}}); fault != "" {
			t.Errorf("it is held to %q", fault)
		}
	})
}
