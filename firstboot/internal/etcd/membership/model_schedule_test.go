package membership_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// This file turns a seed into a schedule. Time passes in beats, in each of which every firstboot
// that is not stalled steps until it rests, interleaved with the others, with etcd and with faults.

type rule = func(membership.Observation) membership.Action

type simulation struct {
	rule   rule
	random *rand.Rand
	// log is nil unless the schedule is traced.
	log *strings.Builder

	now          time.Time
	beat, serial int
	machines     []*machine
	clusters     []*cluster
	// declared is the set of etcd nodes in the current configs.
	declared []plan.Peer
	worker   worker
	// outdated holds the tokens of foundings by configs that omit an etcd node.
	outdated map[string]bool

	// faults are those that this schedule draws from; none once it has healed.
	faults []func(*simulation, *machine)
	// One in faultOdds turns is a fault, and one in lossOdds calls fails. Zero is never.
	faultOdds, lossOdds int
	claimsLost          bool
	// overtakes is how many more Steps are to be overtaken.
	overtakes int

	// running is the process whose turn it is, and burst the number of calls left in that turn.
	running *process
	burst   int

	lastChange time.Time
	tally      tally
	violation  *violation
}

// worker stands for all nodes without etcd.
type worker struct {
	exists, remembers bool
	side              int
	undisturbedSince  int
}

func newSimulation(seed uint64, rule rule) *simulation {
	s := &simulation{rule: rule, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1<<30, 0), outdated: map[string]bool{}}
	for i := range maxMachines {
		s.machines = append(s.machines, &machine{Peer: plan.Peer{Name: string(rune('a' + i)), Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})}})
	}
	for _, m := range s.machines[:pick(s, 1, 1, 2, 3, 3, 3, 3, 3, 5, 5)] {
		s.declared = append(s.declared, m.Peer)
	}
	for _, peer := range s.declared {
		s.at(peer.Address).config = s.declared
	}
	s.worker.exists = s.oneIn(3)
	return s
}

// run plays the whole schedule, or stops at the first violation.
func (s *simulation) run() {
	defer func() {
		for _, m := range s.machines {
			s.killFirstboot(m)
		}
	}()
	if s.oneIn(2) { // otherwise the faults hit the founding
		s.heal()
		s.settle()
	}
	// A schedule that uses only some kinds of fault goes deeper into those.
	s.faults = append(s.faults, (*simulation).reimage)
	for _, fault := range allFaults {
		if s.oneIn(2) {
			s.faults = append(s.faults, fault)
		}
	}
	s.faultOdds, s.lossOdds, s.claimsLost = pick(s, 8, 16, 32, 64), pick(s, 0, 0, 50, 10), s.oneIn(3)
	if s.oneIn(3) {
		s.overtakes, s.faultOdds, s.claimsLost = pick(s, 1, 1, 2), 4*s.faultOdds, !s.oneIn(4)
	}
	for range 6 + s.random.IntN(14) {
		for _, m := range s.machines {
			if m.doomedAt == s.beat && s.beat > 0 {
				s.reimage(m)
			}
			if m.config != nil && m.process == nil && !s.oneIn(3) {
				s.powerOn(m)
			}
		}
		s.play(time.Second)
	}
	s.heal()
	s.checkEnd()
}

func (s *simulation) heal() {
	s.trace("faults stop")
	s.faults, s.faultOdds, s.lossOdds, s.claimsLost, s.overtakes = nil, 0, 0, false, 0
	s.disturb()
	s.worker.side = 0
	for _, m := range s.machines {
		m.side = 0
		if m.process != nil {
			m.process.stalledUntil = 0
		} else if m.config != nil {
			s.powerOn(m)
		}
	}
}

