package netboot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cavaliergopher/cpio"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

const clusterHead = `apiVersion: rekindle/v1
kind: Cluster
name: test
kubernetes: {version: 1.34.3}
artifacts: {url: "http://192.0.2.1:8080/files"}
defaults: {os: debian, install: {serial: S1}}
nodes:
  - {name: cp-1, roles: [control-plane], address: 198.18.9.1, mac: "52:54:00:00:09:01", etcdDisk: {serial: S2}}
`

const cp1MAC = "52-54-00-00-09-01"

// firstboot wipes the disk that DISK names, or else refuses as the real one does. It can add no boot entry.
// For /dev/old it is that of the first release.
const firstboot = `#!/bin/sh
[ "$1 $2 $4" = "install --from --yes" ] && grep -q '"serial":"S1"' "$3" || exit 2
if [ "$DISK" = /dev/old ]; then [ "$5" = --print-disk ] && echo "$DISK" && exit; echo "unknown flag: $5" >&2; exit 2; fi
[ "$5" = --add-boot-entry ] && [ -s ran ] && echo "no room for a boot entry" >&2 && exit 1
[ "$5" = --wipe ] || exit 2
[ -n "$DISK" ] && echo "$DISK" && exit
printf 'two disks have "serial S1":\n\t/dev/sda and /dev/sdb\n' >&2
exit 1
`

// listings are cut down from those that the two projects publish.
var listings = map[string]string{
	"https://stable.release.flatcar-linux.net/amd64-usr/current/version.txt": "FLATCAR_BUILD=4230\nFLATCAR_VERSION=4230.2.1\nFLATCAR_VERSION_ID=4230.2.1\n",
	"https://builds.coreos.fedoraproject.org/streams/stable.json": strings.ReplaceAll(`{"architectures": {"x86_64": {"artifacts": {"metal": {
		"release": "42.20250705.3.0", "formats": {"pxe": {
		"kernel": {"location": "AT-kernel.x86_64"}, "initramfs": {"location": "AT-initramfs.x86_64.img"}, "rootfs": {"location": "AT-rootfs.x86_64.img"}}}}}}}}`,
		"AT", "https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/42.20250705.3.0/x86_64/fedora-coreos-42.20250705.3.0-live"),
}

// room is a generated and fetched cluster, and its server on loopback.
type room struct {
	t         *testing.T
	file, out string
	workspace *workspace.Workspace
	folder    *Folder
	http      *httptest.Server

	mu  sync.Mutex
	log bytes.Buffer
}

func newRoom(t *testing.T, nodes string) *room { return roomOf(t, clusterHead+nodes) }

func roomOf(t *testing.T, cluster string) *room {
	dir := t.TempDir()
	r := &room{t: t, file: filepath.Join(dir, "cluster.yaml"), out: filepath.Join(dir, "out")}
	r.write(r.file, cluster)
	must.Get(workspace.Init(r.file, "", time.Now()))
	r.edit("", "")
	fetched := map[string]bool{}
	for _, n := range r.workspace.Cluster.Nodes() {
		if !fetched[n.OS] {
			fetched[n.OS] = true
			r.fetch(n)
		}
	}
	r.restart()
	return r
}

func (r *room) write(path, content string) {
	r.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700)); err != nil {
		r.t.Fatal(err)
	}
}

// edit changes the cluster file and generates.
func (r *room) edit(before, after string) {
	r.declare(before, after)
	must.Get(r.workspace.Generate(r.out, generator.Inputs{Firstboot: func(string) ([]byte, error) { return []byte(firstboot), nil }}))
}

func (r *room) declare(before, after string) {
	r.write(r.file, strings.Replace(string(must.Get(os.ReadFile(r.file))), before, after, 1))
	r.workspace = must.Get(workspace.Open(r.file))
}

// fetch stores files whose content is their URL, over and over.
func (r *room) fetch(n generator.Node) {
	for _, file := range must.Get(Files(r.t.Context(), n.System(), func(_ context.Context, url string) ([]byte, error) {
		r.write(filepath.Join(r.out, "artifacts", mirrored(url)), listings[url])
		return []byte(listings[url]), nil
	})) {
		r.write(filepath.Join(r.out, "artifacts", file.name()), strings.Repeat(file.URL, 2000))
	}
}

