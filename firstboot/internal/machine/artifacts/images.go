package artifacts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	containerdRoot   = "/var/lib/containerd"
	containerdSocket = "/run/containerd/containerd.sock"
	// importedName is among containerd's own data, so that the note and the images are lost together.
	importedName = "rekindle-imported.json"
	// optionalRetryLimit is the longest pause between tries for an image that containerd could pull.
	optionalRetryLimit = 10 * time.Minute
	// recountEvery is how soon an image that somebody has deleted comes back.
	recountEvery = 5 * time.Minute
)

// imageStore is a running containerd.
type imageStore struct {
	ctr, socket, root string
	// unpack is for templates. On a node the kubelet waits for the import, so unpacking is left to
	// each image's first use.
	unpack bool

	mu sync.Mutex // one import at a time
}

// imageArchive is a file to import. Its key is an image's name, or the path that it has on a node.
type imageArchive struct{ path, key, version string }

// imported maps each archive's key to the version of it that containerd has.
func (s *imageStore) imported() map[string]string {
	imported, _ := durable.Load[map[string]string](filepath.Join(s.root, importedName)) // if unreadable, import again
	if imported == nil {
		imported = map[string]string{}
	}
	return imported
}

func (s *imageStore) lacking(archives []imageArchive) []imageArchive {
	imported := s.imported()
	return slices.DeleteFunc(slices.Clone(archives), func(a imageArchive) bool { return imported[a.key] == a.version })
}

// add pins the images: they may exist in no registry, so the kubelet must not collect them as garbage.
func (s *imageStore) add(ctx context.Context, a imageArchive) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without a platform, containerd also wants the 32-bit images that an index lists.
	if _, err := host.Run(ctx, s.ctr, "--address="+s.socket, "--namespace=k8s.io", "images", "import",
		"--local", "--no-unpack="+strconv.FormatBool(!s.unpack), "--platform=linux/"+runtime.GOARCH, "--label=io.cri-containerd.pinned=pinned", a.path); err != nil {
		return err
	}
	imported := s.imported()
	imported[a.key] = a.version
	return durable.Save(filepath.Join(s.root, importedName), imported)
}

// recount forgets those of the images that containerd no longer has.
func (s *imageStore) recount(ctx context.Context, images []plan.Image) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listed, err := host.Run(ctx, s.ctr, "--address="+s.socket, "--namespace=k8s.io", "images", "list", "--quiet")
	if err != nil {
		return err
	}
	names, imported := strings.Fields(string(listed)), s.imported()
	for _, image := range images {
		if !slices.Contains(names, besideDigest.ReplaceAllString(image.Name, "@")) {
			delete(imported, image.Name)
		}
	}
	return durable.Save(filepath.Join(s.root, importedName), imported)
}

// besideDigest is a tag before a digest, which containerd leaves out of an image's name.
var besideDigest = regexp.MustCompile(`:[^:/]+@`)

// Importer gives containerd the plan's images, and the archives in a folder, once each.
type Importer struct {
	images  []plan.Image
	sources *sources
	store   *imageStore
	// dropDir holds the user's archives, and incomingDir those that are on their way to containerd.
	dropDir, incomingDir string
	changed              *live.Signal

	mu       sync.Mutex
	attempts map[string]*attempt
	counted  time.Time
}

type attempt struct {
	busy        bool
	err         error
	first, next time.Time
}

// Importer returns an importer that has the installer's sources, and raises its signal.
func (in *Installer) Importer(images []plan.Image, binDir string) *Importer {
	return &Importer{
		images: images, sources: in.sources, changed: &in.Changed, attempts: map[string]*attempt{}, counted: time.Now(),
		store:   &imageStore{ctr: filepath.Join(binDir, "ctr"), socket: containerdSocket, root: containerdRoot},
		dropDir: plan.ImagesDir, incomingDir: plan.StateDir + "/incoming-images",
	}
}

// Need starts what is missing, and returns nil once the kubelet may start. containerd must be
// running. Unless the node is offline, an image that no source has holds nothing up, since containerd
// can pull it.
func (im *Importer) Need(ctx context.Context) error {
	if err := im.importDropped(ctx); err != nil {
		return err
	}
	im.mu.Lock()
	defer im.mu.Unlock()
	if len(im.images) > 0 && time.Since(im.counted) > recountEvery {
		im.counted = time.Now()
		if err := im.store.recount(ctx, im.images); err != nil {
			slog.Warn("could not list containerd's images", "error", err)
		}
	}
	imported := im.store.imported()
	var wait error
	for _, image := range im.images {
		if imported[image.Name] == image.SHA256 {
			continue
		}
		a := im.attempts[image.Name]
		if a == nil {
			a = &attempt{first: time.Now()}
			im.attempts[image.Name] = a
		}
		if !a.busy && !time.Now().Before(a.next) {
			a.busy = true
			go func() { im.finish(image, a, im.obtain(ctx, image)) }()
		}
		if a.err != nil && im.sources.offline {
			wait = steps.Wait("the image "+image.Name, a.err, im.sources.remedy())
		} else if a.err == nil && wait == nil {
			wait = steps.Wait("the image "+image.Name, nil, "")
		}
	}
	return wait
}

func (im *Importer) finish(image plan.Image, a *attempt, err error) {
	defer im.changed.Raise()
	im.mu.Lock()
	defer im.mu.Unlock()
	if err == nil {
		delete(im.attempts, image.Name)
		return
	}
	pause := live.Backoff(10*time.Since(a.first), retryLimit)
	if !im.sources.offline {
		pause = live.Jitter(min(time.Since(a.first)+retryLimit, optionalRetryLimit))
		if a.err == nil {
			slog.Warn("an image is not preloaded, so containerd will pull it", "image", image.Name, "error", err)
		}
	}
	a.busy, a.err, a.next = false, err, time.Now().Add(pause)
}

// obtain shows containerd only an archive that has matched its digest.
func (im *Importer) obtain(ctx context.Context, image plan.Image) error {
	archive := filepath.Join(im.sources.cache, image.SHA256)
	if !Intact(archive, image.SHA256) {
		archive = filepath.Join(im.incomingDir, image.SHA256)
		defer os.Remove(archive)
		if err := im.sources.save(ctx, image.SHA256, archive); err != nil {
			return err
		}
	}
	return im.store.add(ctx, imageArchive{path: archive, key: image.Name, version: image.SHA256})
}

// Intact reports whether a file has a SHA-256, in hex.
func Intact(path, digest string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return err == nil && checkDigest(sum, digest) == nil
}

func (im *Importer) importDropped(ctx context.Context) error {
	archives, err := dropped("", im.dropDir)
	if err != nil {
		return err
	}
	for _, a := range im.store.lacking(archives) {
		if err := im.store.add(ctx, a); err != nil {
			return steps.Wait("the import of "+a.path, err, "it must be an OCI or Docker image archive")
		}
	}
	return nil
}

// dropped lists the user's archives in a folder of the file system that is mounted at root.
func dropped(root, dir string) ([]imageArchive, error) {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var archives []imageArchive
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".tar" {
			continue
		}
		key := filepath.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(root, key))
		if err != nil {
			return nil, err
		}
		archives = append(archives, imageArchive{path: filepath.Join(root, key), key: key, version: fmt.Sprint(info.Size(), info.ModTime().Unix())})
	}
	return archives, nil
}
