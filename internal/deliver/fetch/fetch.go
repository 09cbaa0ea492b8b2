// Package fetch fills an artifacts folder with all that a cluster's machines would take from
// upstream, and says what to pin. What is pinned is never replaced unasked.
package fetch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
)

// Options say what to fetch and how.
type Options struct {
	Supplies generator.Supplies
	// Lock holds the present pins.
	Lock generator.Lock
	// Dir is the artifacts folder.
	Dir string
	// Mirror, if set, is asked for HOST/PATH in place of every https://HOST/PATH that is not an image.
	Mirror string
	// Repin lists the URLs and images whose pins may change.
	Repin []string
	// Jobs is the most downloads at a time.
	Jobs      int
	Transport http.RoundTripper
	// Logins is asked about a registry for which the cluster file has no login. It may be nil.
	Logins auth.CredentialFunc
	// Progress gets lines of text. On a Terminal, the last one is redrawn.
	Progress io.Writer
	Terminal bool
}

// State is what became of an item.
type State string

// The states.
const (
	Fetched State = "fetched"
	Present State = "present"
	// Changed means that upstream no longer has what is pinned.
	Changed State = "changed"
	Failed  State = "failed"
)

// Item is a file, or an image for one architecture.
type Item struct {
	// Name is a URL or an image's name.
	Name  string `json:"name"`
	Arch  string `json:"arch,omitempty"`
	State State  `json:"state"`
	// SHA256, in hex, names the file in the folder's sha256.
	SHA256 string `json:"sha256,omitempty"`
	Size   int64  `json:"size,omitempty"`
	// Unchecked is why upstream could not be asked whether it still has what is pinned.
	Unchecked string `json:"unchecked,omitempty"`
	Error     string `json:"error,omitempty"`
}

// Result is what a run achieved. Its pins are of what arrived whole, and hold even if other items
// did not.
type Result struct {
	Items     []Item
	Artifacts map[string]string
	Images    map[string]generator.LockedImage
}

// Complete reports whether every item is in the folder and as pinned.
func (r Result) Complete() bool {
	return !slices.ContainsFunc(r.Items, func(i Item) bool { return i.Error != "" })
}

type run struct {
	Options
	store    *store
	client   *http.Client
	registry *auth.Client
	progress *progress
	slots    chan struct{}

	mu     sync.Mutex
	files  map[string]func() Item
	result Result
}

// Run fetches all that it can. An item's failure is in the result, and stops no other.
func Run(ctx context.Context, o Options) (Result, error) {
	for _, name := range o.Repin {
		if _, image := o.Lock.Images[name]; !image && o.Lock.Artifacts[name] == "" {
			return Result{}, fmt.Errorf("the lock file pins no %q; give --repin a URL or an image as it stands there", name)
		}
	}
	store, err := openStore(o.Dir)
	if err != nil {
		return Result{}, err
	}
	defer store.close()
	r := &run{
		Options: o, store: store, client: &http.Client{Transport: o.Transport}, progress: startProgress(o.Progress, o.Terminal),
		slots: make(chan struct{}, max(o.Jobs, 1)), files: map[string]func() Item{},
		result: Result{Artifacts: map[string]string{}, Images: map[string]generator.LockedImage{}},
	}
	defer r.progress.stop()
	r.registry = &auth.Client{Client: &http.Client{Transport: r.registryTransport()}, Credential: r.login, Cache: auth.NewCache()}

	var wg sync.WaitGroup
	for _, d := range o.Supplies.Downloads {
		wg.Go(func() {
			r.file(ctx, netboot.File{URL: d.URL, ChecksumURL: d.ChecksumURL, Entry: d.URL[strings.LastIndex(d.URL, "/")+1:]})
		})
	}
	for _, name := range o.Supplies.Images {
		wg.Go(func() { r.image(ctx, name) })
	}
	for _, system := range o.Supplies.Installs {
		wg.Go(func() { r.system(ctx, system) })
	}
	wg.Wait()

	slices.SortFunc(r.result.Items, func(a, b Item) int { return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Arch, b.Arch)) })
	if r.result.Complete() {
		err = store.dropPartial()
	}
	return r.result, err
}

func (r *run) record(item Item) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Items = append(r.result.Items, item)
	r.progress.finished(item)
}

// system fetches what a netboot installs an OS from. A listing that names a channel's release is
// stored last, so that `rekindle serve` goes on with the earlier release until all of this one is here.
func (r *run) system(ctx context.Context, s generator.System) {
	listings := map[string][]byte{}
	files, err := netboot.Files(ctx, s, func(ctx context.Context, url string) ([]byte, error) {
		stored, absent := r.store.read(url)
		text, err := r.small(ctx, r.believed(url), triesIf(absent != nil))
		if err != nil && absent == nil {
			r.progress.say("keeping the release of " + s.OS + " that was fetched before: " + err.Error())
			return stored, nil
		}
		listings[url] = text
		return text, err
	})
	if err == nil {
		files = append(files, netboot.Loaders(s.Arch)...)
		items := make([]Item, len(files))
		var wg sync.WaitGroup
		for i, f := range files {
			wg.Go(func() { items[i] = r.file(ctx, f) })
		}
		if wg.Wait(); !(Result{Items: items}).Complete() {
			return
		}
	}
	for _, url := range slices.Sorted(maps.Keys(listings)) {
		if err == nil {
			err = r.store.write(url, listings[url])
		}
	}
	if err != nil {
		r.record(Item{Name: strings.TrimSpace(s.OS + " " + s.Version), Arch: s.Arch}.failed(err))
	}
}
