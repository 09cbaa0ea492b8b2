package netboot

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/deliver/seed"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// visit is a request from the machine that a node's arming is bound to.
type visit struct {
	*http.Request
	index *index
	node  *generator.IndexedNode
	at    urls
}

// firstboot returns the name, among the artifacts, of the node's firstboot.
func (v visit) firstboot() string {
	return strings.TrimPrefix(v.index.Firstboot[v.node.Arch], "artifacts/")
}

// admitted guards all that is under a node's secret URL and tells anything about it.
func (s *Server) admitted(handle func(http.ResponseWriter, visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x, n, ok := s.nodeOf(w, r)
		if !ok {
			return
		}
		from, token := addressOf(r), r.PathValue("token")
		a, err := s.Folder.Armings.Get(n.Name)
		if err == nil {
			if err := a.Admit(token, target(n), from, time.Now()); errors.Is(err, arming.ErrNotArmed) {
				s.sayOnce(n.Name, "its config is refused to %s, which has no valid URL for it", from)
				http.NotFound(w, r)
				return
			} else if err != nil {
				s.sayOnce(n.Name, "its config is refused to %s, since %v", from, withRemedy(err, n.Name))
				http.Error(w, "refused; the log of rekindle serve says why", http.StatusForbidden)
				return
			}
			w.Header().Set("Cache-Control", "no-store")
			err = handle(w, visit{Request: r, index: x, node: n, at: urls{base: base(r), node: n.Name, token: token}})
		}
		if err != nil {
			s.notYet(w, n.Name, err)
		}
	}
}

func (s *Server) nodeOf(w http.ResponseWriter, r *http.Request) (*index, *generator.IndexedNode, bool) {
	x, err := s.Folder.index()
	if err != nil {
		s.notYet(w, addressOf(r).String(), err)
		return nil, nil, false
	}
	n := x.byName[r.PathValue("node")]
	if n == nil {
		http.NotFound(w, r)
	}
	return x, n, n != nil
}

// notYet has an installer ask again.
func (s *Server) notYet(w http.ResponseWriter, who string, err error) {
	s.sayOnce(who, "cannot be served: %v", err)
	http.Error(w, "not now; the log of rekindle serve says why", http.StatusServiceUnavailable)
}

func (s *Server) initrd(w http.ResponseWriter, v visit) error {
	if usesIgnition(v.node) {
		return s.liveInitrd(w, v)
	}
	file, err := s.Folder.artifact(v.firstboot())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	_, err = stream(w, initrd{{name: plan.InstallerPath[1:], mode: 0o755, content: io.NewSectionReader(file, 0, info.Size())}})
	return err
}

func (s *Server) liveInitrd(w http.ResponseWriter, v visit) error {
	release, err := s.Folder.release(v.Context(), v.node)
	if err != nil {
		return err
	}
	config, err := s.Folder.config(v.node)
	if err != nil {
		return err
	}
	installation, err := json.Marshal(disksOf(v.node))
	if err != nil {
		return err
	}
	members, err := live{
		node: v.node, release: release, at: v.at, firstboot: v.firstboot(), config: config[path.Base(v.node.Config)],
		installation: installation, declaredNetwork: v.URL.Query().Get("network") == "declared",
	}.members()
	if err != nil {
		return err
	}
	return s.sendConfig(w, v, initrd(members))
}

func disksOf(n *generator.IndexedNode) plan.Installation {
	return plan.Installation{Format: plan.InstallationFormat, Node: n.Name, Disk: *n.Install, DataDisks: n.DataDisks}
}

func (s *Server) installation(w http.ResponseWriter, v visit) error {
	release, err := s.Folder.release(v.Context(), v.node)
	if err != nil {
		return err
	}
	image, err := s.Folder.upstream(release.payload)
	if err != nil {
		return err
	}
	defer image.Close()
	installation := disksOf(v.node)
	installation.Image.URL, installation.Seed.URL, installation.ReportURL = v.at.upstream(release.payload), v.at.secret(seedName), v.at.secret(reportName)
	if installation.Image.Digest, err = s.Folder.digest(image); err != nil {
		return err
	}
	sum := sha256.New()
	disk, err := s.seedOf(v)
	if err == nil {
		_, err = disk.WriteTo(sum)
	}
	if err != nil {
		return err
	}
	installation.Seed.Digest = hex.EncodeToString(sum.Sum(nil))
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(installation)
}

func (s *Server) seed(w http.ResponseWriter, v visit) error {
	disk, err := s.seedOf(v)
	if err != nil {
		return err
	}
	return s.sendConfig(w, v, disk)
}

// seedOf returns the seed disk that was generated for a node, or else one with firstboot.
func (s *Server) seedOf(v visit) (io.WriterTo, error) {
	config, err := s.Folder.config(v.node)
	if err != nil {
		return nil, err
	}
	if v.node.Seed != "" {
		return fileAt(filepath.Join(s.Folder.dir, filepath.FromSlash(v.node.Seed))), nil
	}
	return seed.New(config, s.Folder.artifactsDir(), path.Base(v.firstboot()))
}

func (s *Server) sendConfig(w http.ResponseWriter, v visit, content io.WriterTo) error {
	take := func(a *arming.Arming) error { return a.Take(v.at.token, addressOf(v.Request)) }
	if _, err := s.Folder.Armings.Change(v.node.Name, take); err != nil {
		return err
	}
	sent, err := stream(w, content)
	if sent && v.Method == http.MethodGet {
		s.say(v.node.Name, "fetched its config")
	}
	return err
}

// stream holds nothing in memory. A dry run finds the length, without which iPXE would grow its
// buffer block by block, and any error while it can still be the answer.
func stream(w http.ResponseWriter, content io.WriterTo) (sent bool, err error) {
	size, err := content.WriteTo(io.Discard)
	if err != nil {
		return false, err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, err = content.WriteTo(w)
	return err == nil, nil // the machine has gone, or sees that the body is short
}

type fileAt string

func (name fileAt) WriteTo(w io.Writer) (int64, error) {
	file, err := os.Open(string(name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return io.Copy(w, file)
}
