package membership_test

import (
	"context"
	"errors"
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// This file models a machine, and the World that its firstboot runs in.

const (
	maxMachines = 6
	ca          = "the CA"
)

var (
	errKilled      = errors.New("the process was killed")
	errUnreachable = errors.New("no route to host")
	errRefused     = errors.New("the caller was removed from the cluster")
	errDisk        = errors.New("input/output error")
)

type machine struct {
	plan.Peer
	// config is the set of etcd nodes that its config declares. It is nil until the machine exists.
	config []plan.Peer
	// retired is set once the operator has begun to remove it.
	retired bool
	// side is its side of a partition. A machine on side 0 reaches both.
	side int
	on   bool
	// undisturbedSince is the last beat in which a fault kept it from being heard.
	undisturbedSince int
	// doomedAt is the beat after which it is to be reimaged.
	doomedAt int

	stored     membership.Stored
	wal        *wal
	tombstoned bool

	etcd    etcd
	process *process
}

// process is one run of firstboot. It is a coroutine that can be paused or killed at any call.
type process struct {
	*simulation
	machine *machine
	node    *membership.Node
	resume  func() (struct{}, bool)
	stop    func()
	yield   func(struct{}) bool
	killed  bool
	// started and stalledUntil are beats.
	started, stalledUntil int
	// stepping is true within a Step, and resting once it has nothing more to do in this beat.
	stepping, resting bool
	outcome           membership.Outcome
}

func (s *simulation) startFirstboot(m *machine) {
	p := &process{simulation: s, machine: m, started: s.beat}
	p.node = &membership.Node{World: p, Self: m.Peer, Declared: m.config, CA: ca, Rule: s.rule}
	p.node.Claims.Listen(s.now)
	p.resume, p.stop = iter.Pull(p.loop)
	m.process, m.undisturbedSince = p, s.beat
}

func (p *process) loop(yield func(struct{}) bool) {
	p.yield = yield
	for !p.killed {
		p.stepping = true
		outcome, err := p.node.Step(context.Background())
		p.stepping = false
		if p.killed {
			return
		}
		p.count(steps)
		if err == nil {
			if p.log != nil && (outcome.Wait != p.outcome.Wait || outcome.Action.Verb != p.outcome.Action.Verb) {
				p.trace("%s: %s; %v", p.machine.Name, outcome.Action.Verb, outcome.Wait)
			}
			p.outcome = outcome
		}
		p.resting = !outcome.Again
		yield(struct{}{})
	}
}

func (s *simulation) killFirstboot(m *machine) {
	if p := m.process; p != nil {
		m.process, p.killed = nil, true
		running := s.running
		s.running = p
		p.stop()
		s.running = running
	}
}

// dead lets others act before a call takes effect, and reports whether p was killed by then. The
// coroutine that pauses is the caller's when p is answering a peer.
func (p *process) dead() bool {
	caller := p.running
	if p.burst--; p.burst <= 0 && !caller.killed {
		caller.yield(struct{}{})
	}
	return p.killed || caller.killed
}

func (p *process) Now() time.Time { return p.now }

func (p *process) NewNonce() string { return p.unique() }

func (s *simulation) unique() string {
	s.serial++
	return strconv.Itoa(s.serial)
}

func (p *process) Tombstoned() bool {
	m := p.machine
	if !p.killed && m.etcd.running && slices.Contains(m.wal.applied.tombstones, m.Name) {
		m.tombstoned = true
	}
	return m.tombstoned
}

func (p *process) Load() (membership.Disk, error) {
	if p.dead() {
		return membership.Disk{}, errKilled
	}
	return membership.Disk{Stored: p.machine.stored, HasWAL: p.machine.wal != nil}, nil
}

// effect runs a call that may fail before or after it has taken effect.
func (p *process) effect(failure error, do func() error) error {
	p.mayOvertake(p)
	if p.dead() {
		return errKilled
	}
	if p.lost() {
		return failure
	}
	err := do()
	if p.dead() || p.lost() {
		return failure
	}
	return err
}

func (p *process) Store(stored membership.Stored) error {
	return p.effect(errDisk, func() error {
		p.checkStore(p.machine, stored)
		if old := p.machine.stored; old.Lineage.Cluster != stored.Lineage.Cluster || old.Nonce == "" {
			p.changed("%s stores nonce %s, cluster %.6s, decision %v", p.machine.Name, stored.Nonce, stored.Lineage.Cluster, stored.Decision)
		}
		p.machine.stored = stored
		return nil
	})
}

func (p *process) SetAside(reason string) error {
	return p.effect(errDisk, func() error {
		m := p.machine
		if m.wal != nil || m.stored.Nonce != "" {
			p.changed("%s sets its data aside: %s", m.Name, reason)
		}
		p.checkSetAside(m, reason)
		m.stored, m.wal, m.etcd = membership.Stored{}, nil, etcd{}
		return nil
	})
}

func (p *process) Local(context.Context) membership.Local {
	if p.dead() {
		return membership.Local{}
	}
	local := p.local(p.machine)
	if local.Quorum && p.lost() {
		local.Quorum, local.Leader, local.Members, local.Error = false, false, nil, errTimeout.Error()
	}
	return local
}

func (p *process) StartEtcd(_ context.Context, boot membership.Boot) error {
	return p.effect(errTimeout, func() error {
		p.machine.etcd.boot, p.machine.etcd.enabled = boot, true
		return nil
	})
}

func (p *process) StopEtcd(context.Context) error {
	return p.effect(errTimeout, func() error {
		p.machine.etcd = etcd{}
		return nil
	})
}

// Ask reaches the peers one by one in any order, and each reads its own state call by call.
func (p *process) Ask(ctx context.Context, peers []plan.Peer) []membership.Answer {
	answers := make([]membership.Answer, len(peers))
	first := p.random.IntN(max(len(peers), 1))
	for n := range peers {
		i := (first + n) % len(peers)
		answers[i].Peer = peers[i]
		answers[i].State, answers[i].Err = p.ask(ctx, p.at(peers[i].Address))
	}
	return answers
}

func (p *process) ask(ctx context.Context, peer *machine) (nodeapi.EtcdState, error) {
	m := p.machine
	p.mayOvertake(p)
	if p.dead() || peer.process == nil || !p.connected(m, peer) || p.lost() {
		return nodeapi.EtcdState{}, errUnreachable
	}
	if peer.refuses(m) {
		m.tombstoned = true
		return nodeapi.EtcdState{}, errRefused
	}
	peer.process.node.Queried(m.Name, m.config)
	state, err := peer.process.node.State(ctx)
	if p.lost() {
		return nodeapi.EtcdState{}, errTimeout
	}
	return state, err
}

func (m *machine) refuses(caller *machine) bool {
	return m.wal != nil && slices.Contains(m.wal.applied.tombstones, caller.Name)
}

func (p *process) Answers(_ context.Context, address netip.Addr) bool {
	peer := p.at(address)
	return !p.dead() && peer.etcd.running && p.connected(p.machine, peer) && !p.lost()
}

func (p *process) through(via plan.Peer, do func(via *machine) error) error {
	return p.effect(errTimeout, func() error {
		if peer := p.at(via.Address); p.connected(p.machine, peer) {
			return do(peer)
		}
		return errUnreachable
	})
}

func (p *process) RemoveMember(_ context.Context, via plan.Peer, id uint64) error {
	return p.through(via, func(via *machine) error { return p.removeMember(via, id) })
}

func (p *process) AddLearner(_ context.Context, via plan.Peer) (id uint64, members []nodeapi.Member, err error) {
	err = p.through(via, func(via *machine) (err error) {
		id, members, err = p.addLearner(via, p.machine.Address)
		return err
	})
	return id, members, err
}

func (p *process) Promote(_ context.Context, via plan.Peer, id uint64) error {
	return p.through(via, func(via *machine) error { return p.promote(via, id) })
}
