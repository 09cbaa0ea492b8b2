package membership

import (
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// ListenFor is how long a blank node listens for claims before it may found.
	ListenFor = 2 * time.Second
	// ClaimHolds is how long a claim keeps it from founding.
	ClaimHolds = 10 * time.Second
)

// Claims is what a node has heard of clusters that it cannot see. It is safe for concurrent use.
type Claims struct {
	mu        sync.Mutex
	listening time.Time
	last      Heard
	lastAt    time.Time
	members   map[plan.Peer]time.Time
}

// Listen starts the listening time anew. Call it once claims can arrive.
func (c *Claims) Listen(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listening = now
}

// ListenAgain starts it anew if it has been started.
func (c *Claims) ListenAgain(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.listening.IsZero() {
		c.listening = now
	}
}

// Deafen notes that claims cannot arrive, so that no time counts until Listen.
func (c *Claims) Deafen() { c.Listen(time.Time{}) }

// Hear notes a claim, and the members that an etcd node named in it.
func (c *Claims) Hear(now time.Time, claim Heard, members []plan.Peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last, c.lastAt = claim, now
	if c.members == nil {
		c.members = map[plan.Peer]time.Time{}
	}
	for _, member := range members {
		c.members[member] = now
	}
}

func (c *Claims) fresh(now time.Time) *Heard {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastAt.IsZero() || now.Sub(c.lastAt) >= ClaimHolds {
		return nil
	}
	return new(c.last)
}

func (c *Claims) quiet(now time.Time) bool {
	claimed := c.fresh(now) != nil
	c.mu.Lock()
	defer c.mu.Unlock()
	return !claimed && !c.listening.IsZero() && now.Sub(c.listening) >= ListenFor
}

func (c *Claims) named(now time.Time) []plan.Peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	var peers []plan.Peer
	for peer, at := range c.members {
		if now.Sub(at) < ClaimHolds {
			peers = append(peers, peer)
		} else {
			delete(c.members, peer)
		}
	}
	return plan.MergePeers(peers)
}
