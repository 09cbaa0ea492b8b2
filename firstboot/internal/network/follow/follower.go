package follow

import (
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/balancer"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	memoryPath = plan.StateDir + "/cluster.json"
	// claimRate is how many claims a second all nodes together aim at.
	claimRate     = 20
	minClaimEvery = 250 * time.Millisecond
	maxReconnect  = 10 * time.Second
)

// ClaimEvery returns the pause between one node's claims. It goes in steps, so that a growing
// cluster seldom has to tell every node of a new one.
func ClaimEvery(nodes int) time.Duration {
	every := minClaimEvery
	for every*2 <= time.Duration(nodes)*time.Second/claimRate {
		every *= 2
	}
	return every
}

// Follower holds a stream of views from each control-plane node.
type Follower struct {
	Picture live.Value[Picture]
	// Claiming is what peers.Clients.Claim should send.
	Claiming live.Value[peers.Claiming]

	root     string
	declared plan.Cluster
	kubelet  plan.Version
	peers    *peers.Clients

	mu      sync.Mutex
	memory  Memory
	sources map[plan.Peer]Source
}

// New returns a follower that starts from what the node remembers. Its files are below root.
func New(root string, declared plan.Cluster, kubelet plan.Version, clients *peers.Clients) *Follower {
	f := &Follower{root: root, declared: declared, kubelet: kubelet, peers: clients, sources: map[plan.Peer]Source{}}
	var err error
	if f.memory, err = durable.Load[Memory](filepath.Join(root, memoryPath)); err != nil {
		slog.Warn("the cluster will be learnt again", "error", err)
	}
	f.change(func() {})
	return f
}

// Etcd returns the etcd nodes that are declared or remembered.
func (f *Follower) Etcd() []plan.Peer {
	return plan.MergePeers(f.Picture.Get().Etcd, f.declared.Etcd)
}

// Forget drops the memory of the cluster.
func (f *Follower) Forget() {
	f.change(func() {
		f.memory = Memory{}
		for _, source := range f.picture().Sources {
			if source.ready() {
				f.memory = f.picture().learn(source.View)
			}
		}
	})
}

// Run follows until ctx is done.
func (f *Follower) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	streams := map[plan.Peer]context.CancelFunc{}
	for again := true; again; {
		changed := f.Picture.Next()
		unwanted := maps.Clone(streams)
		for _, source := range f.Picture.Get().Sources {
			if delete(unwanted, source.Peer); streams[source.Peer] == nil {
				ctx, cancel := context.WithCancel(ctx)
				streams[source.Peer] = cancel
				wg.Go(func() { f.stream(ctx, source.Peer) })
			}
		}
		for peer, cancel := range unwanted {
			cancel()
			delete(streams, peer)
		}
		again = live.Pause(ctx, time.Hour, changed)
	}
}

func (f *Follower) stream(ctx context.Context, peer plan.Peer) {
	for failingSince := time.Now(); ; {
		err := f.peers.Heed(f.peers.Client(plan.Peer{Address: peer.Address}).Views(ctx, func(view nodeapi.View) {
			failingSince = time.Time{}
			// These come first: a node that remembers a cluster counts as knowing them.
			for _, revocation := range view.Revoked {
				if err := f.peers.Tombstones.Add(revocation); err != nil {
					slog.Error("could not keep the revocation of a credential", "error", err)
				}
			}
			f.change(func() {
				f.sources[peer] = Source{Peer: peer, View: view}
				f.reconsider(peer)
			})
		}))
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		f.change(func() {
			last, tried := f.sources[peer]
			f.sources[peer] = Source{Peer: peer, View: last.View, Error: err.Error()}
			if !tried {
				f.reconsider(peer)
			}
		})
		limit := min(max(time.Second, f.Picture.Get().ClaimEvery), maxReconnect)
		if !live.Pause(ctx, live.Backoff(time.Since(failingSince), limit), nil) {
			return
		}
	}
}

// reconsider goes through all views after news of one peer. Any may count now: one of another
// cluster, if the news is that ours is down.
func (f *Follower) reconsider(peer plan.Peer) {
	for _, source := range append(f.picture().Sources, f.sources[peer]) {
		if source.Error == "" {
			f.memory = f.picture().learn(source.View)
		}
	}
}

func (f *Follower) picture() Picture {
	picture := Picture{Memory: f.memory, Kubelet: f.kubelet}
	for _, peer := range plan.MergePeers(f.memory.ControlPlanes, f.declared.ControlPlanes) {
		source, heard := f.sources[peer]
		if !heard {
			source = Source{Peer: peer, Error: untried}
		}
		picture.Sources = append(picture.Sources, source)
	}
	return picture
}

// change applies a change, and tells the disk, the balancer and the claims of it.
func (f *Follower) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	picture := f.picture()
	if err := durable.Save(filepath.Join(f.root, memoryPath), f.memory); err != nil {
		slog.Error("could not remember the cluster", "error", err)
	}
	if err := durable.Save(filepath.Join(f.root, balancer.BackendsPath), picture.backends()); err != nil {
		slog.Error("could not tell the balancer of the API servers", "error", err)
	}
	var claiming peers.Claiming
	if f.memory.Lineage.Cluster != "" && len(picture.Ready()) == 0 {
		claiming = peers.Claiming{To: plan.MergePeers(f.memory.Etcd, f.declared.Etcd), Every: max(f.memory.ClaimEvery, minClaimEvery)}
		claiming.Claim.Members = slices.Clone(claiming.To)
	}
	f.Claiming.Set(claiming)
	f.Picture.Set(picture)
}
