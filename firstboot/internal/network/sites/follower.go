package sites

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// listRate is how many Nodes a second all nodes together read from the API, while no control plane tells them.
	listRate       = 1000
	leastListEvery = 5 * time.Second
)

// Follower keeps one node's sites up to date.
type Follower struct {
	Picture *live.Value[follow.Picture]
	Peers   *peers.Clients
	Cluster []netip.Prefix
	// List reads all Nodes from the API, which goes on serving when the control planes' firstboots are stopped.
	List func(context.Context) ([]*corev1.Node, error)
	// Apply gets each change.
	Apply func(nodeapi.Sites)
	// Trouble is why the last try to learn the sites has failed, or empty.
	Trouble live.Value[string]

	digest string
	// known is about how many sites there are.
	known int
}

// Run follows until ctx is done.
func (f *Follower) Run(ctx context.Context) {
	var listAt time.Time
	for failingSince := time.Now(); ctx.Err() == nil; {
		changed := f.Picture.Next()
		heard, err := f.stream(ctx)
		picture := f.Picture.Get()
		if heard {
			failingSince, listAt = time.Now(), time.Time{}
		}
		if listAt.IsZero() {
			listAt = time.Now().Add(f.listPause(picture))
		}
		switch {
		case nodeapi.IsCode(err, nodeapi.CodeNotYet):
			f.Trouble.Set(err.Error())
		case time.Now().After(listAt):
			f.list(ctx, err)
			listAt = time.Now().Add(f.listPause(picture))
		}
		// Nodes that lose their control plane together do not all come back in the same moment.
		live.Pause(ctx, live.Backoff(time.Since(failingSince), time.Second)+live.Spread(time.Duration(f.known)*time.Millisecond/2), changed)
	}
}

// stream follows one control plane for as long as its API server is ready.
func (f *Follower) stream(ctx context.Context) (heard bool, err error) {
	ready := f.Picture.Get().Ready()
	if len(ready) == 0 {
		return false, errors.New("no control plane's firstboot reports a ready API server")
	}
	from := ready[rand.N(len(ready))]
	f.Picture.While(ctx, func() bool { return slices.Contains(f.Picture.Get().Ready(), from) }, func(ctx context.Context) {
		err = f.Peers.Heed(f.Peers.Client(plan.Peer{Address: from.Address}).Sites(ctx, f.digest, func(change nodeapi.Sites) {
			heard = true
			f.take(change)
		}))
	})
	return heard, fmt.Errorf("asking %s: %w", from.Name, err)
}

func (f *Follower) take(change nodeapi.Sites) {
	if change.Whole {
		f.known = 0
	}
	f.digest, f.known = change.Digest, max(0, f.known+len(change.Set)-len(change.Gone))
	f.Apply(change)
	f.Trouble.Set("")
}

// listPause is short for a node that has no routes at all, which few have at the same time.
func (f *Follower) listPause(picture follow.Picture) time.Duration {
	if f.digest == "" {
		return live.Spread(max(picture.ClaimEvery, time.Second))
	}
	return live.Spread(max(leastListEvery, time.Duration(f.known*f.known)*time.Second/listRate))
}

func (f *Follower) list(ctx context.Context, untold error) {
	nodes, err := f.List(ctx)
	if err != nil {
		f.Trouble.Set(fmt.Sprintf("%v; listing the Nodes: %v", untold, err))
		return
	}
	whole := new(Table).changeTo(nodes, f.Cluster)
	whole.Whole = true
	f.take(whole)
}
