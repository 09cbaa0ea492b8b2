package fetch_test

import (
	"bytes"
	"context"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/fetch"
	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

const tool = "https://files.invalid/v1/tool"

var program = bytes.Repeat([]byte("0123456789"), 10000)

func withTool(t *testing.T) *world {
	w := newWorld(t)
	w.Supplies.Downloads = []generator.Download{w.publish(tool, program)}
	return w
}

func TestAFileIsFetchedOnceAndPinned(t *testing.T) {
	w := withTool(t)
	w.ends(fetch.Fetched)
	w.holds("sha256/"+sum(program), program)
	w.holds(tool, program)
	w.holds(tool+".sha256", []byte(sum(program)))
	says(t, w.said.String(), "fetched "+tool)
	if _, err := os.Stat(filepath.Join(w.Dir, ".partial")); err == nil || w.Lock.Artifacts[tool] != sum(program) {
		t.Errorf("it left partial files, or pinned %v", w.Lock.Artifacts)
	}

	w.ends(fetch.Present)
	if len(w.asked) != 1 {
		t.Errorf("a second run asked for %v", w.asked)
	}
	w.down = true
	says(t, w.ends(fetch.Present)[0].Unchecked, "unreachable")

	w.down = false
	must.Do(os.WriteFile(filepath.Join(w.Dir, "sha256", sum(program)), []byte("rotten"), 0o600))
	w.ends(fetch.Fetched)
	w.holds("sha256/"+sum(program), program)
	w.holds(tool, program)
}

func TestAChangeUpstreamIsAnErrorUntilItIsAccepted(t *testing.T) {
	other := []byte("another program")
	for name, prepare := range map[string]func(w *world){
		"with the file here":    func(*world) {},
		"with only the lock":    func(w *world) { w.Dir = w.t.TempDir() },
		"and with no checksums": func(w *world) { w.Dir, w.Supplies.Downloads[0].ChecksumURL = w.t.TempDir(), "" },
	} {
		t.Run(name, func(t *testing.T) {
			w := withTool(t)
			w.run()
			prepare(w)
			w.publish(tool, other)
			says(t, w.ends(fetch.Changed)[0].Error, sum(program), sum(other), "--repin "+tool)
			if _, err := os.Stat(filepath.Join(w.Dir, "sha256", sum(other))); err == nil || w.Lock.Artifacts[tool] != sum(program) {
				t.Error("the change was taken")
			}
			w.Repin = []string{tool}
			w.ends(fetch.Fetched)
			w.holds(tool, other)
			if w.Lock.Artifacts[tool] != sum(other) {
				t.Errorf("it pins %v", w.Lock.Artifacts)
			}
		})
	}
	w := withTool(t)
	w.Repin = []string{"tool"}
	_, err := fetch.Run(t.Context(), w.Options)
	says(t, fmt.Sprint(err), `pins no "tool"`)
}

func TestABadDownloadIsNotKeptAndStopsNoOther(t *testing.T) {
	for name, row := range map[string]struct{ url, content, says string }{
		"other bytes":         {tool, "<html>Log in first", "corrupt"},
		"a page as checksums": {tool + ".sha256", "<html>Log in first", "holds no SHA-256"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withTool(t)
			w.Supplies.Downloads = append(w.Supplies.Downloads, w.publish(tool+"2", []byte("sound")))
			w.put(row.url, []byte(row.content))
			says(t, w.ends(fetch.Failed, fetch.Fetched)[0].Error, row.says)
			if kept, _ := os.ReadDir(filepath.Join(w.Dir, "sha256")); len(kept) != 1 || len(w.Lock.Artifacts) != 1 {
				t.Errorf("it keeps %v and pins %v", kept, w.Lock.Artifacts)
			}
			w.publish(tool, program)
			w.ends(fetch.Fetched, fetch.Present)
		})
	}
}

// cutAfter sends some bytes of the range that was asked for, and drops the connection.
func cutAfter(out http.ResponseWriter, r *http.Request, n int) {
	from := 0
	if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from); err == nil {
		out.Header().Set("Content-Length", fmt.Sprint(len(program)-from))
		out.WriteHeader(http.StatusPartialContent)
	} else {
		out.Header().Set("Content-Length", fmt.Sprint(len(program)))
	}
	_, _ = out.Write(program[from:min(from+n, len(program))])
	out.(http.Flusher).Flush()
}

