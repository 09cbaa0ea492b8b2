package fetch_test

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/fetch"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

const app, appRepository = "registry.invalid/team/app:1", "registry.invalid/v2/team/app"

func withApp(t *testing.T, arches ...string) *world {
	w := newWorld(t)
	w.Supplies.Images, w.Supplies.Arches = []string{app}, arches
	return w
}

func (w *world) unpacked(item fetch.Item) map[string]string {
	file, err := os.Open(filepath.Join(w.Dir, "sha256", item.SHA256))
	must.Do(err)
	defer file.Close()
	members := map[string]string{}
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must.Do(err)
		content, err := io.ReadAll(archive)
		must.Do(err)
		members[header.Name] = string(content)
	}
}

func TestEachArchitectureGetsAnArchiveOfItsOwn(t *testing.T) {
	w := withApp(t, "amd64", "arm64")
	top := w.push(appRepository, "one", "386", "amd64", "arm64")
	items := w.ends(fetch.Fetched, fetch.Fetched)
	for _, item := range items {
		members := w.unpacked(item)
		says(t, members["index.json"], `"`+app+`"`, `"registry.invalid/team/app@`+top.String()+`"`)
		// The layout's two files, the index, and one manifest with its config and two layers.
		if len(members) != 7 || !slices.Contains(slices.Collect(maps.Values(members)), "one for "+item.Arch) {
			t.Errorf("the archive for %s holds %q", item.Arch, members)
		}
		if pin := w.Lock.Images[app]; pin.Digest != top.String() || pin.Archives[item.Arch] != item.SHA256 {
			t.Errorf("it pins %+v", pin)
		}
	}
	if shared := w.requests(digest.FromString("shared").String()); len(shared) != 1 {
		t.Errorf("a shared layer took %v", shared)
	}
	// Users' lock files hold such digests, so a change to the archive's bytes breaks them.
	if want := "459a3f9e5434c59c2f2c5289521bd31a735e7d65706f79bd2b26e53a6c009605"; items[0].SHA256 != want {
		t.Errorf("the archive's digest is %s, and has always been %s", items[0].SHA256, want)
	}
	w.ends(fetch.Present, fetch.Present)
	if pulls := w.requests("GET"); pulls != nil {
		t.Errorf("a second run pulled %v", pulls)
	}
	w.down = true
	says(t, w.ends(fetch.Present, fetch.Present)[0].Unchecked, "unreachable")
}

func TestATagThatMovesIsAnErrorUntilItIsAccepted(t *testing.T) {
	w := withApp(t, "amd64")
	one := w.push(appRepository, "one", "amd64")
	pinned := w.ends(fetch.Fetched)[0]
	two := w.push(appRepository, "two", "amd64")
	says(t, w.ends(fetch.Changed)[0].Error, one.String(), two.String(), "--repin "+app)

	w.Dir = t.TempDir()
	w.ends(fetch.Changed)
	says(t, fmt.Sprint(w.unpacked(pinned)), "one for amd64")

	w.Repin = []string{app}
	says(t, fmt.Sprint(w.unpacked(w.ends(fetch.Fetched)[0])), "two for amd64")
	if w.Lock.Images[app].Digest != two.String() {
		t.Errorf("it pins %+v", w.Lock.Images)
	}
}

func TestAnImageNamedByItsDigest(t *testing.T) {
	w := withApp(t, "amd64")
	one := w.push(appRepository, "one", "amd64", "arm64")
	w.push(appRepository, "two", "amd64", "arm64")
	w.Supplies.Images = []string{app + "@" + one.String()}
	members := w.unpacked(w.ends(fetch.Fetched)[0])
	says(t, fmt.Sprint(members), "one for amd64", `"registry.invalid/team/app@`+one.String()+`"`)
	if w.ends(fetch.Present); w.asked != nil {
		t.Errorf("it asked for %v, though a digest cannot change", w.asked)
	}
}

func TestImagesThatCannotBeBundled(t *testing.T) {
	for name, row := range map[string]struct {
		publish func(w *world)
		says    string
	}{
		"missing":            {func(*world) {}, "404"},
		"another's index":    {func(w *world) { w.push(appRepository, "one", "arm64", "s390x") }, "no build for linux/amd64"},
		"another's image":    {func(w *world) { w.push(appRepository, "one", "arm64") }, "no build for linux/amd64"},
		"schema 1":           {func(w *world) { w.put(appRepository+"/manifests/1", []byte(`{"schemaVersion":1}`)) }, "schema 2"},
		"a malformed digest": {func(w *world) { w.put(appRepository+"/manifests/1", []byte(`{"config":{"digest":"sha256:../x"}}`)) }, "malformed"},
		"a damaged layer": {func(w *world) {
			w.push(appRepository, "one", "amd64")
			w.put(appRepository+"/blobs/"+digest.FromString("shared").String(), []byte("other"))
		}, "corrupt"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withApp(t, "amd64")
			row.publish(w)
			says(t, w.ends(fetch.Failed)[0].Error, row.says)
			if kept, _ := os.ReadDir(filepath.Join(w.Dir, "sha256")); len(kept)+len(w.Lock.Images) > 0 {
				t.Errorf("it keeps %v and pins %v", kept, w.Lock.Images)
			}
		})
	}
}

func TestMirrorsComeFirstAndEachHostGetsItsOwnLogin(t *testing.T) {
	w := withApp(t, "amd64")
	w.push(appRepository, "one", "amd64")
	w.Supplies.Registries = map[string]generator.Registry{
		"_default":         {Mirrors: []string{"https://mirror.invalid/v2/cache"}},
		"registry.invalid": {Username: "declared", Password: "hunter2"},
	}
	w.Logins = func(context.Context, string) (auth.Credential, error) {
		return auth.Credential{Username: "docker", Password: "hunter3"}, nil
	}
	logins := map[string]string{"registry.invalid": "declared:hunter2", "mirror.invalid": "docker:hunter3"}
	w.meddle = func(out http.ResponseWriter, r *http.Request) bool {
		user, password, given := r.BasicAuth()
		if given && user+":"+password == logins[r.Host] {
			return false
		}
		out.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		out.WriteHeader(http.StatusUnauthorized)
		return true
	}
	direct := w.ends(fetch.Fetched)[0]
	says(t, w.asked[0], "mirror.invalid/v2/cache/team/app/manifests/1")

	w.Dir = t.TempDir()
	w.push("mirror.invalid/v2/cache/team/app", "one", "amd64")
	if mirrored := w.ends(fetch.Fetched)[0]; mirrored != direct || w.requests("registry.invalid") != nil {
		t.Errorf("from the mirror: %+v, after %v", mirrored, w.asked)
	}

	w.Dir, logins = t.TempDir(), nil
	problem := w.ends(fetch.Failed)[0].Error
	says(t, problem, "mirror.invalid", "registry.invalid", "401", "docker login")
	if strings.Contains(problem+w.said.String(), "hunter") {
		t.Error("it shows a password:", problem)
	}
}
