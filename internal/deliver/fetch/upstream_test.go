package fetch_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/fetch"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// world is an operator's folder and an upstream. One server on loopback answers for every host.
type world struct {
	t *testing.T
	fetch.Options
	said bytes.Buffer

	mu    sync.Mutex
	files map[string][]byte // by HOST/PATH
	asked []string
	down  bool
	// meddle answers a request in the server's place, if it returns true.
	meddle func(w http.ResponseWriter, r *http.Request) bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, files: map[string][]byte{}}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.down {
			return nil, errors.New("the network is unreachable")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	w.Options = fetch.Options{
		Dir: t.TempDir(), Jobs: 4, Progress: &w.said, Transport: &http.Transport{DialContext: dial, DialTLSContext: dial, DisableKeepAlives: true},
		Lock: generator.Lock{Artifacts: map[string]string{}, Images: map[string]generator.LockedImage{}},
	}
	return w
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	content, found := w.files[r.Host+r.URL.Path]
	w.asked = append(w.asked, strings.TrimSpace(r.Method+" "+r.Host+r.URL.Path+" "+r.Header.Get("Range")))
	meddle := w.meddle
	w.mu.Unlock()
	switch {
	case meddle != nil && meddle(out, r):
	case !found:
		http.NotFound(out, r)
	default:
		out.Header().Set("Docker-Content-Digest", digest.FromBytes(content).String())
		http.ServeContent(out, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func (w *world) put(url string, content []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files[strings.TrimPrefix(url, "https://")] = content
}

func sum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func (w *world) publish(url string, content []byte) generator.Download {
	w.put(url, content)
	w.put(url+".sha256", []byte(sum(content)))
	return generator.Download{URL: url, ChecksumURL: url + ".sha256"}
}

// run fetches, and pins as the command does.
func (w *world) run() fetch.Result {
	w.t.Helper()
	w.asked = nil
	result, err := fetch.Run(w.t.Context(), w.Options)
	must.Do(err)
	for url, pin := range result.Artifacts {
		w.Lock.Artifacts[url] = pin
	}
	for name, pin := range result.Images {
		w.Lock.Images[name] = pin
	}
	return result
}

// ends runs, and requires these states in the order of the items' names.
func (w *world) ends(states ...fetch.State) []fetch.Item {
	w.t.Helper()
	items := w.run().Items
	for i, item := range items {
		if len(items) != len(states) || item.State != states[i] {
			w.t.Fatalf("want %v, got %+v", states, items)
		}
	}
	if len(items) == 0 {
		w.t.Fatal("it fetched nothing")
	}
	return items
}

func (w *world) holds(name string, content []byte) {
	w.t.Helper()
	if got, err := os.ReadFile(filepath.Join(w.Dir, strings.TrimPrefix(name, "https://"))); err != nil || !bytes.Equal(got, content) {
		w.t.Errorf("%s holds %.40q, %v; want %.40q", name, got, err, content)
	}
}

func (w *world) requests(with string) (all []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, request := range w.asked {
		if strings.Contains(request, with) {
			all = append(all, request)
		}
	}
	return all
}

// store puts content in a repository, given as HOST/v2/NAME.
func (w *world) store(repository, kind, mediaType string, content []byte) oci.Descriptor {
	d := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	w.put(repository+"/"+kind+"/"+d.Digest.String(), content)
	return d
}

func encode[T any](t *testing.T, v T) []byte {
	text, err := json.Marshal(v)
	must.Do(err)
	return text
}

// push publishes the tag 1: an index, or a plain image if there is one architecture. Each image has
// a layer that all share, and one that holds the version and its architecture.
func (w *world) push(repository, version string, arches ...string) digest.Digest {
	index := oci.Index{MediaType: oci.MediaTypeImageIndex}
	var top []byte
	for _, arch := range arches {
		platform := oci.Platform{OS: "linux", Architecture: arch}
		top = encode(w.t, oci.Manifest{
			MediaType: oci.MediaTypeImageManifest,
			Config:    w.store(repository, "blobs", oci.MediaTypeImageConfig, encode(w.t, platform)),
			Layers: []oci.Descriptor{
				w.store(repository, "blobs", oci.MediaTypeImageLayer, []byte("shared")),
				w.store(repository, "blobs", oci.MediaTypeImageLayer, []byte(version+" for "+arch)),
			},
		})
		d := w.store(repository, "manifests", oci.MediaTypeImageManifest, top)
		d.Platform = &platform
		index.Manifests = append(index.Manifests, d)
	}
	if len(arches) > 1 {
		top = encode(w.t, index)
	}
	w.put(repository+"/manifests/1", top)
	return w.store(repository, "manifests", "", top).Digest
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}
