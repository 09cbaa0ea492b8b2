package workspace

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func initialised(t *testing.T) (open func() *Workspace) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	if _, err := Init(path, "", time.Now()); err != nil {
		t.Fatal(err)
	}
	return func() *Workspace {
		t.Helper()
		w, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		return w
	}
}

func generate(t *testing.T, w *Workspace) {
	t.Helper()
	in := generator.Inputs{Firstboot: func(string) ([]byte, error) { return []byte("firstboot"), nil }}
	if _, err := w.Generate(w.path(OutputName), in); err != nil {
		t.Error(err)
	}
}

// Each workspace is opened before the others write, as when a long command runs in another terminal.
func TestCommandsSideBySideLoseNothingInTheLockFile(t *testing.T) {
	open := initialised(t)
	generate(t, open())
	var commands []func()
	for i, name := range []string{"w-1", "w-2"} {
		remover, recoverer, other := open(), open(), open()
		commands = append(commands, func() { generate(t, other) }, func() {
			if err := remover.RecordRemoval(name, 1); err != nil {
				t.Error(err)
			}
			if err := recoverer.RecordEpoch(2 - i); err != nil {
				t.Error(err)
			}
		})
	}
	var running sync.WaitGroup
	for _, command := range commands {
		running.Go(command)
	}
	running.Wait()

	generate(t, open())
	lock := open().Lock
	got := fmt.Sprint(lock.Epoch, lock.Nodes["w-1"].Generation, lock.Nodes["w-2"].Generation, lock.Nodes["cp-1"].Generation)
	if got != "2 2 2 1" {
		t.Errorf("epoch and generations are %s", got)
	}
}

func TestARemovalIsRecordedEvenIfTheLockFileWasLost(t *testing.T) {
	open := initialised(t)
	if err := open().RecordRemoval("w-1", 4); err != nil {
		t.Fatal(err)
	}
	generate(t, open())
	if n := open().Lock.Nodes["w-1"]; n.Generation != 5 {
		t.Errorf("w-1 is %+v", n)
	}
}

func TestInitNamesANewCluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	if done, err := Init(path, "a: b", time.Now()); err == nil || done.Created != nil {
		t.Errorf("what is no name gives %v and %v", done.Created, err)
	}
	if _, err := Init(path, "2027", time.Now()); err != nil || must.Get(Open(path)).Cluster.Name() != "2027" {
		t.Errorf("the cluster has another name (%v)", err)
	}
	if _, err := Init(path, "other", time.Now()); err == nil {
		t.Error("another name for the same file was passed over in silence")
	}
}
