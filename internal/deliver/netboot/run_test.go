package netboot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/pxe"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func (r *room) awaitLogged(text string) {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); !strings.Contains(r.logged(), text); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			r.t.Fatalf("want %q in\n%s", text, r.logged())
		}
	}
}

func TestRunPrintsTheLinesForDnsmasqAndFollowsArmings(t *testing.T) {
	r := newRoom(t, "")
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- (&Server{Folder: r.folder, Log: r}).Run(ctx, Listen{HTTP: "127.0.0.1:0"}, r) }()
	r.awaitLogged("serving ")
	script := after(r.logged(), "dhcp-boot=tag:ipxe,")
	expectIn(t, r.machine(1).get(script, http.StatusOK), "#!ipxe\n")

	r.arm("cp-1", time.Hour)
	r.awaitLogged("cp-1: armed until")
	r.arm("cp-1", -time.Second)
	r.awaitLogged("cp-1: its arming has expired")

	taken := strings.TrimSuffix(strings.TrimPrefix(script, "http://"), pxe.ScriptPath)
	expectIn(t, fmt.Sprint((&Server{Folder: r.folder, Log: r}).Run(ctx, Listen{HTTP: taken}, r)), "choose another address with --listen")
	served := r.folder.Armings.Served()
	stop()
	if err := <-ended; err != nil || !served || r.folder.Armings.Served() {
		t.Errorf("it ended with %v; the folder counted as served: %t, and does now: %t", err, served, r.folder.Armings.Served())
	}
}

func TestIPXEComesFromTheNamedFolderOrElseTheFetchedArchive(t *testing.T) {
	r := newRoom(t, "")
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	members := tar.NewWriter(zipped)
	for _, name := range []string{"ipxeboot/i386/undionly.kpxe", "ipxeboot/x86_64/snponly.efi", "ipxeboot/x86_64-sb/snponly.efi", "ipxeboot/arm64/snponly.efi"} {
		if err := members.WriteHeader(&tar.Header{Name: name, Size: int64(len(name))}); err != nil {
			t.Fatal(err)
		}
		must.Get(members.Write([]byte(name)))
	}
	if err := errors.Join(members.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	r.write(filepath.Join(r.out, "artifacts", mirrored(loaderArchive)), archive.String())
	for loader, want := range map[pxe.Loader]string{pxe.BIOS: "/i386/", pxe.UEFIAMD64: "/x86_64/", pxe.UEFIARM64: "/arm64/"} {
		expectIn(t, r.machine(1).get(pxe.LoaderPath+string(loader), http.StatusOK), want)
	}

	s := &Server{Folder: r.folder, IPXEDir: t.TempDir()}
	r.write(filepath.Join(s.IPXEDir, "undionly.kpxe"), "the user's own")
	expectIn(t, string(must.Get(s.Loader(pxe.BIOS))), "the user's own")
	_, err := s.Loader(pxe.UEFIAMD64)
	expectIn(t, fmt.Sprint(err), "snponly.efi is not in "+s.IPXEDir)
}
