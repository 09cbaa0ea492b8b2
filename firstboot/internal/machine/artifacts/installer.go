// Package artifacts downloads, verifies and installs the programs that a plan names, imports its
// images, and bakes both into templates.
package artifacts

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// retryLimit is the longest pause between two tries of a download.
const retryLimit = 10 * time.Second

// Installer installs artifacts side by side, each until it succeeds.
type Installer struct {
	// Changed is raised when an artifact has been installed or has failed.
	Changed live.Signal

	artifacts []plan.Artifact
	sources   *sources
	receipts  string
	// root goes before every program's path. It is empty but for a mounted template.
	root string
	// shelf is true if it installs to a Shelf, which holds several releases of one artifact.
	shelf bool

	mu      sync.Mutex
	pending map[string]error
	// arriving counts the bytes of the downloads that are being read, by name.
	arriving map[string]*counter
}

// NewInstaller returns an installer that reads a cache and keeps its receipts in the given folders.
func NewInstaller(artifacts []plan.Artifact, from plan.Sources, cacheDir, receiptsDir string) *Installer {
	in := &Installer{artifacts: artifacts, sources: newSources(from, cacheDir), receipts: receiptsDir, pending: map[string]error{}}
	for _, artifact := range artifacts {
		if !in.installed(artifact) {
			in.pending[artifact.Name] = nil
		}
	}
	return in
}

// Run returns when all is installed or ctx is done.
func (in *Installer) Run(ctx context.Context) {
	defer in.sources.client.CloseIdleConnections()
	var wg sync.WaitGroup
	for _, artifact := range in.artifacts {
		wg.Go(func() {
			for began := time.Now(); !in.installed(artifact); {
				err := in.install(ctx, artifact)
				in.note(artifact, err)
				if err == nil || !live.Pause(ctx, live.Backoff(10*time.Since(began), retryLimit), nil) {
					return
				}
			}
		})
	}
	wg.Wait()
}

func (in *Installer) note(artifact plan.Artifact, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endTry(artifact)
	if in.pending[artifact.Name] = err; err == nil {
		delete(in.pending, artifact.Name)
	}
	in.Changed.Raise()
}

// counter counts the bytes of one try. earlier is the most that any before it got.
type counter struct {
	atomic.Int64
	earlier int64
}

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func (in *Installer) count(artifact plan.Artifact) *counter {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endTry(artifact)
	return in.arriving[artifact.Name]
}

func (in *Installer) endTry(artifact plan.Artifact) {
	if in.arriving == nil {
		in.arriving = map[string]*counter{}
	}
	next := &counter{}
	if last := in.arriving[artifact.Name]; last != nil {
		next.earlier = max(last.earlier, last.Load())
	}
	in.arriving[artifact.Name] = next
}

// Need returns nil once the named programs are installed; without names, once all are.
func (in *Installer) Need(programs ...string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	var missing []string
	var arrived int64
	for _, artifact := range in.artifacts {
		err, pending := in.pending[artifact.Name]
		wanted := len(programs) == 0 || slices.ContainsFunc(artifact.Install, func(i plan.Install) bool {
			return slices.Contains(programs, filepath.Base(i.Path))
		})
		if !pending || !wanted {
			continue
		}
		if count := in.arriving[artifact.Name]; count != nil {
			arrived += count.Load()
			// An earlier try's error is worth showing until this one has got further.
			if count.Load() > count.earlier {
				err = nil
			}
		}
		if errors.Is(err, errNoChecksum) {
			return steps.Wait("the download of "+artifact.Name, err, "let the node reach upstream, or run `rekindle fetch` and give it a plan with those pins")
		} else if err != nil {
			return steps.Wait("the download of "+artifact.Name, err, in.sources.remedy())
		}
		missing = append(missing, artifact.Name)
	}
	if missing != nil {
		wait := nodeapi.Wait{For: "the download of " + strings.Join(missing, ", "), Underway: true}
		if arrived >= 1<<20 {
			wait.Progress = fmt.Sprintf("%d MiB so far", arrived>>20)
		}
		return &steps.Waiting{Wait: wait}
	}
	return nil
}

