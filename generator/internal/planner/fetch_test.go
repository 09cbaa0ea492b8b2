package planner_test

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

const binary = "the real firstboot"

var digest = fmt.Sprintf("%x", sha256.Sum256([]byte(binary)))

// machine runs the fetch script in a folder, with only curl and sha256sum or only wget and openssl on its PATH.
type machine struct {
	t   *testing.T
	dir string
}

func newMachine(t *testing.T, downloader string) machine {
	m := machine{t, filepath.Join(t.TempDir(), "a b")}
	m.write("cache/.keep", "")
	m.write("path/.keep", "")
	hasher := map[string]string{"curl": "sha256sum", "wget": "openssl"}[downloader]
	for _, name := range []string{downloader, hasher, "cat", "chmod", "cp", "cut", "grep", "mkdir", "mv", "rm", "sleep", "sync", "tail", "tr"} {
		program, err := exec.LookPath(name)
		if err != nil {
			t.Skip(name, "is not installed")
		}
		if err := os.Symlink(program, filepath.Join(m.dir, "path", name)); err != nil {
			t.Fatal(err)
		}
	}
	m.write("path/lsblk", "#!/bin/sh\ncat disks/labels\n")
	m.write("disks/labels", "/dev/vda root\n")
	// A disk is a folder, and mounting copies it.
	m.write("path/mount", "#!/bin/sh\necho \"$1 $2 $3 $4\" >mounted-with && cp -r \"disks/${5#/dev/}/.\" \"$6\"\n")
	m.write("path/umount", "#!/bin/sh\nrm -rf \"$1\"/*\n")
	return m
}

func (m machine) write(name, content string) string {
	path := filepath.Join(m.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		m.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		m.t.Fatal(err)
	}
	return path
}

// fetch requires the script to leave the right binary and nothing else, and returns what it said.
func (m machine) fetch(url string, env ...string) string {
	m.t.Helper()
	n := file{url: url}.planWith(m.t, "w", planner.Inputs{Firstboot: map[spec.Arch]string{spec.AMD64: digest}})
	m.write("fetch.env", n.text("/etc/rekindle/fetch.env"))
	m.write("fetch.sh", n.text("/etc/rekindle/fetch.sh"))
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-ac", `. ./fetch.env; REKINDLE_TARGET=$PWD/bin/firstboot REKINDLE_CACHE=$PWD/cache REKINDLE_MOUNTS=$PWD/mounts; [ -z "$NO_URL" ] || REKINDLE_URL=; . ./fetch.sh`)
	cmd.Dir, cmd.Env = m.dir, append([]string{"PATH=" + filepath.Join(m.dir, "path")}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		m.t.Fatalf("%v: %s", err, out)
	}
	target := filepath.Join(m.dir, "bin", "firstboot")
	content, _ := os.ReadFile(target)
	entries, _ := os.ReadDir(filepath.Dir(target))
	if _, err := exec.LookPath(target); err != nil || string(content) != binary || len(entries) != 1 {
		m.t.Fatalf("the script left %v, with %q in firstboot (%v): %s", entries, content, err, out)
	}
	return string(out)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveBinary(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, binary) }

func unwanted(t *testing.T) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("unwanted request for %s", r.URL)
		serveBinary(w, r)
	})
}

func TestFetchScript(t *testing.T) {
	for _, downloader := range []string{"curl", "wget"} {
		t.Run(downloader+" outlasts bad answers and names them", func(t *testing.T) {
			var requests atomic.Int32
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if want := "/a b/$(id)'/sha256/" + digest; r.URL.Path != want {
					t.Errorf("asked for %q, want %q", r.URL.Path, want)
				}
				switch requests.Add(1) {
				case 1:
					http.NotFound(w, r)
				case 2:
					_, _ = io.WriteString(w, "a login page")
				case 3:
					w.Header().Set("Content-Length", "1000")
					_, _ = io.WriteString(w, "cut")
				default:
					serveBinary(w, r)
				}
			})
			m := newMachine(t, downloader)
			m.write("bin/firstboot", "an older firstboot")
			m.write("cache/"+digest, "damaged")
			wantIn(t, m.fetch(url+"/a%20b/$(id)'", "http_proxy="+unwanted(t)), "waiting for firstboot from "+url, "404", "another SHA-256 digest")
		})
		t.Run(downloader+" trusts a private CA", func(t *testing.T) {
			server := httptest.NewTLSServer(http.HandlerFunc(serveBinary))
			defer server.Close()
			m := newMachine(t, downloader)
			m.fetch(server.URL, "REKINDLE_CAS="+m.write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
		})
		t.Run(downloader+" uses the proxy", func(t *testing.T) {
			newMachine(t, downloader).fetch(unwanted(t), "REKINDLE_PROXY="+serve(t, serveBinary))
		})
	}
	for _, path := range []string{"bin/firstboot", "cache/" + digest} {
		t.Run("needs no network with "+filepath.Dir(path), func(t *testing.T) {
			m := newMachine(t, "curl")
			m.write(path, binary)
			m.fetch(unwanted(t))
		})
	}
}

func TestFetchScriptTakesASeedDisk(t *testing.T) {
	const onSeed = "/artifacts/sha256/"
	t.Run("before the URL, and from among several", func(t *testing.T) {
		m := newMachine(t, "curl")
		m.write("disks/labels", "/dev/sr0 cidata\n/dev/vda not\\x20cidata\n/dev/vda4 CIDATA\n")
		m.write("disks/sr0/user-data", "the hypervisor's own")
		m.write("disks/vda4"+onSeed+digest, binary)
		m.fetch(unwanted(t))
		options, _ := os.ReadFile(filepath.Join(m.dir, "mounted-with"))
		wantIn(t, string(options), "-o ro,")
		left, _ := os.ReadDir(filepath.Join(m.dir, "mounts", "fetch"))
		if info, err := os.Stat(filepath.Join(m.dir, "mounts")); err != nil || info.Mode().Perm() != 0o700 || len(left) > 0 {
			t.Errorf("the seed was open to others, or is still mounted: %v, %v, %v", info, left, err)
		}
	})
	t.Run("unless it is damaged", func(t *testing.T) {
		m := newMachine(t, "curl")
		m.write("disks/labels", "/dev/sr0 cidata\n")
		m.write("disks/sr0"+onSeed+digest, "damaged")
		m.fetch(serve(t, serveBinary))
	})
	t.Run("that comes late, and says what it waits for", func(t *testing.T) {
		m := newMachine(t, "curl")
		m.write("path/lsblk", "#!/bin/sh\n[ -e asked ] && echo /dev/sr0 cidata; : >asked\n")
		m.write("disks/sr0"+onSeed+digest, binary)
		wantIn(t, m.fetch(unwanted(t), "NO_URL=1"), "from a seed disk: no disk is labelled cidata; attach the seed.iso")
	})
}
