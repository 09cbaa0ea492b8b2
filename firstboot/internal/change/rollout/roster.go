package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// askRate is how many nodes a second are asked, at most, that have no turn and are not settled.
const askRate = 100

// roster knows the machines, and what each last said. A node that runs its published plan, and is
// committed, is not asked again until it enrols or there is another rollout, so that an idle
// conductor calls nobody.
type roster struct {
	mu sync.Mutex
	// entries is nil until etcd has been read.
	entries map[string]*store.Entry
	seen    map[string]*sighting
	// broken is why the entries are not being followed, if they are not.
	broken error
}

type sighting struct {
	Node
	enrolment string
	rollout   int
	// asked is zero if the node is to be asked at once.
	asked, silentSince, unwellSince time.Time
}

func (r *roster) follow(ctx context.Context, records *store.Records) {
	for again := true; again; again = live.Pause(ctx, live.Jitter(500*time.Millisecond), nil) {
		err := records.Follow(ctx, func(changed map[string]*store.Entry, all bool) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if all {
				r.entries, r.broken = map[string]*store.Entry{}, nil
			}
			maps.Copy(r.entries, changed)
			maps.DeleteFunc(r.entries, func(_ string, entry *store.Entry) bool { return entry == nil })
		})
		r.mu.Lock()
		r.broken = err
		r.mu.Unlock()
	}
}

func (r *roster) enrolled() map[string]*store.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.entries)
}

// stale has a node asked in the next round.
func (r *roster) stale(name string) {
	if s := r.seen[name]; s != nil {
		s.asked = time.Time{}
	}
}

// machines returns the enrolled nodes, and the declared ones that never got so far: a change may be
// what they need.
func (r *roster) machines(o Observation, removed func(Entry) bool) (map[string]sighting, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.broken != nil {
		return nil, fmt.Errorf("following the nodes' records: %w", r.broken)
	} else if r.entries == nil {
		return nil, errors.New("the nodes' records have not been read from etcd yet")
	}
	machines := map[string]sighting{}
	for _, entries := range []Entries{o.Committed, o.Published} {
		for _, e := range entries {
			if e.Peer.Name != "" && !removed(e) && !o.Published[e.Peer.Name].Dropped {
				machines[e.Peer.Name] = sighting{Node: Node{Peer: e.Peer, Owner: e.Identity}}
			}
		}
	}
	for name, entry := range r.entries {
		machines[name] = sighting{Node: Node{Peer: entry.Record.Peer(), Owner: entry.Record.Owner()}, enrolment: entry.Enrolment}
	}
	return machines, nil
}

func (s *sighting) settled(o Observation) bool {
	plans := s.plans()
	target, published := o.target(s.Node)
	if plans.Why == "" || !plans.Trial.IsZero() || plans.Good.Serial > o.Committed[s.Owner.Name].Serial {
		return false
	}
	return !published || plans.Good.Serial >= target.Serial || o.Record.State == nodeapi.RolloutStopped ||
		plans.Offer.Plan == target.Ref && plans.Offer.Change.Reimage != nil
}

// look asks the nodes that are due, and returns all.
func (r *roster) look(ctx context.Context, o Observation, removed func(Entry) bool, client func(plan.Peer) Client) ([]Node, error) {
	machines, err := r.machines(o, removed)
	if err != nil {
		return nil, err
	}
	before := r.seen
	r.seen = map[string]*sighting{}
	// Whether a turn is safe depends on the control plane and etcd as they are now.
	moving, every := o.Record.Wait.For != "" || len(o.Record.Turns) > 0, max(time.Second, time.Duration(len(machines))*time.Second/askRate)
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for name, machine := range machines {
		s := before[name]
		if s == nil || s.Peer != machine.Peer || s.enrolment != machine.enrolment {
			s = &machine
		}
		r.seen[name] = s
		switch {
		case s.asked.IsZero(), s.rollout != o.Record.ID, o.Record.inTurn(name), moving && isCore(s.Owner) && s.Silent < offAfter:
		case s.settled(o) && (!moving || !isCore(s.Owner)), time.Since(s.asked) < max(every, min(s.Silent/4, 2*offAfter)):
			continue
		}
		s.rollout = o.Record.ID
		calls.Go(func() error {
			s.ask(ctx, client(s.Peer))
			return nil
		})
	}
	_ = calls.Wait() // each keeps its own error
	var nodes []Node
	for _, s := range r.seen {
		nodes = append(nodes, s.Node)
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Peer.Name, b.Peer.Name) })
	return nodes, ctx.Err()
}

func (s *sighting) ask(ctx context.Context, client Client) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	status, err := client.Status(ctx)
	s.asked, s.Status, s.Error = time.Now(), &status, err
	since := func(start *time.Time, holds bool) time.Duration {
		if !holds {
			*start = time.Time{}
			return 0
		}
		*start = cmp.Or(*start, s.asked)
		return s.asked.Sub(*start)
	}
	s.Silent, s.Unwell = since(&s.silentSince, err != nil), since(&s.unwellSince, err == nil && !status.Joined)
	if err != nil {
		s.Status = nil
	} else if step, waiting := status.Current(); waiting {
		// By its own clock, it may have been so for longer than the conductor has looked.
		s.Unwell = max(s.Unwell, status.Time.Sub(step.Since))
	}
}
