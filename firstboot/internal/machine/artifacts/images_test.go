package artifacts

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func put(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func sumOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// newImporter has a ctr that notes each archive's content in dir/imported, and a server of dir/served.
func newImporter(t *testing.T, dir string, offline bool) *Importer {
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(dir, "served"))))
	t.Cleanup(server.Close)
	put(t, filepath.Join(dir, "ctr"), "#!/bin/sh\n[ $4 = list ] && exec cat \"${0%/*}/listed\"\nfor archive; do :; done\ncat \"$archive\" >>\"${0%/*}/imported\"\n")
	in := NewInstaller(nil, plan.Sources{URL: server.URL, Offline: offline}, filepath.Join(dir, "cache"), dir)
	in.sources.seed = nil
	im := in.Importer([]plan.Image{{Name: "example.com/app:1", SHA256: sumOf("app;")}}, dir)
	im.store.root, im.dropDir, im.incomingDir = filepath.Join(dir, "containerd"), filepath.Join(dir, "dropped"), filepath.Join(dir, "incoming")
	return im
}

// settle asks until the answer holds a text, which is "<nil>" once the kubelet may start.
func settle(t *testing.T, im *Importer, text string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if said := fmt.Sprint(im.Need(t.Context())); strings.Contains(said, text) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("it says %s, want %q", said, text)
		}
	}
}

func wantImported(t *testing.T, dir, want string) {
	t.Helper()
	if got, _ := os.ReadFile(filepath.Join(dir, "imported")); string(got) != want {
		t.Errorf("containerd was given %q, want %q", got, want)
	}
}

func TestAnOfflineNodeWaitsForASoundImageAndImportsItOnce(t *testing.T) {
	dir := t.TempDir()
	served := filepath.Join(dir, "served", "sha256", sumOf("app;"))
	put(t, served, "damaged;")
	put(t, filepath.Join(dir, "dropped", "mine.tar"), "mine;")
	im := newImporter(t, dir, true)
	settle(t, im, "corrupt")
	put(t, served, "app;")
	settle(t, im, "<nil>")
	settle(t, newImporter(t, dir, true), "<nil>")
	wantImported(t, dir, "mine;app;")

	// containerd's data is lost, as under a new disk, and a template has kept the archive.
	put(t, filepath.Join(dir, "cache", sumOf("app;")), "app;")
	put(t, served, "damaged;")
	if err := os.RemoveAll(filepath.Join(dir, "containerd")); err != nil {
		t.Fatal(err)
	}
	settle(t, newImporter(t, dir, true), "<nil>")
	wantImported(t, dir, "mine;app;mine;app;")
}

func TestADeletedImageComesBack(t *testing.T) {
	dir := t.TempDir()
	put(t, filepath.Join(dir, "served", "sha256", sumOf("app;")), "app;")
	im := newImporter(t, dir, true)
	im.images[0].Name = "example.com:5000/app:1@sha256:abc"
	settle(t, im, "<nil>")
	for _, step := range []struct{ listed, want string }{{"other\nexample.com:5000/app@sha256:abc\n", "app;"}, {"other\n", "app;app;"}} {
		put(t, filepath.Join(dir, "listed"), step.listed)
		im.counted = time.Time{}
		settle(t, im, "<nil>")
		wantImported(t, dir, step.want)
	}
}

func TestAnImageThatCanBePulledHoldsNothingUp(t *testing.T) {
	dir := t.TempDir()
	settle(t, newImporter(t, dir, false), "<nil>")
	wantImported(t, dir, "")
}