// receipt is written after an artifact's programs are on disk, so a boot need not hash them again.
type receipt struct {
	URL    string           `json:"url"`
	SHA256 string           `json:"sha256"`
	Sizes  map[string]int64 `json:"sizes"`
}

func (in *Installer) receiptPath(artifact plan.Artifact) string {
	if in.shelf {
		return filepath.Join(in.receipts, artifact.Name+"-"+shelfKey(artifact)+".json")
	}
	return filepath.Join(in.receipts, artifact.Name+".json")
}

func (in *Installer) installed(artifact plan.Artifact) bool {
	r, err := durable.Load[receipt](in.receiptPath(artifact))
	if err != nil || r.URL != artifact.URL || (artifact.SHA256 != "" && r.SHA256 != artifact.SHA256) {
		return false
	}
	return !slices.ContainsFunc(artifact.Install, func(i plan.Install) bool {
		info, err := os.Stat(in.root + i.Path)
		return err != nil || info.Size() == 0 || !i.Shared && info.Size() != r.Sizes[i.Path]
	})
}

func (in *Installer) install(ctx context.Context, artifact plan.Artifact) error {
	digest, err := in.sources.digest(ctx, artifact)
	if err != nil {
		return err
	}
	r := receipt{URL: artifact.URL, SHA256: digest, Sizes: map[string]int64{}}
	if err := first(ctx, in.sources.of(artifact, digest), func(body io.Reader) error { return in.unpack(artifact, digest, io.TeeReader(body, in.count(artifact))) }); err != nil {
		return err
	}
	for _, install := range artifact.Install {
		info, err := os.Stat(in.root + install.Path)
		if err != nil {
			return err
		}
		r.Sizes[install.Path] = info.Size()
		if in.root != "" {
			continue // this machine's SELinux policy is not the template's
		}
		if err := host.Relabel(ctx, install.Path); err != nil {
			return err
		}
	}
	return durable.Save(in.receiptPath(artifact), r)
}

// unpack reads the download once. Its programs get their names, and become executable, only after
// the whole has matched the digest.
func (in *Installer) unpack(artifact plan.Artifact, digest string, body io.Reader) error {
	staged := map[string]*durable.Pending{}
	defer func() {
		for _, file := range staged {
			file.Discard()
		}
	}()
	stage := func(member string, content io.Reader) error {
		i := slices.IndexFunc(artifact.Install, func(i plan.Install) bool { return i.Member == member })
		if i < 0 || staged[member] != nil {
			return nil
		}
		file, err := durable.Create(in.root+artifact.Install[i].Path, 0o600)
		if err != nil {
			return err
		}
		staged[member] = file
		_, err = io.Copy(file, content)
		return err
	}

	sum := sha256.New()
	body = io.TeeReader(body, sum)
	var unpackErr error
	if artifact.Install[0].Member == "" {
		if err := stage("", body); err != nil {
			return err
		}
	} else {
		unpackErr = eachMember(body, stage)
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return err
	}
	if err := checkDigest(sum, digest); err != nil {
		return err
	}
	if unpackErr != nil {
		return unpackErr
	}
	for _, install := range artifact.Install {
		if staged[install.Member] == nil {
			return fmt.Errorf("the archive holds no %s", install.Member)
		}
	}
	for _, file := range staged {
		if err := file.Chmod(0o755); err != nil {
			return err
		}
		if err := file.Commit(); err != nil {
			return err
		}
	}
	return nil
}

func eachMember(archive io.Reader, visit func(name string, content io.Reader) error) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	for members := tar.NewReader(plain); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if err := visit(path.Clean(header.Name), members); err != nil {
			return err
		}
	}
}
