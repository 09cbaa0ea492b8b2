// Package releases hands tests what users stored with each release, which every later one must open
// whole. "make keep-release" adds a release, and none is ever changed. Their keys are those of
// lab clusters that are long gone.
//
// A release's folder in testdata holds:
//
//	operator/     the cluster file, the secrets and lock files, and out/ without artifacts
//	snapshot.gz   a snapshot of the cluster
//	disks/NODE/   the plan and the state files of a joined node, each under its own path
package releases

import (
	"embed"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"
)

//go:embed all:testdata
var kept embed.FS

// Each runs a subtest on a copy of each release's folder.
func Each(t *testing.T, test func(t *testing.T, dir string)) {
	t.Helper()
	all, err := kept.ReadDir("testdata")
	if err != nil {
		t.Fatal(err)
	}
	for _, release := range all {
		t.Run(release.Name(), func(t *testing.T) {
			dir := t.TempDir()
			folder, err := fs.Sub(kept, "testdata/"+release.Name())
			if err == nil {
				err = os.CopyFS(dir, folder)
			}
			if err != nil {
				t.Fatal(err)
			}
			test(t, dir)
		})
	}
}

// OnDisks runs a subtest on each file that a pattern matches on any node of any release, and fails
// if there is none.
func OnDisks(t *testing.T, pattern string, test func(t *testing.T, path string)) {
	t.Helper()
	found := false
	Each(t, func(t *testing.T, dir string) {
		paths, err := filepath.Glob(filepath.Join(dir, "disks", "*", pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			found = true
			t.Run(path[len(dir)+1:], func(t *testing.T) { test(t, path) })
		}
	})
	if !found {
		t.Errorf("no release has %s", pattern)
	}
}

// State checks that load opens the state files that a pattern matches, and loses nothing of them.
func State[T any](t *testing.T, pattern string, load func(path string) (T, error)) {
	t.Helper()
	OnDisks(t, pattern, func(t *testing.T, path string) {
		var file struct{ State json.RawMessage }
		if err := json.Unmarshal(Read(t, path), &file); err != nil {
			t.Fatal(err)
		}
		state, err := load(path)
		if err != nil {
			t.Fatal(err)
		}
		again, err := json.Marshal(state)
		if err != nil {
			t.Fatal(err)
		}
		Whole(t, file.State, again)
	})
}

// Read returns a file's content.
func Read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Whole checks that JSON which was opened and written again has every value of the stored JSON.
func Whole(t *testing.T, stored, again []byte) {
	t.Helper()
	var before, after any
	if err := json.Unmarshal(stored, &before); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(again, &after); err != nil {
		t.Fatal(err)
	}
	for _, path := range lost("", before, after) {
		t.Errorf("%s was lost or changed", path)
	}
}

func lost(path string, before, after any) (paths []string) {
	switch before := before.(type) {
	case nil:
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			paths = append(paths, lost(path+"/"+key, value, after[key])...)
		}
	case []any:
		after, _ := after.([]any)
		if len(after) != len(before) {
			return []string{path}
		}
		for i, value := range before {
			paths = append(paths, lost(path+"/"+strconv.Itoa(i), value, after[i])...)
		}
	default:
		// A zero value may now be left out.
		if before != after && (after != nil || !reflect.ValueOf(before).IsZero()) {
			return []string{path}
		}
	}
	return paths
}
