package artifacts

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// stallTimeout ends a download that has stopped moving. A slow one has no deadline.
const stallTimeout = 20 * time.Second

var errStalled = errors.New("no data came for " + stallTimeout.String())

// sources knows the places that may have an artifact.
type sources struct {
	mirror string
	cache  string
	client *http.Client
}

func newSources(from plan.Sources, cacheDir string) *sources {
	proxy := (&httpproxy.Config{HTTPProxy: from.Proxy.HTTP, HTTPSProxy: from.Proxy.HTTPS, NoProxy: from.Proxy.NoProxy}).ProxyFunc()
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if from.TrustedCAs != "" {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(from.TrustedCAs))
	}
	return &sources{mirror: strings.TrimSuffix(from.URL, "/"), cache: cacheDir, client: &http.Client{Transport: &http.Transport{
		Proxy:              func(req *http.Request) (*url.URL, error) { return proxy(req.URL) },
		DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:    config,
		DisableCompression: true, // the digest covers an archive's compressed bytes
		ReadBufferSize:     1 << 16,
	}}}
}

// mirrored returns an upstream URL's place on the mirror, and then the URL itself.
func (s *sources) mirrored(upstream string) []string {
	if _, hostPath, ok := strings.Cut(upstream, "://"); ok && s.mirror != "" {
		return []string{s.mirror + "/" + hostPath, upstream}
	}
	return []string{upstream}
}

// of returns the places to try for an artifact, in order. A place is a URL or an absolute path.
func (s *sources) of(artifact plan.Artifact, digest string) []string {
	var places []string
	cached := filepath.Join(s.cache, digest)
	if _, err := os.Stat(cached); err == nil {
		places = append(places, cached)
	}
	if s.mirror != "" && artifact.SHA256 != "" {
		places = append(places, s.mirror+"/sha256/"+digest)
	}
	return append(places, s.mirrored(artifact.URL)...)
}

// digest returns the lock file's, or else the one in upstream's checksum file.
func (s *sources) digest(ctx context.Context, artifact plan.Artifact) (string, error) {
	digest := artifact.SHA256
	if digest != "" {
		return digest, nil
	}
	err := s.first(ctx, s.mirrored(artifact.ChecksumURL), func(body io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(body, 1<<20))
		if err == nil {
			digest, err = findChecksum(string(text), path.Base(artifact.URL))
		}
		return err
	})
	return digest, err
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
func (s *sources) first(ctx context.Context, places []string, read func(io.Reader) error) error {
	var failures []string
	for _, place := range places {
		err := s.read(ctx, place, read)
		if err == nil {
			return nil
		}
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		failures = append(failures, fmt.Sprintf("%s: %v", withoutPassword(place), err))
	}
	return errors.New(strings.Join(failures, "; "))
}

func withoutPassword(place string) string {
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
