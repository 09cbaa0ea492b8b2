package sites

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Changes are gathered for a time that grows with the cluster, since each goes to every node.
const (
	leastGather   = 20 * time.Millisecond
	gatherPerNode = 200 * time.Microsecond
)

// Nodes is a copy of all Nodes.
type Nodes interface {
	All() []*corev1.Node
	// Err is nil while the copy is kept up to date.
	Err() error
}

// Publisher streams the sites to any number of nodes. The zero value is ready for use.
type Publisher struct {
	mu sync.Mutex
	// latest is nil unless the Nodes are being followed.
	latest *version
}

// version is one state of the table. Each stream walks from one to the next at its own pace, and all send the same bytes.
type version struct {
	digest string
	size   int
	whole  func() []byte
	// over is closed once change and next are set. They are nil if the Nodes are no longer followed.
	over   chan struct{}
	change []byte
	next   *version
}

func encode(change nodeapi.Sites) []byte {
	text, _ := json.Marshal(change) // names and addresses always encode
	return append(text, '\n')
}

// Run publishes the sites of the Nodes until ctx is done. warn gets what Crowded says.
func (p *Publisher) Run(ctx context.Context, nodes Nodes, changed *live.Signal, cluster []netip.Prefix, warn func(string)) {
	defer warn("")
	defer p.advance(nil, nil)
	var table Table
	changed.Each(ctx, func() {
		if nodes.Err() != nil {
			p.advance(nil, nil)
			return
		}
		all := nodes.All()
		change := table.changeTo(all, cluster)
		if latest := p.current(); latest == nil || latest.digest != change.Digest {
			table.Apply(change)
			whole := table.Whole()
			p.advance(encode(change), &version{
				digest: change.Digest, size: change.Size, whole: sync.OnceValue(func() []byte { return encode(whole) }), over: make(chan struct{}),
			})
			warn(Crowded(whole.Set, cluster))
		}
		live.Pause(ctx, max(leastGather, time.Duration(len(all))*gatherPerNode), nil)
	})
}

func (p *Publisher) current() *version {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

func (p *Publisher) advance(change []byte, next *version) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := p.latest; last != nil {
		last.change, last.next = change, next
		close(last.over)
	}
	p.latest = next
}

// ErrNotFollowing is the error of a publisher that has no current copy of the Nodes.
var ErrNotFollowing = errors.New("it has no current list of the Nodes")

// Stream sends what a node lacks that has a digest, and then each change. It ends with ctx, when send fails,
// or when the Nodes are no longer followed, so that the node asks elsewhere.
func (p *Publisher) Stream(ctx context.Context, have string, send func([]byte) error) error {
	v := p.current()
	if v == nil {
		return ErrNotFollowing
	}
	message := encode(nodeapi.Sites{Digest: have, Size: v.size})
	if have != v.digest {
		message = v.whole()
	}
	for v != nil && send(message) == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-v.over:
			message, v = v.change, v.next
		}
	}
	return nil
}

// Crowded returns a warning if the sites have taken most of one of the cluster's ranges.
func Crowded(sites []nodeapi.Site, cluster []netip.Prefix) string {
	for _, whole := range cluster {
		taken, bits := 0, 0
		for _, site := range sites {
			for _, own := range site.Ranges {
				if whole.Overlaps(own) {
					taken, bits = taken+1, own.Bits()-whole.Bits()
				}
			}
		}
		if room := 1 << min(max(bits, 0), 20); plan.Crowded(taken, room) {
			return fmt.Sprintf("Nodes have taken %d of the %d node ranges in %s, and a new one needs its own; "+
				"network.pods cannot grow, so remove the nodes and clones that are gone for good", taken, room, whole)
		}
	}
	return ""
}
