package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// upstream BUILD sets UPSTREAM to a mirror on loopback that has every program, with BUILD in its
// content, and every image for amd64. As the HTTPS proxy, it lets no request go further.
func upstream(ts *testscript.TestScript, _ bool, args []string) {
	const config = `{"os":"linux","architecture":"amd64"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// No two programs are alike, or whichever came second would be found present by its digest.
		program := path.Dir(r.URL.Path)
		if strings.Contains(program, "dl.k8s.io") {
			program = strings.TrimSuffix(r.URL.Path, ".sha256")
		}
		content := args[0] + " of " + program
		switch name := strings.ToLower(path.Base(r.URL.Path)); {
		case r.Method == http.MethodConnect:
			w.WriteHeader(http.StatusForbidden)
		case strings.Contains(r.URL.Path, "/manifests/"):
			fmt.Fprintf(w, `{"config":{"digest":"sha256:%x"}}`, sha256.Sum256([]byte(config)))
		case strings.Contains(r.URL.Path, "/blobs/"):
			fmt.Fprint(w, config)
		case strings.Contains(name, "sha256"):
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(content)))
		default:
			fmt.Fprint(w, content)
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("UPSTREAM", server.URL)
	ts.Setenv("HTTPS_PROXY", server.URL)
}
