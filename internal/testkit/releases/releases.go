// Package releases hands tests what users stored with each release, which every later one must open
// whole. "make keep-release" adds a release, and none is ever changed. Their keys are those of
// lab clusters that are long gone.
//
// A release's folder in testdata holds:
//
//	operator/     the cluster file, the secrets and lock files, a credential, and out/ without programs and images
//	snapshot.gz   a snapshot of the cluster
//	disks/NODE/   the plan and the state files of a joined node, each under its own path
package releases

import (
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/json"
	"errors"
	"io"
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
			dir := filepath.Join(t.TempDir(), release.Name())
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

// A Release is the commit that built it.
type Release string

const (
	// First is the earliest release whose files must open.
	First Release = "96550ac"
	// Second brought format 2, rotation, credentials and patching.
	Second Release = "f870d87"
)

// State checks that load opens the state files that a pattern matches, on any node of any release,
// and loses nothing of them. The release that brought them must have one, so that a file cannot be
// renamed unnoticed.
func State[T any](t *testing.T, since Release, pattern string, load func(path string) (T, error)) {
	t.Helper()
	Each(t, func(t *testing.T, dir string) {
		paths, err := filepath.Glob(filepath.Join(dir, "disks", "*", pattern))
		if err != nil || len(paths) == 0 && Release(filepath.Base(dir)) == since {
			t.Fatalf("no node has %s (%v)", pattern, err)
		}
		for _, path := range paths {
			t.Run(path[len(dir)+1:], func(t *testing.T) { opensWhole(t, path, load) })
		}
	})
}

func opensWhole[T any](t *testing.T, path string, load func(path string) (T, error)) {
	var file struct{ State json.RawMessage }
	if err := json.Unmarshal(Read(t, path), &file); err != nil {
		t.Fatal(err)
	}
	state, err := load(path)
	if err != nil {
		t.Fatal(err)
	}
	whole(t, file.State, state)
}

// Snapshot unpacks a release's snapshot, and returns its path.
func Snapshot(t *testing.T, dir string) string {
	t.Helper()
	unpacked, err := gzip.NewReader(bytes.NewReader(Read(t, dir, "snapshot.gz")))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(unpacked)
	path := filepath.Join(dir, "snapshot.db")
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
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

// whole checks that what was opened, when written again, has every value of the stored JSON.
func whole[T any](t *testing.T, stored []byte, opened T) {
	t.Helper()
	again, err := json.Marshal(opened)
	if err != nil {
		t.Fatal(err)
	}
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