func TestResuming(t *testing.T) {
	t.Run("a connection that keeps dropping", func(t *testing.T) {
		w := withTool(t)
		w.meddle = func(out http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/v1/tool" {
				cutAfter(out, r, 10000)
			}
			return r.URL.Path == "/v1/tool"
		}
		w.ends(fetch.Fetched)
		w.holds(tool, program)
		if ranges := w.requests("bytes="); len(ranges) != 9 {
			t.Errorf("it asked for %v", ranges)
		}
	})
	t.Run("a run that was interrupted", func(t *testing.T) {
		w := withTool(t)
		ctx, interrupt := context.WithCancel(t.Context())
		w.meddle = func(out http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path != "/v1/tool" {
				return false
			}
			cutAfter(out, r, 30000)
			for r.Context().Err() == nil {
				if info, err := os.Stat(filepath.Join(w.Dir, ".partial", sum(program))); err == nil && info.Size() == 30000 {
					_, err := fetch.Run(t.Context(), w.Options)
					says(t, fmt.Sprint(err), "another `rekindle fetch`")
					break
				}
				time.Sleep(time.Millisecond)
			}
			interrupt()
			<-r.Context().Done()
			return true
		}
		if result, err := fetch.Run(ctx, w.Options); err != nil || result.Complete() || len(result.Artifacts) > 0 {
			t.Fatalf("got %+v, %v", result, err)
		}
		w.meddle = nil
		w.ends(fetch.Fetched)
		w.holds(tool, program)
		if !slices.Equal(w.requests("tool "), []string{"GET files.invalid/v1/tool bytes=30000-"}) || len(w.asked) != 2 {
			t.Errorf("it asked for %v", w.asked)
		}
	})
	for name, row := range map[string]struct {
		left     []byte
		noRanges bool
	}{
		"from a damaged part":          {left: []byte("damaged")},
		"from a part that is too long": {left: append(slices.Clone(program), 'x')},
		"from a whole file":            {left: program},
		"on a server without ranges":   {left: program[:500], noRanges: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := withTool(t)
			must.Do(os.Mkdir(filepath.Join(w.Dir, ".partial"), 0o700))
			must.Do(os.WriteFile(filepath.Join(w.Dir, ".partial", sum(program)), row.left, 0o600))
			w.meddle = func(_ http.ResponseWriter, r *http.Request) bool {
				if row.noRanges {
					r.Header.Del("Range")
				}
				return false
			}
			w.ends(fetch.Fetched)
			w.holds(tool, program)
		})
	}
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	w := withTool(t)
	var busy atomic.Bool
	w.meddle = func(out http.ResponseWriter, _ *http.Request) bool {
		first := !busy.Swap(true)
		if first {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
		return first
	}
	w.ends(fetch.Fetched)
	says(t, w.said.String(), "trying again", "503")

	w.Dir, w.Mirror = t.TempDir(), "https://user:hunter2@mirror.invalid/files/"
	problem := w.ends(fetch.Failed)[0].Error
	says(t, problem, "https://mirror.invalid/files/files.invalid/v1/tool: 404")
	if len(w.asked) != 2 || strings.Contains(problem+w.said.String(), "hunter2") {
		t.Errorf("it asked for %v, and says %s", w.asked, problem)
	}
}

func TestDownloadsRunSideBySideUpToTheLimit(t *testing.T) {
	w := newWorld(t)
	for i := range 3 * w.Jobs {
		w.Supplies.Downloads = append(w.Supplies.Downloads, w.publish(fmt.Sprint(tool, i), fmt.Append(nil, i)))
	}
	var running atomic.Int32
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	w.meddle = func(_ http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, ".sha256") {
			defer running.Add(-1)
			if n := int(running.Add(1)); n > w.Jobs {
				t.Errorf("%d run at once", n)
			} else if n == w.Jobs {
				fill()
			}
			select {
			case <-full:
			case <-time.After(10 * time.Second):
				t.Error("they run one after another")
			}
		}
		return false
	}
	if result := w.run(); !result.Complete() {
		t.Error(result.Items)
	}
}

