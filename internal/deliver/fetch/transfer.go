package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const (
	// tries is how often a request is made that gets no further.
	tries      = 3
	retryPause = 500 * time.Millisecond
	// stallTimeout ends a request that has stopped moving. A slow one has no deadline.
	stallTimeout = 30 * time.Second
	// maxSmall bounds what is read into memory: checksum lists, listings and manifests.
	maxSmall = 4 << 20
)

var (
	errStalled  = errors.New("no data came for " + stallTimeout.String())
	errTooLarge = errors.New("it is too large")
)

// triesIf lets a request fail at once if the run can do without it, as in an air gap.
func triesIf(needed bool) int {
	if needed {
		return tries
	}
	return 1
}

// NewTransport heeds the environment's proxy, and trusts these CAs, in PEM, beside the system's.
func NewTransport(trustedCAs []string) *http.Transport {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(trustedCAs) > 0 {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(strings.Join(trustedCAs, "\n")))
	}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext, TLSClientConfig: config,
		DisableCompression: true, // a digest covers an archive's compressed bytes
	}
}

// source is a URL, and a client that can log in there.
type source struct {
	client interface {
		Do(*http.Request) (*http.Response, error)
	}
	url string
	// method is GET unless set.
	method, accept string
}

// String leaves out a mirror's password.
func (s source) String() string {
	parsed, err := url.Parse(s.url)
	if err != nil {
		return "a malformed URL"
	}
	parsed.User, parsed.RawQuery = nil, ""
	return parsed.String()
}

// ask makes one request, for the content from an offset on, and reads any answer that is a success.
func (s source) ask(ctx context.Context, offset int64, read func(resp *http.Response, body io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	req, err := http.NewRequestWithContext(ctx, s.method, s.url, nil)
	if err != nil {
		return errors.New("the URL is malformed")
	}
	req.Header.Set("User-Agent", "rekindle")
	if s.accept != "" {
		req.Header.Set("Accept", s.accept)
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := s.client.Do(req) //nolint:bodyclose // closed below, where there is no error
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err // after a redirect, the URL may be a signed one
	} else if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return statusError(refusal.StatusCode) // of a registry's token service
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return statusError(http.StatusUnauthorized)
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && (offset == 0 || resp.StatusCode != http.StatusPartialContent) {
		return statusError(resp.StatusCode)
	}
	return read(resp, readerFunc(func(p []byte) (int, error) {
		watchdog.Reset(stallTimeout)
		return resp.Body.Read(p)
	}))
}

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// retry repeats a try while its error may pass. A try that got further than any before is free.
func (r *run) retry(ctx context.Context, from source, tries int, try func() (further bool, err error)) error {
	for failures := 0; ; {
		further, err := try()
		if err == nil {
			return nil
		}
		if failures++; further {
			failures = 0
		}
		if failures >= tries || ctx.Err() != nil || lasting(err) {
			return fmt.Errorf("%s: %w", from, err)
		}
		r.progress.say(fmt.Sprintf("trying again: %s: %v", from, err))
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(failures*failures) * retryPause):
		}
	}
}

func lasting(err error) bool {
	status, refused := errors.AsType[statusError](err)
	_, local := errors.AsType[*fs.PathError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return refused && !status.passing() || local || untrusted || errors.Is(err, errTooLarge)
}

func (r *run) small(ctx context.Context, from source, tries int) (content []byte, err error) {
	err = r.retry(ctx, from, tries, func() (bool, error) {
		return false, from.ask(ctx, 0, func(_ *http.Response, body io.Reader) (err error) {
			if content, err = io.ReadAll(io.LimitReader(body, maxSmall+1)); len(content) > maxSmall {
				return errTooLarge
			}
			return err
		})
	})
	return content, err
}

// download goes on from what an earlier try or run left, and calls use with the whole file. Partial
// files are named by the digest wanted, so the parts of two versions never meet. Without a digest
// nothing could vouch for a join, and every try starts over.
func (r *run) download(ctx context.Context, from source, want digest.Digest, use func(blob) error) error {
	name := "unverified-" + digest.FromString(from.url).Encoded()
	if want != "" {
		name = want.Encoded()
	}
	path, release := r.store.hold(name)
	defer release()
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if whole, err := readBlob(path); err == nil && want != "" && whole.matches(want) {
		return use(whole)
	}
	meter := r.progress.meter()
	for resume := want != ""; ; resume = false {
		var furthest int64
		joined := false
		err := r.retry(ctx, from, tries, func() (bool, error) {
			start, end, err := extend(ctx, from, path, resume, meter)
			further := resume && end > max(furthest, start)
			joined, furthest = joined || start > 0, max(furthest, end)
			return further, err
		})
		if err != nil {
			return err
		}
		whole, err := readBlob(path)
		if err != nil {
			return err
		}
		if want == "" || whole.matches(want) {
			return use(whole)
		}
		if !joined {
			return errors.Join(fmt.Errorf("%s: %w", from, &corruptError{want, whole.digest(want.Algorithm())}), os.Remove(path))
		}
	}
}

// extend adds to a partial file, and returns the offsets between which it wrote.
func extend(ctx context.Context, from source, path string, resume bool, m *meter) (start, end int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	if resume {
		if start, err = file.Seek(0, io.SeekEnd); err != nil {
			return 0, 0, err
		}
	}
	var n int64
	err = from.ask(ctx, start, func(resp *http.Response, body io.Reader) (err error) {
		if resp.StatusCode != http.StatusPartialContent {
			start = 0
			if err := file.Truncate(0); err != nil {
				return err
			}
		}
		m.begin(start, start+max(resp.ContentLength, 0))
		if n, err = io.Copy(file, io.TeeReader(body, m)); err != nil {
			return err
		}
		return file.Sync()
	})
	if start > 0 && errors.Is(err, statusError(http.StatusRequestedRangeNotSatisfiable)) {
		err = nil // there is no more, and the digest will tell what that means
	}
	return start, start + n, err
}