// restart replaces the server with one that knows only what is on disk, at the same URL.
func (r *room) restart() {
	r.folder = must.Get(Open(r.out))
	next := httptest.NewUnstartedServer((&Server{Folder: r.folder, Log: r}).Handler())
	if r.http != nil {
		r.http.Close()
		next.Listener.Close()
		next.Listener = must.Get(net.Listen("tcp", r.http.Listener.Addr().String()))
	}
	next.Start()
	r.t.Cleanup(next.Close)
	r.http = next
}

func (r *room) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *room) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *room) expectLogged(texts ...string) {
	r.t.Helper()
	expectIn(r.t, r.logged(), texts...)
}

func expectIn(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("want %q in\n%.4000s", text, got)
		}
	}
}

func (r *room) prepare(name string) (Install, error) {
	for _, n := range r.workspace.Cluster.Nodes() {
		if n.Name == name {
			return r.folder.Prepare(r.t.Context(), n, r.workspace.Root.Fingerprint(), 1)
		}
	}
	panic(name)
}

// arm does so through a store of its own, as "rekindle reimage" does, and returns the token.
func (r *room) arm(name string, lasts time.Duration) string {
	r.t.Helper()
	a := arming.New(must.Get(r.prepare(name)).Target, time.Now().Add(lasts))
	if err := arming.In(r.out).Put(name, a); err != nil {
		r.t.Fatal(err)
	}
	return a.Token
}

// machine calls the server from a loopback address of its own.
type machine struct {
	*room
	client *http.Client
}

func (r *room) machine(i int) machine {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(i>>8), byte(i))}}
	return machine{r, &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}}
}

func (m machine) do(method, url, body string, change func(*http.Request)) (int, string) {
	if strings.HasPrefix(url, "/") {
		url = m.http.URL + url
	}
	request := must.Get(http.NewRequestWithContext(m.t.Context(), method, url, strings.NewReader(body)))
	change(request)
	response, err := m.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(content)
}

func (m machine) get(url string, want int) string {
	m.t.Helper()
	status, content := m.do(http.MethodGet, url, "", func(*http.Request) {})
	if status != want {
		m.t.Errorf("%s: got %d, %.200q; want %d", url, status, content, want)
	}
	return content
}

func (m machine) report(url string, state plan.InstallState, message string, want int) {
	m.t.Helper()
	body := must.Get(json.Marshal(plan.InstallReport{State: state, Message: message}))
	if status, content := m.do(http.MethodPost, url, string(body), func(*http.Request) {}); status != want {
		m.t.Errorf("reporting %s: got %d, %q; want %d", state, status, content, want)
	}
}

// netboot returns the script that the machine is given after iPXE has had a lease.
func (m machine) netboot(mac string) string {
	m.t.Helper()
	return m.get("/boot/"+mac+"?arch=i386&link=net0&lease=192.0.2.254", http.StatusOK)
}

func (m machine) expectDisk(mac, why string) {
	m.t.Helper()
	if script := m.netboot(mac); script != diskScript {
		m.t.Errorf("want a boot from disk, since %s; got\n%s", why, script)
	}
	m.expectLogged(why)
}

// after returns the word that follows a text in a script.
func after(script, text string) string {
	if match := regexp.MustCompile(regexp.QuoteMeta(text) + `(\S+)`).FindStringSubmatch(script); match != nil {
		return match[1]
	}
	return "/there-is-no-" + text
}

func unpack(archive string) (map[string]string, error) {
	if len(archive)%4 != 0 {
		return nil, fmt.Errorf("the initrd has %d bytes, so the next is not aligned", len(archive))
	}
	files := map[string]string{".": ""}
	for members := cpio.NewReader(strings.NewReader(archive)); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if _, ok := files[filepath.Dir(member.Name)]; !ok {
			return nil, fmt.Errorf("%s comes before its folder", member.Name)
		}
		files[member.Name] = string(must.Get(io.ReadAll(members)))
	}
}
