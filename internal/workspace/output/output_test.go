package output

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// made returns an output of one node, whose config and artifact hold the same text.
func made(node, text string) *generator.Output {
	config := "nodes/" + node + "/user-data"
	return &generator.Output{
		Files: map[string][]byte{config: []byte(text), "artifacts/sha256/" + text: []byte(text)},
		Index: generator.Index{Format: 1, Cluster: "demo", CA: "sha256:00", Nodes: []generator.IndexedNode{{Files: map[string]string{config: text}}}},
	}
}

func recorded() error { return nil }

// Write stages the configs of an output, and puts all in place.
func Write(dir string, out *generator.Output, record func() error) error {
	stage, err := NewStage(dir, out.Index.Cluster)
	if err != nil {
		return err
	}
	defer stage.Close()
	for name, data := range out.Files {
		if !strings.HasPrefix(name, "artifacts/") {
			must.Do(stage.Add(name, data))
			delete(out.Files, name)
		}
	}
	return stage.Write(out, record)
}

func TestARunThatFailsLeavesNoFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	stage := must.Get(NewStage(dir, "demo"))
	must.Do(stage.Add("nodes/a/user-data", []byte("a key")))
	stage.Close()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder holds %v", tree(t, dir))
	}
}

func TestAStageThatAnotherRunHasClearedIsNotPutInPlace(t *testing.T) {
	dir := t.TempDir()
	stage := must.Get(NewStage(dir, "demo"))
	defer stage.Close()
	must.Do(stage.Add("nodes/a/user-data", []byte("two")))
	write(t, dir, made("a", "one"))
	must.Do(stage.Add("nodes/b/user-data", []byte("two")))
	out := made("a", "two")
	clear(out.Files)
	if err := stage.Write(out, recorded); err == nil || tree(t, dir)["nodes/a/user-data"] != "one" {
		t.Errorf("got %v, and the folder holds %v", err, tree(t, dir))
	}
}

func write(t *testing.T, dir string, out *generator.Output) {
	t.Helper()
	if err := Write(dir, out, recorded); err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := writeStaged(filepath.Join(dir, name), []byte(content)); err != nil {
		t.Fatal(err)
	}
}

func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestConfigsAreReplacedAndArtifactsOnlyAdded(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "artifacts/dl.k8s.io/kubelet", "a mirror")
	write(t, dir, made("a", "one"))
	put(t, dir, "notes.txt", "mine")
	put(t, dir, "artifacts/sha256/two", "cut sho")
	put(t, dir, stagePrefix+"killed/nodes/a/user-data", "a secret")
	write(t, dir, made("b", "two"))

	files := tree(t, dir)
	want := []string{".gitignore", "artifacts/dl.k8s.io/kubelet", "artifacts/sha256/one", "artifacts/sha256/two", "index.json", "nodes/b/user-data", "notes.txt"}
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) || files["artifacts/sha256/two"] != "two" {
		t.Errorf("the folder holds %q", files)
	}
}

func TestNoConfigIsPublishedUnlessItWasRecorded(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, made("a", "one"))
	before, full := tree(t, dir), errors.New("disk full")
	if err := Write(dir, made("a", "two"), func() error { return full }); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
	after := tree(t, dir)
	delete(after, "artifacts/sha256/two")
	if !maps.Equal(before, after) {
		t.Errorf("the folder holds %q", after)
	}
}

func TestWhatIsNotOursIsNeverDestroyed(t *testing.T) {
	for name, c := range map[string]struct {
		generated           bool
		path, content, says string
	}{
		"a folder of other things":  {false, "nodes/a/user-data", "mine", "no index.json"},
		"another program's index":   {false, "index.json", `{"format": 1}`, "another program's"},
		"another cluster's output":  {true, "index.json", `{"format": 1, "cluster": "prod", "ca": "x"}`, `"prod"`},
		"a newer rekindle's output": {true, "index.json", `{"format": 2, "cluster": "demo", "ca": "x"}`, "newer"},
		"a disk beside a config":    {true, "nodes/a/disk.qcow2", "mine", "disk.qcow2"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if c.generated {
				write(t, dir, made("a", "one"))
			}
			put(t, dir, c.path, c.content)
			before := tree(t, dir)
			err := Write(dir, made("a", "two"), func() error { return errors.New("the lock was written") })
			if err == nil || !strings.Contains(err.Error(), c.says) || !maps.Equal(before, tree(t, dir)) {
				t.Errorf("got %v, and the folder holds %q", err, tree(t, dir))
			}
		})
	}
}

func TestASeedDiskIsOursOnlyWhereTheLastRunWroteOne(t *testing.T) {
	const ours, theirs = "nodes/a/seed.iso", "nodes/b/seed.iso"
	listing := func(seed string) *generator.Output {
		out := made("a", "one")
		out.Index.Nodes[0].Seed = seed
		return out
	}
	for name, c := range map[string]struct {
		last, present, next string
		refused             bool
	}{
		"ours, no longer wanted":       {last: ours, present: ours},
		"a user's, to be deleted":      {present: ours, refused: true},
		"a user's, to be replaced":     {present: ours, next: ours, refused: true},
		"a user's, for another node":   {last: ours, present: theirs, next: ours, refused: true},
		"a user's, in a pool's folder": {last: ours, present: "pools/a/seed.iso", next: ours, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, listing(c.last))
			put(t, dir, c.present, "a disk")
			err := Write(dir, listing(c.next), recorded)
			_, kept := tree(t, dir)[c.present]
			if kept != c.refused || (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "seed.iso was not written by Rekindle") {
				t.Errorf("got %v, and the folder holds %q", err, tree(t, dir))
			}
		})
	}
}

func TestTheFolderOfAKilledRunIsTaken(t *testing.T) {
	first := t.TempDir()
	put(t, first, ".index.json.partial-123", "{")
	write(t, first, made("a", "one"))

	// This one was killed between its index and its configs, which have another file's name.
	later, next := t.TempDir(), made("a", "two")
	next.Files, next.Index.Nodes[0].Files = map[string][]byte{"nodes/a/config.ign": nil}, map[string]string{"nodes/a/config.ign": ""}
	write(t, later, made("a", "one"))
	put(t, later, stagePrefix+"1/"+indexName, tree(t, later)[indexName])
	put(t, later, indexName, string(must.Get(json.Marshal(next.Index))))
	write(t, later, next)

	for name := range tree(t, first) {
		if isLitter(name) {
			t.Errorf("%s is left", name)
		}
	}
}
