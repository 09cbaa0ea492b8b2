package rollout

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// keepUnnamed is how long an upload may wait for a plan to name it.
const keepUnnamed = 24 * time.Hour

var hexDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Uploads are the files that a control-plane node holds for nodes that have no other source.
type Uploads struct {
	Dir string
	// Lasting, if set, outlasts a reimage. It gets a copy of each firstboot, without which a sole
	// control plane could not run its committed plan.
	Lasting string
	// Running is the digest of the firstboot that runs, and Executable its path.
	Running, Executable string

	writing sync.Map // digest to *sync.Mutex
}

func checkDigest(digest string) error {
	if !hexDigest.MatchString(digest) {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "%q is not a SHA-256 digest in hex", digest)
	}
	return nil
}

func (u *Uploads) dirs() []string {
	if u.Lasting == "" {
		return []string{u.Dir}
	}
	return []string{u.Dir, u.Lasting}
}

// Open fails with CodeNotYet if the node lacks the file. With orRunning, its own firstboot counts too.
func (u *Uploads) Open(digest string, orRunning bool) (*os.File, error) {
	if err := checkDigest(digest); err != nil {
		return nil, err
	}
	for _, dir := range u.dirs() {
		if file, err := os.Open(filepath.Join(dir, digest)); !os.IsNotExist(err) {
			return file, err
		}
	}
	if orRunning && digest == u.Running {
		return os.Open(u.Executable)
	}
	return nil, nodeapi.Errorf(nodeapi.CodeNotYet, "it was not uploaded there")
}

// Add keeps a file if it matches the digest.
func (u *Uploads) Add(digest string, content io.Reader) error {
	if err := checkDigest(digest); err != nil {
		return err
	}
	lock, _ := u.writing.LoadOrStore(digest, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	return artifacts.Save(filepath.Join(u.Dir, digest), 0o644, digest, content)
}

// Tend copies the named files that the node lacks and another has, and drops old ones that nothing
// names. named is what Store.Files returns. What fails is tried next time.
func (u *Uploads) Tend(ctx context.Context, named map[string]bool, holders []artifacts.Holder) {
	for _, dir := range u.dirs() {
		entries, _ := os.ReadDir(dir) // there is none at first
		for _, entry := range entries {
			_, wanted := named[entry.Name()]
			if info, err := entry.Info(); err == nil && !wanted && time.Since(info.ModTime()) > keepUnnamed {
				if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil {
					slog.Warn("an upload that no plan names is left", "error", err)
				}
			}
		}
	}
	for digest, isFirstboot := range named {
		file, err := u.Open(digest, false)
		for i := 0; err != nil && i < len(holders); i++ {
			if holders[i].Watched(ctx, digest, func(body io.Reader) error { return u.Add(digest, body) }) == nil {
				slog.Info("copied an upload", "from", holders[i].Name, "sha256", digest)
				file, err = u.Open(digest, false)
			}
		}
		if err != nil {
			continue
		}
		lasting := filepath.Join(u.Lasting, digest)
		if _, err := os.Stat(lasting); err != nil && isFirstboot && u.Lasting != "" {
			if err := artifacts.Save(lasting, 0o644, digest, file); err != nil {
				slog.Warn("keeping firstboot beside etcd's data", "error", err)
			}
		}
		_ = file.Close()
	}
}
