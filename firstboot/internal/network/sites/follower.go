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
	// firstListWithin fits into a trial.
	firstListWithin = 90 * time.Second
	// listLasts is how long a list counts as current.
	listLasts = time.Minute
	// startTime is how long a control plane that says "not yet" is taken at its word.
	startTime = 30 * time.Second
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
	// Trouble is why the sites may not be current, or empty.
	Trouble live.Value[string]

	// cluster is the one whose sites have the digest and the size.
	cluster, digest string
	size            int
}

// Run follows a cluster until ctx is done. It first drops the sites of any other.
func (f *Follower) Run(ctx context.Context, cluster string) {
	if cluster != f.cluster {
		f.cluster = cluster
		f.take(nodeapi.Sites{Whole: true})
	}
	var listAt, listed time.Time
	var unlisted error
	for failingSince := time.Now(); ctx.Err() == nil; {
		changed := f.Picture.Next()
		heard, err := f.stream(ctx)
		if heard {
			failingSince, listAt, listed, unlisted = time.Now(), time.Time{}, time.Time{}, nil
			// Nodes that lose their control plane together do not all come back in the same moment.
			live.Pause(ctx, live.Spread(time.Duration(f.size)*time.Millisecond/2), nil)
		}
		if listAt.IsZero() {
			listAt = time.Now().Add(f.listPause())
		}
		if starting := nodeapi.IsCode(err, nodeapi.CodeNotYet) && time.Since(failingSince) < startTime; !starting && time.Now().After(listAt) {
			listAt = time.Time{}
			if unlisted = f.list(ctx); unlisted == nil {
				listed = time.Now()
			}
		}
		switch {
		case time.Since(listed) < listLasts:
		case unlisted != nil:
			f.Trouble.Set(fmt.Sprintf("%v; listing the Nodes: %v", err, unlisted))
		default:
			f.Trouble.Set(err.Error())
		}
		live.Pause(ctx, live.Backoff(time.Since(failingSince), time.Second)+live.Spread(time.Duration(f.size)*time.Millisecond/2), changed)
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
	f.digest, f.size = change.Digest, change.Size
	f.Apply(change)
	f.Trouble.Set("")
}

// listPause is short for a node that has no routes at all, which few have at the same time.
func (f *Follower) listPause() time.Duration {
	if f.digest == "" {
		return live.Spread(min(max(f.Picture.Get().ClaimEvery, time.Second), firstListWithin/2))
	}
	return live.Spread(max(leastListEvery, time.Duration(f.size*f.size)*time.Second/listRate))
}

func (f *Follower) list(ctx context.Context) error {
	nodes, err := f.List(ctx)
	if err == nil {
		whole := new(Table).changeTo(nodes, f.Cluster)
		whole.Whole = true
		f.take(whole)
	}
	return err
}
