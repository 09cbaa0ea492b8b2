package artifacts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func archiveOf(t *testing.T, name, content string) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	members := tar.NewWriter(zipped)
	if err := members.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}); err != nil {
		t.Fatal(err)
	}
	_, _ = members.Write([]byte(content))
	_, _ = members.Close(), zipped.Close()
	return out.Bytes()
}

func TestABadDownloadIsNamedNeverInstalledAndRetried(t *testing.T) {
	good := archiveOf(t, "./bin/tool", "the program")
	for name, row := range map[string]struct {
		serve http.HandlerFunc
		says  string
	}{
		"changed": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archiveOf(t, "bin/tool", "another")) }, "corrupt"},
		"a page":  {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Not found")) }, "corrupt"},
		"missing": {http.NotFound, "404"},
		"cut": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(good)))
			_, _ = w.Write(good[:len(good)/2])
		}, "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			var mended atomic.Bool
			var downloads atomic.Int32
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				switch {
				case strings.HasSuffix(req.URL.Path, "SUMS"):
					fmt.Fprintf(w, "%x  tool.tgz\n", sha256.Sum256(good))
				case mended.Load():
					downloads.Add(1)
					_, _ = w.Write(good)
				default:
					row.serve(w, req)
				}
			}))
			defer server.Close()
			dir := t.TempDir()
			path := filepath.Join(dir, "bin", "tool")
			artifacts := []plan.Artifact{{
				Name: "tool", URL: server.URL + "/tool.tgz", ChecksumURL: server.URL + "/SUMS", Install: []plan.Install{{Member: "bin/tool", Path: path}},
			}}
			mirror := plan.Sources{URL: strings.Replace(server.URL, "//", "//user:hunter2@", 1), TrustedCAs: caOf(server)}
			in := NewInstaller(artifacts, mirror, dir, dir)
			failed, done := in.Changed.Next(), make(chan struct{})
			go func() { in.Run(t.Context()); close(done) }()
			<-failed
			if err := in.Need("tool"); err == nil || !strings.Contains(err.Error(), row.says) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("it says %v, want %q and no password", err, row.says)
			}
			if _, err := os.Stat(path); err == nil {
				t.Error("it was installed")
			}
			mended.Store(true)
			<-done
			if content, _ := os.ReadFile(path); string(content) != "the program" || in.Need() != nil {
				t.Errorf("installed %q, and says %v", content, in.Need())
			}
			NewInstaller(artifacts, mirror, dir, dir).Run(t.Context())
			if downloads.Load() != 1 {
				t.Errorf("a second run made it %d downloads", downloads.Load())
			}
		})
	}
}

func caOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func TestAChecksumNeverComesOverPlainHTTP(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%x", sha256.Sum256(nil)) }))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer secure.Close()
	s := newSources(plan.Sources{URL: plain.URL, TrustedCAs: caOf(secure)}, t.TempDir())
	if digest, err := s.digest(t.Context(), plan.Artifact{URL: secure.URL + "/tool", ChecksumURL: secure.URL + "/SUMS"}); !errors.Is(err, errNoChecksum) {
		t.Errorf("from a plain mirror, or by a redirect, it took %q: %v", digest, err)
	}
}

func TestAPluginThatAnAddOnHasReplacedCountsAsInstalled(t *testing.T) {
	dir := t.TempDir()
	plugins := plan.Artifact{Name: "plugins", URL: "url", Install: []plan.Install{{Path: filepath.Join(dir, "portmap")}}}
	in := &Installer{receipts: dir}
	must.Do(os.WriteFile(plugins.Install[0].Path, []byte("the add-on's own"), 0o755))
	must.Do(durable.Save(in.receiptPath(plugins), receipt{URL: "url", Sizes: map[string]int64{plugins.Install[0].Path: 3}}))
	for _, shared := range []bool{false, true} {
		if plugins.Install[0].Shared = shared; in.installed(plugins) != shared {
			t.Errorf("shared: %t, installed: %t", shared, !shared)
		}
	}
}

func TestUpstreamsChecksumFiles(t *testing.T) {
	digest, other := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	for name, text := range map[string]string{
		"bare":         digest,
		"a list":       other + "  runc.arm64\n" + digest + "  runc.amd64\n",
		"binary mode":  strings.ToUpper(digest) + " *runc.amd64\r\n",
		"clear-signed": "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n" + digest + "  runc.amd64\n-----BEGIN PGP SIGNATURE-----\n",
	} {
		if got, err := findChecksum(text, "runc.amd64"); got != digest {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for _, text := range []string{"", "<html>", other + "  runc.arm64\n"} {
		if got, err := findChecksum(text, "runc.amd64"); err == nil {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestASlowDownloadShowsItsProgressAndNotAnEarlierError(t *testing.T) {
	program := make([]byte, 3<<20)
	var tries atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if tries.Add(1) <= 2 { // by its digest, and then by its URL
			http.NotFound(w, req)
			return
		}
		_, _ = w.Write(program[:5<<19])
		<-req.Context().Done()
	}))
	defer server.Close()
	dir := t.TempDir()
	in := NewInstaller([]plan.Artifact{{
		Name: "tool", URL: "https://example.com/tool", SHA256: fmt.Sprintf("%x", sha256.Sum256(program)), Install: []plan.Install{{Path: filepath.Join(dir, "tool")}},
	}}, plan.Sources{URL: server.URL, Offline: true}, dir, dir)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { in.Run(ctx) })
	for deadline := time.Now().Add(time.Minute); in.Need().Error() != "waiting for the download of tool (2 MiB so far)"; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(in.Need())
		}
	}
}
