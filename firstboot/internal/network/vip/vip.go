// Package vip keeps the API's virtual address on one control-plane node whose API server is ready.
//
// The holder renews a lease in etcd, and after each renewal gives the address a few more seconds of
// life in the kernel. The others take a lease over once they have seen it unchanged for longer than
// that. So the address has left a holder that is cut off, killed or frozen before it appears
// elsewhere, and no two clocks need to agree.
package vip

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	renewEvery = time.Second
	lookEvery  = 500 * time.Millisecond
	retryAfter = 100 * time.Millisecond
	// holdFor is the most life that the address gets, counted from before its renewal was sent. It
	// outlasts an election in etcd, and a restart of firstboot.
	holdFor = 5 * time.Second
	// takeAfter leaves room for the kernel, which may remove an address up to a second late.
	takeAfter = holdFor + 2*time.Second
	// A new holder announces itself at each renewal for eagerFor, since a packet may be lost.
	eagerFor      = 5 * time.Second
	announceEvery = 10 * time.Second
)

// Lease is the state of the election at one of etcd's revisions.
type Lease struct {
	// Holder is empty if nobody has the lease.
	Holder string
	// Renewed is the revision of its last write, or zero.
	Renewed  int64
	Revision int64
}

// Store holds the lease. Each call returns the lease as it is afterwards.
type Store interface {
	// Read may be out of date.
	Read(ctx context.Context) (Lease, error)
	// Swap sets the holder, or none, if the lease was not written since seen.
	Swap(ctx context.Context, seen Lease, holder string) (now Lease, swapped bool, err error)
}

// Link is where the address is put.
type Link interface {
	// Check says why the address would not be reachable here.
	Check() error
	// Hold has the kernel keep the address for a whole number of seconds.
	Hold(life time.Duration) error
	Announce() error
	Drop() error
}

// Candidate is one node's part in the election.
type Candidate struct {
	Address netip.Addr
	// Self tells this machine from all others, and is the same after a restart.
	Self string
	Link Link
	// Ready says why the node's API server should get no clients.
	Ready func() error
	// Wake is raised when Ready may have changed.
	Wake *live.Signal

	state live.Value[state]

	seen   Lease
	seenAt time.Time
	// absent is true while the address is known not to be on the machine.
	absent             bool
	since, announcedAt time.Time
}

type state struct {
	until time.Time
	err   string
}

// State is the node's account of the address.
func (c *Candidate) State() *nodeapi.VIPState {
	s := c.state.Get()
	return &nodeapi.VIPState{Address: c.Address, Held: time.Now().Before(s.until), Error: s.err}
}

// Run takes part in the election until ctx is done. It leaves the address and the lease to run out,
// so that a firstboot that starts again in time carries on without a gap.
func (c *Candidate) Run(ctx context.Context, store Store) {
	c.seen, c.seenAt = Lease{}, time.Now()
	for again := true; again; {
		wake := c.Wake.Next()
		pause, err := c.round(ctx, store)
		if ctx.Err() != nil {
			return
		}
		c.Report(err)
		again = live.Pause(ctx, pause, wake)
	}
}

// Report sets why the node cannot hold the address, or clears that.
func (c *Candidate) Report(err error) {
	s := state{until: c.state.Get().until}
	if err != nil {
		s.err = err.Error()
	}
	c.state.Set(s)
}

// Resign hands the address over at once.
func (c *Candidate) Resign(ctx context.Context, store Store) error {
	return c.release(ctx, store, errors.New("the node is leaving"))
}

// mayTake is the rule for a node that is fit to hold the address.
func mayTake(self string, lease Lease, unchanged time.Duration) bool {
	return lease.Holder == self || lease.Holder == "" || unchanged >= takeAfter
}

func (c *Candidate) round(ctx context.Context, store Store) (pause time.Duration, err error) {
	unfit := c.Link.Check()
	if unfit == nil {
		unfit = c.Ready()
	}
	if unfit != nil {
		if err := c.release(ctx, store, unfit); err != nil {
			unfit = fmt.Errorf("%w; giving up the address: %w", unfit, err)
		}
		return lookEvery, unfit
	}
	if err := c.read(ctx, store); err != nil {
		return retryAfter, err
	}
	if unchanged := time.Since(c.seenAt); !mayTake(c.Self, c.seen, unchanged) {
		return min(lookEvery, takeAfter-unchanged), c.drop(fmt.Errorf("%s has the lease", c.seen.Holder))
	}
	sent := time.Now()
	if swapped, err := c.swap(ctx, store, c.Self); err != nil || !swapped {
		return retryAfter, err
	}
	life := (holdFor - time.Since(sent)).Truncate(time.Second)
	if life <= 0 {
		return retryAfter, errors.New("its lease ran out while it was being renewed")
	}
	if err := c.hold(life); err != nil {
		// The pause gives the others time to take what this node cannot hold.
		return takeAfter, errors.Join(err, c.release(ctx, store, err))
	}
	return renewEvery, c.announce()
}

func (c *Candidate) read(ctx context.Context, store Store) error {
	lease, err := store.Read(ctx)
	if err == nil {
		c.note(lease)
	}
	return err
}

func (c *Candidate) swap(ctx context.Context, store Store, holder string) (bool, error) {
	lease, swapped, err := store.Swap(ctx, c.seen, holder)
	if err == nil {
		c.note(lease)
	}
	return swapped, err
}

// note ignores a member that lags, whose answers would pass for renewals.
func (c *Candidate) note(lease Lease) {
	if lease.Revision < c.seen.Revision {
		return
	}
	if lease.Renewed != c.seen.Renewed {
		c.seenAt = time.Now()
	}
	c.seen = lease
}

func (c *Candidate) hold(life time.Duration) error {
	c.absent = false
	now := time.Now()
	if err := c.Link.Hold(life); err != nil {
		return err
	}
	s := c.state.Get()
	if !now.Before(s.until) {
		c.since = now
		slog.Info("holding the VIP", "address", c.Address)
	}
	s.until = now.Add(life)
	c.state.Set(s)
	return nil
}

func (c *Candidate) announce() error {
	if time.Since(c.since) > eagerFor && time.Since(c.announcedAt) < announceEvery {
		return nil
	}
	err := c.Link.Announce()
	if err == nil {
		c.announcedAt = time.Now()
	}
	return err
}

func (c *Candidate) drop(why error) error {
	if c.absent {
		return nil
	}
	if err := c.Link.Drop(); err != nil {
		return err
	}
	s := c.state.Get()
	if !s.until.IsZero() {
		slog.Info("dropped the VIP", "address", c.Address, "why", why)
	}
	c.absent = true
	c.state.Set(state{err: s.err})
	return nil
}

// release frees the lease only after the address has gone. A node that is unfit still watches the
// lease, so that it need not sit out a whole one when it is fit again.
func (c *Candidate) release(ctx context.Context, store Store, why error) error {
	if err := c.drop(why); err != nil {
		return err
	}
	if err := c.read(ctx, store); err != nil || c.seen.Holder != c.Self {
		return err
	}
	_, err := c.swap(ctx, store, "")
	return err
}
