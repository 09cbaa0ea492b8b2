package vip

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
)

// site is some machines and their etcd, on the test's clock.
type site struct {
	t     *testing.T
	mu    sync.Mutex
	lease Lease
	nodes []*machine
}

type machine struct {
	*site
	name                       string
	unready, unplugged, cutOff bool
	// delay is how long each call takes to get to etcd, and its answer to get back.
	delay time.Duration
	// until is when the kernel removes the address, as late as it ever does.
	until     time.Time
	announced int
	stop      func()
}

func newSite(t *testing.T) *site {
	s := &site{t: t}
	for i := range 3 {
		s.nodes = append(s.nodes, &machine{site: s, name: fmt.Sprint("cp-", i+1)})
	}
	for _, m := range s.nodes {
		m.start()
		t.Cleanup(func() { m.stop() })
	}
	time.Sleep(2 * time.Second)
	return s
}

func (s *site) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *site) holder() (holder *machine) {
	s.change(func() {
		for _, m := range s.nodes {
			if time.Now().Before(m.until) {
				holder = m
			}
		}
	})
	return holder
}

func (m *machine) start() {
	k := &Candidate{Self: m.name, Link: m, Wake: &live.Signal{}, Ready: func() error { return m.failIf(&m.unready) }}
	ctx, cancel := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	running.Go(func() { k.Run(ctx, m) })
	m.stop = func() { cancel(); running.Wait() }
}

func (m *machine) failIf(fault *bool) (err error) {
	m.change(func() {
		if *fault {
			err = errors.New("it is broken")
		}
	})
	return err
}

func (m *machine) travel() error {
	var delay time.Duration
	m.change(func() { delay = m.delay })
	time.Sleep(delay)
	return m.failIf(&m.cutOff)
}

func (m *machine) call(f func()) (lease Lease, err error) {
	if err := m.travel(); err != nil {
		return Lease{}, err
	}
	m.change(func() { f(); lease = m.lease })
	return lease, m.travel()
}

func (m *machine) Read(context.Context) (Lease, error) { return m.call(func() {}) }

func (m *machine) Swap(_ context.Context, seen Lease, holder string) (lease Lease, swapped bool, err error) {
	lease, err = m.call(func() {
		if swapped = m.lease.Renewed == seen.Renewed; swapped {
			m.lease = Lease{Holder: holder, Revision: m.lease.Revision + 1}
			if holder != "" {
				m.lease.Renewed = m.lease.Revision
			}
		}
	})
	return lease, swapped, err
}

func (m *machine) Check() error { return m.failIf(&m.unplugged) }

func (m *machine) Hold(life time.Duration) error {
	if other := m.holder(); other != nil && other != m {
		m.t.Errorf("%s takes the address while %s has it", m.name, other.name)
	}
	m.change(func() { m.until = time.Now().Add(life + time.Second) })
	return nil
}

func (m *machine) Announce() error { m.change(func() { m.announced++ }); return nil }
func (m *machine) Drop() error     { m.change(func() { m.until = time.Time{} }); return nil }

func TestTheAddressMovesAndStays(t *testing.T) {
	for name, row := range map[string]struct {
		fault  func(*machine)
		within time.Duration
	}{
		"the API server is not ready": {func(m *machine) { m.change(func() { m.unready = true }) }, 2 * time.Second},
		"the link is down":            {func(m *machine) { m.change(func() { m.unplugged, m.cutOff = true, true }) }, 8 * time.Second},
		"etcd is out of reach":        {func(m *machine) { m.change(func() { m.cutOff = true }) }, 8 * time.Second},
		"firstboot is gone":           {func(m *machine) { m.stop() }, 8 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t)
				old := s.holder()
				row.fault(old)
				time.Sleep(row.within)
				next := s.holder()
				if next == nil || next == old {
					t.Fatal("it has not moved")
				}
				s.change(func() {
					old.unready, old.unplugged, old.cutOff = false, false, false
					if next.announced == 0 {
						t.Error("it was not announced")
					}
				})
				time.Sleep(time.Minute)
				if s.holder() != next {
					t.Error("it has moved again")
				}
			})
		})
	}
}

func TestARestartDoesNotMoveTheAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		holder := s.holder()
		holder.stop()
		for i := range 200 {
			if i == 25 {
				holder.start()
			}
			if time.Sleep(100 * time.Millisecond); s.holder() != holder {
				t.Fatalf("it has gone after %d00 ms", i+1)
			}
		}
	})
}

func TestTwoNeverHoldTheAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		random := rand.New(rand.NewPCG(1, 2))
		moves, last := 0, s.holder()
		for range 3000 {
			m := s.nodes[random.IntN(len(s.nodes))]
			s.change(func() {
				m.unready, m.cutOff, m.delay = random.IntN(6) == 0, random.IntN(4) == 0, 0
				if random.IntN(2) == 0 {
					m.delay = time.Duration(random.IntN(5000)) * time.Millisecond
				}
			})
			time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
			if holder := s.holder(); holder != nil && holder != last {
				moves, last = moves+1, holder
			}
		}
		if moves < 100 {
			t.Errorf("it moved only %d times, which shows little", moves)
		}
	})
}

func TestAMemberThatLagsDoesNotPassForARenewal(t *testing.T) {
	k := &Candidate{seen: Lease{Holder: "cp-1", Renewed: 9, Revision: 12}}
	k.note(Lease{Holder: "cp-1", Renewed: 5, Revision: 6})
	if !k.seenAt.IsZero() || k.seen.Renewed != 9 {
		t.Errorf("it goes by %+v", k.seen)
	}
}
