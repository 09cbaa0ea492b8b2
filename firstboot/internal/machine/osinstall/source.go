package osinstall

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func newClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy:              http.ProxyFromEnvironment,
		DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		DisableCompression: true, // the digest covers the bytes as published
		ReadBufferSize:     1 << 16,
	}}
}

func isURL(place string) bool {
	return strings.HasPrefix(place, "http://") || strings.HasPrefix(place, "https://")
}

// open returns a reader that gives io.EOF only if all that it has read matches the digest, if any.
func (in *Installer) open(ctx context.Context, what string, d plan.Download) (io.ReadCloser, error) {
	v := &verifier{what: what, want: strings.ToLower(d.Digest)}
	switch raw, err := hex.DecodeString(d.Digest); {
	case d.Digest == "":
	case err == nil && len(raw) == sha256.Size:
		v.hash = sha256.New()
	case err == nil && len(raw) == sha512.Size:
		v.hash = sha512.New()
	default:
		return nil, fmt.Errorf("the digest of %s, %q, is neither SHA-256 nor SHA-512 in hex", what, d.Digest)
	}
	if isURL(d.URL) {
		v.ReadCloser = &download{in: in, ctx: ctx, what: what, url: d.URL, told: time.Now()}
	} else {
		file, err := os.Open(d.URL)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", what, err)
		}
		v.ReadCloser = file
	}
	if v.hash == nil {
		return v.ReadCloser, nil
	}
	return v, nil
}

type verifier struct {
	io.ReadCloser
	what, want string
	hash       hash.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) {
		if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.want {
			return n, fmt.Errorf("%s has the digest %s and should have %s; it is damaged, or not the file that was meant", v.what, got, v.want)
		}
	}
	return n, err
}

// A download is an HTTP body that resumes where it was cut.
type download struct {
	in        *Installer
	ctx       context.Context
	what, url string

	body     io.ReadCloser
	cancel   context.CancelCauseFunc
	watchdog *time.Timer

	offset, size int64
	told         time.Time
	ended        error
}

// A refusal is an answer that asking again will not change.
type refusal struct{ error }

func (d *download) Read(p []byte) (int, error) {
	for start, said := time.Now(), ""; d.ended == nil; {
		n, err := d.attempt(p)
		d.offset += int64(n)
		switch {
		case err == nil:
			if time.Since(d.told) > d.in.pace.progress && d.size > 0 {
				d.in.progress(d.ctx, "downloading %s: %d of %d MiB", d.what, d.offset/mib, d.size/mib)
				d.told = time.Now()
			}
			return n, nil
		case errors.Is(err, io.EOF):
			d.ended = io.EOF
			return n, io.EOF
		}
		d.Close()
		if n > 0 {
			return n, nil
		}
		// The cause is given as text: a reader above would take io.ErrUnexpectedEOF for a short file.
		problem := fmt.Sprintf("downloading %s from %s: %v", d.what, hostOf(d.url), withoutURL(err))
		if _, refused := errors.AsType[refusal](err); refused || time.Since(start) > d.in.pace.network {
			d.ended = errors.New(problem)
			break
		}
		if cause := withoutDigits(problem); cause != said {
			d.in.say("%s; trying again for %s", problem, d.in.pace.network)
			said = cause
		}
		d.ended = sleep(d.ctx, d.in.pace.retry)
	}
	return 0, d.ended
}

func (d *download) attempt(p []byte) (int, error) {
	if d.body == nil {
		if err := d.request(); err != nil {
			return 0, err
		}
	}
	// Only time spent on the network counts: the caller may wait for a slow disk between reads.
	d.watchdog.Reset(d.in.pace.stall)
	defer d.watchdog.Stop()
	return d.body.Read(p)
}

func (d *download) request() error {
	ctx, cancel := context.WithCancelCause(d.ctx)
	d.cancel = cancel
	d.watchdog = time.AfterFunc(d.in.pace.stall, func() { cancel(fmt.Errorf("no data came for %s", d.in.pace.stall)) })
	defer d.watchdog.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return refusal{withoutURL(err)}
	}
	if d.offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.offset))
	}
	resp, err := d.in.client.Do(req) //nolint:bodyclose // Close does
	if err != nil {
		return err
	}
	d.body = resp.Body
	switch {
	case resp.StatusCode == http.StatusPartialContent:
		return nil
	case resp.StatusCode == http.StatusOK:
		d.size = resp.ContentLength
		// A server without ranges starts again.
		for left := d.offset; left > 0; left -= min(left, mib) {
			d.watchdog.Reset(d.in.pace.stall)
			if _, err := io.CopyN(io.Discard, d.body, min(left, mib)); err != nil {
				return errors.New("it ended earlier than before")
			}
		}
		return nil
	case resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests:
		return answerOf(resp)
	}
	return refusal{answerOf(resp)}
}

func (d *download) Close() error {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
	if d.cancel != nil {
		d.cancel(nil)
	}
	return nil
}

// answerOf returns a failed request's status, and the reason if the server gave one in plain text.
func answerOf(resp *http.Response) error {
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
		if text, _ := io.ReadAll(io.LimitReader(resp.Body, 300)); len(text) > 0 {
			return fmt.Errorf("%s (%s)", resp.Status, strings.Join(strings.Fields(string(text)), " "))
		}
	}
	return errors.New(resp.Status)
}

// hostOf and withoutURL keep paths out of messages: an armed machine's gives away its secrets.
func hostOf(place string) string {
	parsed, err := url.Parse(place)
	if err != nil {
		return "a malformed URL"
	}
	return parsed.Host
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// withoutDigits makes errors that differ only in a source port the same.
func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, text)
}
