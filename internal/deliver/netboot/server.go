package netboot

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/pxe"
)

const (
	artifactsPath = "/artifacts/"
	installPath   = "/install/"
)

// Server serves one output folder.
type Server struct {
	Folder *Folder
	// Log gets each machine's progress, and never a token.
	Log io.Writer
	// IPXEDir, if set, is the only place where iPXE is looked for.
	IPXEDir string

	journal   journal
	exchanges exchanges
	loaders   perVersion[map[pxe.Loader][]byte]
}

// hostForm has nothing that iPXE, a kernel's command line or a unit would take for syntax.
var hostForm = regexp.MustCompile(`^([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?$`)

// Handler returns all routes.
func (s *Server) Handler() http.Handler {
	const secret = installPath + "{node}/{token}/"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+pxe.ScriptPath, func(w http.ResponseWriter, r *http.Request) { sendScript(w, firstScript(base(r))) })
	mux.HandleFunc("GET "+pxe.LoaderPath+"{name}", s.loader)
	mux.HandleFunc("GET /boot/{mac}", s.boot)
	mux.HandleFunc("GET "+secret+initrdName, s.admitted(s.initrd))
	mux.HandleFunc("GET "+secret+installationName, s.admitted(s.installation))
	mux.HandleFunc("GET "+secret+seedName, s.admitted(s.seed))
	mux.HandleFunc("GET "+secret+abandonName, s.abandon)
	mux.HandleFunc("POST "+secret+reportName, s.report)
	mux.HandleFunc("GET "+installPath, http.NotFound) // so that no token is logged as a missing artifact
	mux.HandleFunc("GET /", s.artifact)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hostForm.MatchString(r.Host) {
			http.Error(w, "the Host header is not a host and a port", http.StatusBadRequest)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// base is the URL by which the machine reached us, which is the only one known to work for it.
func base(r *http.Request) string { return "http://" + r.Host }

func addressOf(r *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // net/http has set it
	return from.Addr().Unmap()
}

// artifact serves the artifacts folder, under artifactsPath and the path of artifacts.url.
func (s *Server) artifact(w http.ResponseWriter, r *http.Request) {
	name, found := strings.CutPrefix(r.URL.Path, artifactsPath)
	if x, err := s.Folder.index(); err == nil && x.ArtifactsURL != "" {
		// The longer of the two paths is meant, where a request fits both.
		if u, err := url.Parse(x.ArtifactsURL); err == nil && (!found || len(u.Path) >= len(artifactsPath)) {
			if rest, ok := strings.CutPrefix(r.URL.Path, u.Path+"/"); ok {
				name, found = rest, true
			}
		}
	}
	if !found {
		http.NotFound(w, r)
		return
	}
	who := s.nameAt(addressOf(r))
	file, err := s.Folder.artifact(name)
	if err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			s.sayOnce(who, "asks for %.200s, which is not among the artifacts; `rekindle fetch` brings all that nodes need", name)
		} else {
			s.sayOnce(who, "cannot be given an artifact: %.300v", err)
		}
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		http.Error(w, "the file cannot be read", http.StatusInternalServerError)
		return
	}
	s.sayOnce(who, "downloading %s", s.describe(name))
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", info.ModTime(), file)
}

// describe names an artifact that was asked for by its digest.
func (s *Server) describe(name string) string {
	x, err := s.Folder.index()
	if err != nil {
		return name
	}
	for _, path := range x.Firstboot {
		if path == "artifacts/"+name {
			return "firstboot"
		}
	}
	for _, d := range x.Downloads {
		if "sha256/"+d.SHA256 == name {
			return mirrored(d.URL)
		}
	}
	return name
}

// loader serves iPXE to UEFI's HTTP boot, and to whoever fills a TFTP folder.
func (s *Server) loader(w http.ResponseWriter, r *http.Request) {
	loader := pxe.Loader(r.PathValue("name"))
	if !slices.Contains(pxe.Loaders, loader) {
		http.NotFound(w, r)
		return
	}
	program, err := s.Loader(loader)
	if err != nil {
		s.sayOnce(s.nameAt(addressOf(r)), "cannot netboot: %v", err)
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/efi")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(program))
}