// settle plays until every node votes, or nothing has changed for longer than any timer runs.
func (s *simulation) settle() {
	s.lastChange = s.now
	for beats := 0; s.violation == nil; beats++ {
		idle, patience := s.now.Sub(s.lastChange), membership.ClaimHolds+membership.ListenFor
		if slices.ContainsFunc(s.machines, func(m *machine) bool { return m.wal != nil && m.wal.tip.voters() < len(m.wal.tip.members) }) {
			patience += membership.LearnerPatience
		}
		switch {
		case beats > 1 && idle > 0 && s.allVote(), idle > patience:
			return
		case beats > 200:
			s.violate(neverSettles, "the nodes keep changing things")
		case idle < 3*time.Second:
			s.play(time.Second)
		default:
			s.play(membership.ClaimHolds / 2)
		}
	}
}

// play is one beat.
func (s *simulation) play(length time.Duration) {
	s.beat++
	s.now = s.now.Add(length)
	s.claim()
	for _, m := range s.machines {
		if m.process != nil {
			m.process.resting = false
		}
		s.tick(m)
	}
	for turns := 0; s.violation == nil; turns++ {
		var ready [maxMachines]*process
		n := 0
		for _, m := range s.machines {
			if p := m.process; p != nil && !p.resting && p.stalledUntil <= s.beat {
				ready[n] = p
				n++
			}
		}
		if n == 0 {
			return
		}
		if turns > 10000 {
			s.violate(neverSettles, "%s never rests", ready[0].machine.Name)
		}
		s.running, s.burst = ready[s.random.IntN(n)], 1+s.random.IntN(12)
		s.running.resume()
		m := s.machines[s.random.IntN(maxMachines)]
		if s.tick(m); m.etcd.running && s.oneIn(4) {
			s.write(m)
		}
		if s.oneIn(s.faultOdds) {
			if m = s.machines[s.random.IntN(maxMachines)]; m.config == nil {
				m = s.running.machine
			}
			pick(s, s.faults...)(s, m)
		}
	}
}

func (s *simulation) write(via *machine) {
	if s.propose(via, func(*machine, *entry) error { return nil }) == nil {
		s.count(writes)
	}
}

// claim sends this beat's claims: the members', and the worker's if it reaches no quorum.
func (s *simulation) claim() {
	served := false
	for _, m := range s.machines {
		if m.process == nil {
			continue
		}
		served = served || s.worker.exists && reaches(s.worker.side, m.side) && m.process.outcome.Voting && s.leaderFor(m) != nil
		for _, peer := range m.process.outcome.ClaimTo {
			if to := s.at(peer.Address); to.process != nil && s.connected(m, to) && !to.refuses(m) && !s.claimsLost && !s.lost() {
				to.process.node.Claims.Hear(s.now, membership.Heard{From: m.Name}, m.process.outcome.Members)
			}
		}
	}
	if served && !s.worker.remembers {
		s.worker.remembers = true
	}
	if served || !s.worker.remembers {
		s.worker.undisturbedSince = s.beat
		return
	}
	for _, m := range s.machines {
		if m.process != nil && reaches(s.worker.side, m.side) && !s.claimsLost && !s.lost() {
			m.process.node.Claims.Hear(s.now, membership.Heard{From: "the worker"}, nil)
		}
	}
}

var allFaults = []func(*simulation, *machine){
	(*simulation).reimage, (*simulation).reimageWhenSafe, (*simulation).reimageWhenSafe,
	(*simulation).powerOff, (*simulation).crashFirstboot, (*simulation).crashEtcd,
	(*simulation).stall, (*simulation).stall, (*simulation).partition, (*simulation).damage,
	(*simulation).grow, (*simulation).remove, (*simulation).recoverAtWill,
}

func (s *simulation) powerOn(m *machine) {
	s.trace("%s: firstboot starts", m.Name)
	if !m.on && m.wal != nil && !m.tombstoned {
		m.etcd.enabled = s.oneIn(2) // the rule must not depend on who starts etcd after a reboot
	}
	m.on = true
	s.startFirstboot(m)
}

func (s *simulation) powerOff(m *machine) {
	s.fault(powerCuts, "%s loses power", m.Name)
	s.killFirstboot(m)
	m.on, m.etcd = false, etcd{}
}

