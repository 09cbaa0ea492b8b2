package artifacts

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// newPreload bakes for an architecture whose containerd no machine can run.
func newPreload(t *testing.T, change func(*plan.Preload)) Preload {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("an offline bake asked upstream") }))
	t.Cleanup(upstream.Close)
	from, root := t.TempDir(), t.TempDir()
	list := plan.Preload{Format: plan.PreloadFormat, Offline: true, Templates: []plan.Template{{
		OS: "fedora-coreos", Arch: "other", BinDir: "/usr/local/bin", Firstboot: sumOf("firstboot"),
		Artifacts: []plan.Artifact{{Name: "tool", URL: upstream.URL + "/tool", SHA256: sumOf("tool"), Install: []plan.Install{{Path: "/usr/local/bin/tool"}}}},
		Images:    []plan.Image{{Name: "example.com/app:1", SHA256: sumOf("app")}},
	}}}
	change(&list)
	text, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	put(t, filepath.Join(from, plan.PreloadName), string(text))
	for _, content := range []string{"firstboot", "tool", "app"} {
		put(t, filepath.Join(from, "sha256", sumOf(content)), content)
	}
	put(t, filepath.Join(root, "etc/os-release"), "ID=fedora\r\nVARIANT_ID=\"coreos\"\r\n")
	return Preload{From: []string{from}, Root: root, Arch: "other", Progress: io.Discard}
}

func TestPreloadInstallsAllAndCanBeRepeated(t *testing.T) {
	p := newPreload(t, func(*plan.Preload) {})
	for range 2 {
		if err := p.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]string{"/usr/local/bin/firstboot": "firstboot", "/usr/local/bin/tool": "tool", plan.CacheDir + "/" + sumOf("app"): "app"} {
			if got, err := os.ReadFile(p.at(path)); string(got) != want {
				t.Errorf("%s holds %q, %v", path, got, err)
			}
		}
		if err := os.RemoveAll(filepath.Join(p.From[0], "sha256")); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhatPreloadRefuses(t *testing.T) {
	for name, row := range map[string]struct {
		list    func(*plan.Preload)
		prepare func(t *testing.T, p *Preload)
		says    string
	}{
		"a node's disk": {prepare: func(t *testing.T, p *Preload) { put(t, p.at(plan.IdentityPath), "") }, says: "has been a node"},
		"another OS":    {prepare: func(_ *testing.T, p *Preload) { p.OS = "debian" }, says: "only fedora-coreos on other"},
		"no list":       {prepare: func(t *testing.T, p *Preload) { p.From = []string{t.TempDir()} }, says: "rekindle generate"},
		"a newer list":  {list: func(l *plan.Preload) { l.Format++ }, says: "newer firstboot"},
		"a stray path":  {list: func(l *plan.Preload) { l.Templates[0].Artifacts[0].Install[0].Path = "/etc/tool" }, says: "damaged"},
		"a damaged program": {prepare: func(t *testing.T, p *Preload) {
			put(t, filepath.Join(p.From[0], "sha256", sumOf("tool")), "other")
		}, says: "corrupt"},
		"a link out of the template": {prepare: func(t *testing.T, p *Preload) {
			if err := os.Symlink(t.TempDir(), p.at("/usr")); err != nil {
				t.Fatal(err)
			}
		}, says: "chroot"},
	} {
		t.Run(name, func(t *testing.T) {
			if row.list == nil {
				row.list = func(*plan.Preload) {}
			}
			p := newPreload(t, row.list)
			if row.prepare != nil {
				row.prepare(t, &p)
			}
			if said := fmt.Sprint(p.Run(t.Context())); !strings.Contains(said, row.says) {
				t.Errorf("it says %s, want %q", said, row.says)
			}
			if _, err := os.Stat(p.at("/usr/local/bin/tool")); err == nil {
				t.Error("it installed the program")
			}
		})
	}
}
