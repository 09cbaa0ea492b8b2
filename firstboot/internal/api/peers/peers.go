// Package peers is how a node calls other nodes: one client each, the tombstones that it has been
// shown, and its claims.
package peers

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// dialTimeout is short, since every round of the membership rule waits for the peers that are off.
	dialTimeout = time.Second
	askTimeout  = 4 * time.Second
)

// Clients holds a client for each peer. It is safe for concurrent use.
type Clients struct {
	Credentials nodeapi.Credentials
	Tombstones  *Tombstones

	clients sync.Map // plan.Peer to *nodeapi.Client
}

// The keep-alive finds a machine that lost power, or came back wiped, before that machine has
// finished listening for claims.
var dialer = net.Dialer{
	Timeout:         dialTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 4},
}

// Client returns the client of a peer that is called again and again.
func (p *Clients) Client(peer plan.Peer) *nodeapi.Client {
	client, known := p.clients.Load(peer)
	if !known {
		client, _ = p.clients.LoadOrStore(peer, nodeapi.NewClient(p.Credentials, peer, dialer.DialContext))
	}
	return client.(*nodeapi.Client)
}

// Heed keeps the tombstone with which a peer has refused a call, and returns the error.
func (p *Clients) Heed(err error) error {
	if refusal, ok := errors.AsType[*nodeapi.Error](err); ok && refusal.Code == nodeapi.CodeRemoved {
		if _, forged := refusal.Tombstone.Open(p.Credentials.Trust); forged != nil {
			return errors.Join(err, forged)
		}
		return errors.Join(err, p.Tombstones.Add(refusal.Tombstone))
	}
	return err
}

// AskCommitted asks for a committed plan from one of this node's addresses, whichever the kernel would
// pick: a plan goes only to the address that it names.
func (p *Clients) AskCommitted(ctx context.Context, from, to netip.Addr, query nodeapi.CommittedQuery) (nodeapi.Committed, error) {
	bound := dialer
	bound.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0))
	client := nodeapi.NewClient(p.Credentials, plan.Peer{Address: to}, bound.DialContext)
	defer client.Close()
	return client.CommittedPlan(ctx, query)
}

// AskEtcd asks the peers for their etcd states, all at once.
func (p *Clients) AskEtcd(ctx context.Context, peers []plan.Peer, query nodeapi.EtcdQuery) []membership.Answer {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := make([]membership.Answer, len(peers))
	var wg sync.WaitGroup
	for i, peer := range peers {
		wg.Go(func() {
			// Whoever has the address now is asked, since a name may have been declared anew.
			state, err := p.Client(plan.Peer{Address: peer.Address}).Etcd(ctx, query)
			answers[i] = membership.Answer{Peer: peer, State: state, Err: p.Heed(err)}
		})
	}
	wg.Wait()
	return answers
}

// Claiming says whom a node tells that a cluster exists, and how often.
type Claiming struct {
	To    []plan.Peer
	Every time.Duration
	Claim nodeapi.Claim
}

// Claim sends claims until ctx is done. A peer that hangs delays no later claim.
func (p *Clients) Claim(ctx context.Context, claiming *live.Value[Claiming]) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for claiming.Until(ctx, func() bool { return len(claiming.Get().To) > 0 }) && live.Pause(ctx, live.Spread(claiming.Get().Every), nil) {
		now := claiming.Get()
		for _, peer := range now.To {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
				defer cancel()
				// Most claims fail, since they go to machines that are off.
				_ = p.Heed(p.Client(plan.Peer{Address: peer.Address}).Claim(ctx, now.Claim))
			})
		}
	}
}