func (s *simulation) wipe(m *machine, config []plan.Peer) {
	s.fault(reimages, "%s is reimaged, declaring %v", m.Name, config)
	s.killFirstboot(m)
	*m = machine{Peer: m.Peer, config: config, retired: m.retired, side: m.side}
	if s.oneIn(2) {
		s.powerOn(m)
	}
}

func (s *simulation) reimage(m *machine) {
	if !m.retired && s.oneIn(3) {
		s.wipe(m, s.declared)
	} else {
		s.wipe(m, m.config)
	}
}

// reimageWhenSafe keeps more schedules on the side of the quorum, where the joins are.
func (s *simulation) reimageWhenSafe(m *machine) {
	if m.wal == nil || !m.wal.tip.votes(m.wal.id) || s.intactVoters(m.wal.cluster, m.wal.tip)-1 > m.wal.tip.voters()/2 {
		s.reimage(m)
	}
}

func (s *simulation) crashFirstboot(m *machine) {
	s.fault(crashes, "%s: firstboot is killed", m.Name)
	s.killFirstboot(m)
}

func (s *simulation) crashEtcd(m *machine) {
	s.fault(crashes, "%s: etcd is killed", m.Name)
	m.etcd.running = false
}

// stall holds a Step where it is, while the node goes on answering its peers.
func (s *simulation) stall(m *machine) {
	if m.process != nil {
		m.process.stalledUntil = s.beat + 1 + s.random.IntN(8)
		m.undisturbedSince = m.process.stalledUntil
		s.fault(stalls, "%s stalls until beat %d", m.Name, m.process.stalledUntil)
	}
}

// allListened reports whether every declared node has been up for long enough to found.
func (s *simulation) allListened() bool {
	return !slices.ContainsFunc(s.declared, func(peer plan.Peer) bool {
		p := s.at(peer.Address).process
		return p == nil || time.Duration(s.beat-p.started)*time.Second < membership.ListenFor
	})
}

// mayOvertake may hold a Step for so long that a machine is reimaged and back before it goes on.
// That is what makes an observation wrong, and independent faults seldom line up so.
func (s *simulation) mayOvertake(p *process) {
	if s.overtakes == 0 || p.killed || !s.allListened() || !s.oneIn(3) {
		return
	}
	s.overtakes, s.burst = s.overtakes-1, 0
	s.at(pick(s, s.declared...).Address).doomedAt = s.beat + s.random.IntN(3)
	p.stalledUntil = s.beat + 6 + s.random.IntN(3)
	p.machine.undisturbedSince = p.stalledUntil
	s.fault(stalls, "%s stalls until beat %d", p.machine.Name, p.stalledUntil)
}

func (s *simulation) partition(*machine) {
	var sides [maxMachines]int
	healed := s.oneIn(3)
	for i, m := range s.machines {
		if !healed {
			sides[i] = pick(s, 0, 1, 1, 1, 2, 2)
		}
		m.side = sides[i]
	}
	s.worker.side = pick(s, sides[:]...)
	s.disturb()
	s.fault(partitions, "the network's sides are %v", sides)
}

func (s *simulation) disturb() {
	s.worker.undisturbedSince = s.beat
	for _, m := range s.machines {
		m.undisturbedSince = max(m.undisturbedSince, s.beat)
	}
}

// damage loses part of what a node holds. A WAL that vanishes before firstboot has seen it and
// withdrawn the Boot cannot be told from one that was never made, so that is left out.
func (s *simulation) damage(m *machine) {
	if m.wal == nil || !m.stored.Ran || m.etcd.boot.Members != nil || m.process != nil && m.process.stepping {
		return
	}
	switch s.random.IntN(3) {
	case 0:
		s.fault(damages, "%s loses its WAL", m.Name)
		m.wal, m.etcd.running = nil, false
	case 1:
		s.fault(damages, "%s's data is corrupted", m.Name)
		m.wal.corrupt, m.etcd.running = true, false
	default:
		s.fault(damages, "%s loses its state file", m.Name)
		m.stored = membership.Stored{}
	}
}