// publishSystem puts up a system's netboot files, each with the lists of checksums that name it.
func (w *world) publishSystem(s generator.System, build string) []netboot.File {
	files, err := netboot.Files(w.t.Context(), s, func(_ context.Context, url string) ([]byte, error) {
		listing := []byte("FLATCAR_VERSION=" + build + "\n")
		w.put(url, listing)
		return listing, nil
	})
	must.Do(err)
	for _, f := range files {
		content := []byte(f.URL + build)
		w.put(f.URL, content)
		if f.ChecksumURL != "" {
			earlier := w.files[strings.TrimPrefix(f.ChecksumURL, "https://")]
			w.put(f.ChecksumURL, fmt.Appendf(nil, "%x  %s\n%s", sha512.Sum512(content), f.Entry, earlier))
		}
	}
	w.put(netboot.Loaders(s.Arch)[0].URL, []byte("iPXE"))
	return files
}

func TestNetbootFilesOfEveryArchitecture(t *testing.T) {
	w := newWorld(t)
	w.Supplies.Installs = []generator.System{{OS: "debian", Arch: "amd64"}, {OS: "debian", Arch: "arm64"}}
	files := append(w.publishSystem(w.Supplies.Installs[0], "monday"), w.publishSystem(w.Supplies.Installs[1], "monday")...)
	if result := w.run(); !result.Complete() || len(result.Items) != len(files)+1 || len(w.requests("ipxe")) != 1 {
		t.Fatalf("got %+v", result.Items)
	}
	for _, f := range files {
		w.holds(f.URL, []byte(f.URL+"monday"))
	}
	// The image is replaced at its URL, and its list has only a SHA-512.
	image := w.publishSystem(w.Supplies.Installs[0], "friday")[2]
	items := w.run().Items
	if item := items[slices.IndexFunc(items, func(i fetch.Item) bool { return i.Name == image.URL })]; item.State != fetch.Changed {
		t.Errorf("got %+v", item)
	}
	w.holds(image.URL, []byte(image.URL+"monday"))
}

func TestAChannelMovesOnOnlyOnceItsReleaseIsWhole(t *testing.T) {
	const listing = "stable.release.flatcar-linux.net/amd64-usr/current/version.txt"
	w := newWorld(t)
	w.Supplies.Installs = []generator.System{{OS: "flatcar", Arch: "amd64"}}
	w.publishSystem(w.Supplies.Installs[0], "4230.2.1")
	w.run()
	w.put(w.publishSystem(w.Supplies.Installs[0], "4230.2.2")[0].URL, []byte("damaged"))
	if w.run().Complete() {
		t.Error("a damaged kernel passed")
	}
	w.holds(listing, []byte("FLATCAR_VERSION=4230.2.1\n"))
	w.down = true
	if result := w.run(); !result.Complete() {
		t.Errorf("in an air gap: %+v", result.Items)
	}
	w.down = false
	w.publishSystem(w.Supplies.Installs[0], "4230.2.2")
	w.run()
	w.holds(listing, []byte("FLATCAR_VERSION=4230.2.2\n"))
}

func TestAnOwnImageComesFromItsServerAndIsJudgedByTheClusterFile(t *testing.T) {
	w := newWorld(t)
	own := func(name string) generator.ImageFile {
		w.put("https://images.invalid/"+name, []byte(name))
		return generator.ImageFile{URL: "https://me:hunter2@images.invalid/" + name + "?signature=hunter2", SHA256: sum([]byte(name))}
	}
	image := generator.Image{Disk: own("disk"), Kernel: own("kernel"), Initrd: own("initrd")}
	w.Supplies.Installs = []generator.System{{OS: "debian", Arch: "amd64", Image: image}}
	w.Mirror = "https://mirror.invalid"
	w.put(w.Mirror+"/"+strings.TrimPrefix(netboot.Loaders("amd64")[0].URL, "https://"), []byte("iPXE"))
	w.put("https://images.invalid/disk", []byte("another"))
	wrong := fmt.Sprint(w.run().Items)
	says(t, wrong, "its digest is "+sum([]byte("another"))+", and the cluster file has "+image.Disk.SHA256)

	own("disk")
	result := w.run()
	if !result.Complete() || len(result.Artifacts) != 1 {
		t.Fatalf("got %+v, and want a pin for iPXE alone", result)
	}
	w.holds("sha256/"+image.Disk.SHA256, []byte("disk"))
	if all := fmt.Sprint(wrong, result, &w.said); strings.Contains(all, "hunter2") {
		t.Errorf("a secret is shown in %s", all)
	}
	if w.down = true; !w.run().Complete() {
		t.Error("it is not whole in an air gap")
	}
}
