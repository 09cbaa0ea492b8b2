package lab

import (
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Where machines find the artifact server.
const (
	ArtifactsURL     = "http://192.0.2.1:8080/artifacts"
	ArtifactsURLIPv6 = "http://[2001:db8::1]:8080/artifacts"
	// MirrorURL is where the operator, who is on the switch, finds it.
	MirrorURL     = "http://127.0.0.1:8080/artifacts"
	artifactsPort = 8080
)

// An ArtifactServer serves several folders as one: the output of generate, by
// digest, and the mirror of upstream's downloads.
type ArtifactServer struct {
	server *http.Server

	mu        sync.Mutex
	folders   []string
	intercept Interceptor
}

// An Interceptor answers a request in the server's place. It may pass the request
// on to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

func (l *Lab) serveArtifacts() error {
	listener, err := l.Listen(artifactsPort)
	if err != nil {
		return err
	}
	a := new(ArtifactServer)
	a.server = &http.Server{Handler: http.HandlerFunc(a.serve), ReadHeaderTimeout: time.Minute}
	l.Artifacts = a
	go func() { _ = a.server.Serve(listener) }() // ends with Close
	return nil
}

// Add serves these folders too. Of two files with one path, it serves the one that was added later.
func (a *ArtifactServer) Add(folders ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, f := range folders {
		if !slices.Contains(a.folders, f) {
			a.folders = append(a.folders, f)
		}
	}
}

func (a *ArtifactServer) all() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.folders
}

// Stop closes the server for good.
func (a *ArtifactServer) Stop() error { return a.server.Close() }

// Intercept sends every request to f, to cause faults. Nil lifts them.
func (a *ArtifactServer) Intercept(f Interceptor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.intercept = f
}

func (a *ArtifactServer) serve(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	intercept := a.intercept
	a.mu.Unlock()
	if intercept == nil {
		a.serveFile(w, r)
		return
	}
	intercept(w, r, http.HandlerFunc(a.serveFile))
}

func (a *ArtifactServer) serveFile(w http.ResponseWriter, r *http.Request) {
	if name, ok := strings.CutPrefix(path.Clean(r.URL.Path), "/artifacts/"); ok {
		for _, folder := range slices.Backward(a.all()) {
			file := filepath.Join(folder, name)
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				http.ServeFile(w, r, file)
				return
			}
		}
	}
	http.NotFound(w, r)
}
