package artifacts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// stallTimeout ends a download that has stopped moving. A slow one has no deadline.
const stallTimeout = 20 * time.Second

var errStalled = errors.New("no data came for " + stallTimeout.String())

// errNotHere is the answer of a place that nobody expects to have the file.
var errNotHere = errors.New("it is not here")

// sources knows the places that may have an artifact.
type sources struct {
	cache string
	seed  *seedDisk
	// mirrors are artifacts folders, as URLs or absolute paths.
	mirrors []string
	// holders, if set, returns the nodes to which a pinned file may have been uploaded.
	holders func() []Holder
	offline bool
	client  *http.Client
}

func newSources(from plan.Sources, cacheDir string) *sources {
	var mirrors []string
	if from.URL != "" {
		mirrors = append(mirrors, strings.TrimSuffix(from.URL, "/"))
	}
	seed := &seedDisk{mounts: plan.SeedMountsDir, expected: from.Seed}
	return &sources{cache: cacheDir, seed: seed, mirrors: mirrors, offline: from.Offline, client: &http.Client{Transport: from.Transport()}}
}

// place is one source of one file.
type place struct {
	name string
	read func(ctx context.Context, read func(io.Reader) error) error
}

// at returns the place of a URL or an absolute path.
func (s *sources) at(location string) place {
	return place{withoutPassword(location), func(ctx context.Context, read func(io.Reader) error) error { return s.read(ctx, location, read) }}
}

func (s *sources) onMirrors(path string) []place {
	var places []place
	for _, mirror := range s.mirrors {
		places = append(places, s.at(mirror+"/"+path))
	}
	return places
}

// mirrored returns an upstream URL's places on the mirrors.
func (s *sources) mirrored(upstream string) []place {
	if _, hostPath, ok := strings.Cut(upstream, "://"); ok {
		return s.onMirrors(hostPath)
	}
	return nil
}

func (s *sources) upstream(url string) []place {
	if s.offline || url == "" {
		return nil
	}
	return []place{s.at(url)}
}

// of returns the places to try for an artifact, in order. One without a URL has no upstream.
func (s *sources) of(artifact plan.Artifact, digest string) []place {
	var places []place
	cached := filepath.Join(s.cache, digest)
	if _, err := os.Stat(cached); err == nil {
		places = append(places, s.at(cached))
	}
	if artifact.SHA256 != "" { // only what is pinned has been stored by its digest
		if s.seed != nil {
			places = append(places, place{"the seed disk", func(ctx context.Context, read func(io.Reader) error) error { return s.seed.read(ctx, digest, read) }})
		}
		places = append(places, s.onMirrors("sha256/"+digest)...)
	}
	return slices.Concat(places, s.mirrored(artifact.URL), s.uploaded(artifact.SHA256), s.upstream(artifact.URL))
}

// remedy says what to do about an artifact that no place had.
func (s *sources) remedy() string {
	switch {
	case s.seed != nil && s.seed.expected:
		return "attach the seed.iso that was generated with this config"
	case s.offline && len(s.mirrors) > 0:
		return "check that artifacts.url serves the artifacts folder that `rekindle fetch` filled"
	case s.offline:
		return "bake the template again with `firstboot preload`, or set artifacts.url or artifacts.seed: all"
	case len(s.mirrors) == 0:
		return "check that the node can reach upstream; if it must not, run `rekindle fetch` and set artifacts.url or artifacts.seed: all"
	}
	return "check that artifacts.url or upstream serves it unchanged"
}

func (s *sources) save(ctx context.Context, digest, path string) error {
	return first(ctx, s.of(plan.Artifact{SHA256: digest}, digest), func(body io.Reader) error { return Save(path, 0o644, digest, body) })
}

// Save writes a file, which exists only once it has matched the digest.
func Save(path string, mode fs.FileMode, digest string, body io.Reader) error {
	file, err := durable.Create(path, mode)
	if err != nil {
		return err
	}
	defer file.Discard()
	sum := sha256.New()
	if _, err := io.Copy(file, io.TeeReader(body, sum)); err != nil {
		return err
	}
	if err := checkDigest(sum, digest); err != nil {
		return err
	}
	return file.Commit()
}

func checkDigest(sum hash.Hash, digest string) error {
	if got := hex.EncodeToString(sum.Sum(nil)); got != digest {
		return fmt.Errorf("the download is corrupt: its SHA-256 checksum is %s, and should be %s", got, digest)
	}
	return nil
}

// digest returns the lock file's, or else the one in upstream's checksum file. That never comes over
// plain HTTP, where whoever can change the program could change it too.
func (s *sources) digest(ctx context.Context, artifact plan.Artifact) (string, error) {
	digest := artifact.SHA256
	if digest != "" {
		return digest, nil
	}
	secure := *s
	secure.mirrors = slices.DeleteFunc(slices.Clone(s.mirrors), func(m string) bool { return !filepath.IsAbs(m) && !isHTTPS(m) })
	secure.client = &http.Client{Transport: httpsOnly{s.client.Transport}}
	err := first(ctx, append(secure.mirrored(artifact.ChecksumURL), secure.upstream(artifact.ChecksumURL)...), func(body io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(body, 1<<20))
		if err == nil {
			digest, err = findChecksum(string(text), path.Base(artifact.URL))
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoChecksum, err)
	}
	return digest, nil
}

var errNoChecksum = errors.New("it is not pinned, and no checksum could be had over HTTPS")

func isHTTPS(location string) bool { return strings.HasPrefix(strings.ToLower(location), "https://") }

// httpsOnly also stops a redirect from leaving TLS.
type httpsOnly struct{ http.RoundTripper }

func (t httpsOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" {
		return nil, errors.New("it leads to plain HTTP")
	}
	return t.RoundTripper.RoundTrip(req)
}

// findChecksum reads a bare digest, or sha256sum's lines, also inside a PGP clear signature.
func findChecksum(text, name string) (string, error) {
	bare := len(strings.Fields(text)) == 1
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		raw, err := hex.DecodeString(fields[0])
		if err == nil && len(raw) == sha256.Size && (bare || (len(fields) == 2 && path.Base(strings.TrimPrefix(fields[1], "*")) == name)) {
			return hex.EncodeToString(raw), nil
		}
	}
	return "", fmt.Errorf("it holds no checksum of %s", name)
}

// first reads from each place in turn until one works. Its error says what was wrong with each.
func first(ctx context.Context, places []place, read func(io.Reader) error) error {
	var failures []string
	for _, place := range places {
		err := place.read(ctx, read)
		if err == nil {
			return nil
		} else if errors.Is(err, errNotHere) {
			continue
		}
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		failures = append(failures, fmt.Sprintf("%s: %v", place.name, err))
	}
	if failures == nil {
		return errors.New("it is not on this machine or on a seed disk, and there is no artifacts.url")
	}
	return errors.New(strings.Join(failures, "; "))
}

func withoutPassword(place string) string {
	if filepath.IsAbs(place) {
		return place
	}
	parsed, err := url.Parse(place)
	if err != nil {
		return "a malformed URL"
	}
	parsed.User = nil
	return parsed.String()
}

func (s *sources) read(ctx context.Context, place string, read func(io.Reader) error) error {
	if filepath.IsAbs(place) {
		file, err := os.Open(place)
		if err != nil {
			return err
		}
		defer file.Close()
		return read(file)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
	if err != nil {
		return err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return read(&watchedReader{resp.Body, watchdog})
}

type watchedReader struct {
	body     io.Reader
	watchdog *time.Timer
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(stallTimeout)
	return r.body.Read(p)
}