// grow declares one more node, and leaves the others on their old configs.
func (s *simulation) grow(*machine) {
	i := slices.IndexFunc(s.machines, func(m *machine) bool { return m.config == nil })
	if i < 0 || len(s.declared) == 5 {
		return
	}
	m := s.machines[i]
	s.declared = append(slices.Clone(s.declared), m.Peer)
	m.config = s.declared
	s.fault(growths, "%s is declared", m.Name)
	s.powerOn(m)
}

// remove is `rekindle remove`: the tombstone first and then the member, unless it is interrupted.
func (s *simulation) remove(m *machine) {
	for _, via := range s.machines {
		if via == m || via.retired || s.leaderFor(via) == nil {
			continue
		}
		list := via.wal.applied
		i := slices.IndexFunc(list.members, func(member nodeapi.Member) bool { return member.Address == m.Address })
		if i >= 0 && !list.members[i].Learner && s.reach(via, list.members[i]) != nil && s.active(via)-1 <= (list.voters()-1)/2 {
			continue
		}
		err := s.propose(via, func(_ *machine, next *entry) error {
			s.fault(removals, "%s gets a tombstone through %s", m.Name, via.Name)
			next.tombstones = append(slices.Clone(next.tombstones), m.Name)
			m.retired = true
			s.declared = slices.DeleteFunc(slices.Clone(s.declared), func(p plan.Peer) bool { return p == m.Peer })
			return nil
		})
		if err == nil && i >= 0 && (s.faults == nil || !s.oneIn(3)) {
			err = s.removeMember(via, list.members[i].ID)
			s.trace("removing its member: %v", err)
		}
		return
	}
}

// recoverAtWill is an operator who recovers at any moment, seeing only what m can reach.
func (s *simulation) recoverAtWill(m *machine) {
	if m.process != nil && !m.retired && s.oneIn(3) {
		s.recoverOn(m, m.wal != nil && !m.wal.corrupt && s.oneIn(2))
	}
}

// recoverOn makes m the one member of a cluster at a higher epoch.
func (s *simulation) recoverOn(m *machine, restored bool) {
	lineage := nodeapi.Lineage{Cluster: "r" + s.unique()}
	for _, other := range s.machines {
		if other.process != nil && s.connected(m, other) {
			lineage.Epoch = max(lineage.Epoch, other.stored.Lineage.Epoch+1)
		}
	}
	s.fault(recoveries, "%s is recovered as %s at epoch %d", m.Name, lineage.Cluster, lineage.Epoch)
	s.killFirstboot(m)
	c, old := s.clusterOf(lineage.Cluster, lineage.Epoch, []plan.Peer{m.Peer}), m.wal
	m.stored, m.wal, m.etcd = membership.Recovered(ca, s.unique(), m.Peer, lineage, restored), nil, etcd{}
	if restored {
		c.bootstrap.tombstones = old.tip.tombstones
		m.wal = c.newWAL(memberID(c.token, m.Address), c.bootstrap)
	}
	s.startFirstboot(m)
}

func (s *simulation) at(address netip.Addr) *machine { return s.machines[address.As4()[3]-1] }

func reaches(side, other int) bool { return side == other || side == 0 || other == 0 }

func (s *simulation) connected(a, b *machine) bool { return a.on && b.on && reaches(a.side, b.side) }

func (s *simulation) oneIn(n int) bool { return n > 0 && s.random.IntN(n) == 0 }

func (s *simulation) lost() bool { return s.oneIn(s.lossOdds) }

func pick[T any](s *simulation, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *simulation) trace(format string, args ...any) {
	if s.log != nil {
		fmt.Fprintf(s.log, "%3d  %s\n", s.beat, fmt.Sprintf(format, args...))
	}
}

func (s *simulation) changed(format string, args ...any) {
	s.lastChange = s.now
	s.trace(format, args...)
}

func (s *simulation) fault(kind figure, format string, args ...any) {
	s.count(kind)
	s.trace("! "+format, args...)
}
