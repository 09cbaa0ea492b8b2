package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
)

// file fetches a file once, however many ask for it.
func (r *run) file(ctx context.Context, f netboot.File) Item {
	key, item, obtain := f.URL, Item{Name: f.URL, State: Present}, r.obtain
	if f.Own {
		key, item.Name, obtain = f.SHA256, source{url: f.URL}.String(), r.obtainOwn
	}
	r.mu.Lock()
	if r.files[key] == nil {
		r.progress.expect(1)
		r.files[key] = sync.OnceValue(func() Item {
			if err := obtain(ctx, f, &item); err != nil {
				item = item.failed(err)
			} else if !f.Own {
				r.mu.Lock()
				r.result.Artifacts[f.URL] = item.SHA256
				r.mu.Unlock()
			}
			r.record(item)
			return item
		})
	}
	once := r.files[key]
	r.mu.Unlock()
	return once()
}

// obtainOwn takes a file from the user's own server, and never from the mirror of upstream.
func (r *run) obtainOwn(ctx context.Context, f netboot.File, item *Item) error {
	want := digest.NewDigestFromEncoded(digest.SHA256, f.SHA256)
	got, found := r.store.intact(want)
	if !found {
		item.State = Fetched
		err := r.download(ctx, source{client: r.client, url: f.URL}, want, func(whole blob) (err error) {
			got, err = r.store.keep(whole)
			return err
		})
		if corrupt, ok := errors.AsType[*corruptError](err); ok {
			return fmt.Errorf("its digest is %s, and the cluster file has %s; if the file is the right one, correct its sha256", corrupt.got.Encoded(), f.SHA256)
		} else if err != nil {
			return err
		}
	}
	item.SHA256, item.Size = got.sha256.Encoded(), got.size
	return nil
}

func (r *run) obtain(ctx context.Context, f netboot.File, item *Item) error {
	var pin digest.Digest
	if hex := r.Lock.Artifacts[f.URL]; hex != "" && !slices.Contains(r.Repin, f.URL) {
		pin = digest.NewDigestFromEncoded(digest.SHA256, hex)
	}
	published, list, err := r.published(ctx, f, triesIf(pin == ""))
	switch {
	case err != nil && pin == "":
		return fmt.Errorf("reading its checksum: %w", err)
	case err != nil:
		item.Unchecked = err.Error()
	}

	want := pin
	if pin == "" {
		want = published
	}
	got, found := r.store.find(f.URL, want)
	if !found {
		if pin != "" && published != "" && published.Algorithm() == digest.SHA256 && published != pin {
			return &changedError{f.URL, pin, published}
		}
		item.State = Fetched
		err := r.download(ctx, r.upstream(f.URL), want, func(whole blob) (err error) {
			got, err = r.store.keep(whole)
			return err
		})
		// Upstream's own checksum, where there is one, tells a change from damage on the way.
		if corrupt, ok := errors.AsType[*corruptError](err); ok && pin != "" && published != pin {
			return &changedError{f.URL, pin, corrupt.got}
		} else if err != nil {
			return err
		}
	}
	item.SHA256, item.Size = got.sha256.Encoded(), got.size
	if err := r.store.name(got, f.URL); err != nil {
		return err
	}
	if published != "" && published != want && !got.matches(published) {
		return &changedError{f.URL, pin, published}
	}
	if list == nil {
		return nil
	}
	// Configs from before the pins look for it, and with it the folder can be another's --mirror.
	return r.store.write(f.ChecksumURL, list)
}

// published returns the digest that upstream gives for a file, if any, and the list that holds it.
func (r *run) published(ctx context.Context, f netboot.File, tries int) (d digest.Digest, list []byte, err error) {
	switch {
	case f.SHA256 != "":
		if d = fromHex(f.SHA256); d == "" {
			err = errors.New("its listing gives a malformed one")
		}
	case f.ChecksumURL != "":
		from := r.believed(f.ChecksumURL)
		if list, err = r.small(ctx, from, tries); err != nil {
			return "", nil, err
		}
		if d = findChecksum(string(list), f.Entry); d == "" {
			return "", nil, fmt.Errorf("%s holds no SHA-256 or SHA-512 of %s", from, f.Entry)
		}
	}
	return d, list, err
}

func (r *run) upstream(url string) source {
	if r.Mirror != "" {
		url = strings.TrimRight(r.Mirror, "/") + "/" + hostPath(url)
	}
	return source{client: r.client, url: url}
}

// believed is upstream for a file that says what others must hold. It does not come over plain HTTP
// from another computer, where whoever can change those could change it too.
func (r *run) believed(upstream string) source {
	from := r.upstream(upstream)
	if parsed, err := url.Parse(from.url); err != nil || !private(parsed) {
		from.url = upstream
	}
	from.client = &http.Client{Transport: r.Transport, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if !private(req.URL) || len(via) >= 10 {
			return errors.New("it leads to plain HTTP, or round in circles")
		}
		return nil
	}}
	return from
}

func private(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || address.IsLoopback() || u.Hostname() == "localhost"
}

func hostPath(url string) string { return strings.TrimPrefix(url, "https://") }
