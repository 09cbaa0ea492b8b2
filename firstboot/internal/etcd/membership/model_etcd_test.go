package membership_test

import (
	"errors"
	"hash/fnv"
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// This file models etcd. It is as trusting as the real one: a member is whoever shows its ID.

var (
	errNoLeader   = errors.New("etcdserver: no leader")
	errUnhealthy  = errors.New("etcdserver: unhealthy cluster")
	errNotFound   = errors.New("etcdserver: member not found")
	errURLExists  = errors.New("etcdserver: peer URL already exists")
	errLearners   = errors.New("etcdserver: too many learner members in cluster")
	errNotLearner = errors.New("etcdserver: can only promote a learner member")
	errNotInSync  = errors.New("etcdserver: can only promote a learner member which is in sync with leader")
	errTimeout    = errors.New("context deadline exceeded")
)

// entry is one entry of a raft log, with the state that applying it leads to. Logs share their tails.
type entry struct {
	parent      *entry
	index, term int
	members     []nodeapi.Member
	removed     []uint64
	tombstones  []string
}

func (e *entry) next(term int) *entry {
	next := *e
	next.parent, next.index, next.term = e, e.index+1, term
	return &next
}

func (e *entry) extends(earlier *entry) bool {
	for e != nil && e.index > earlier.index {
		e = e.parent
	}
	return e == earlier
}

func (e *entry) newerThan(other *entry) bool {
	return e.term > other.term || e.term == other.term && e.index > other.index
}

func (e *entry) member(id uint64) (nodeapi.Member, bool) {
	for _, m := range e.members {
		if m.ID == id {
			return m, true
		}
	}
	return nodeapi.Member{}, false
}

func (e *entry) votes(id uint64) bool {
	m, found := e.member(id)
	return found && !m.Learner
}

func (e *entry) voters() (n int) {
	for _, m := range e.members {
		if !m.Learner {
			n++
		}
	}
	return n
}

// cluster is all that shares a cluster ID.
type cluster struct {
	token     string
	epoch     int
	bootstrap *entry
	// acknowledged is the last entry that a client was told is committed.
	acknowledged *entry
	leader       *wal
	// started holds the member IDs that have had a WAL, and published those that have had a leader.
	started, published map[uint64]bool
}

// wal is a member's data.
type wal struct {
	cluster *cluster
	id      uint64
	term    int
	// applied gives the member list. It lags tip, and is as stale as the member's last contact.
	tip, applied *entry
	corrupt      bool
	// amnesiac is true if another WAL had this ID before.
	amnesiac bool
}

// etcd is the systemd unit and its process.
type etcd struct {
	// enabled has systemd start it, and start it again whenever it ends.
	enabled, running bool
	boot             membership.Boot
	removed          bool
	failure          string
	// since is the beat at which it started.
	since int
}

func memberID(token string, address netip.Addr) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(token))
	sum.Write(address.AsSlice())
	return sum.Sum64()
}

// clusterOf returns the same cluster, with the same IDs, for the same token.
func (s *simulation) clusterOf(token string, epoch int, founders []plan.Peer) *cluster {
	for _, c := range s.clusters {
		if c.token == token {
			return c
		}
	}
	c := &cluster{token: token, epoch: epoch, bootstrap: &entry{index: 1}, started: map[uint64]bool{}, published: map[uint64]bool{}}
	for _, founder := range founders {
		c.bootstrap.members = append(c.bootstrap.members, nodeapi.Member{Peer: founder, ID: memberID(token, founder.Address)})
	}
	s.clusters = append(s.clusters, c)
	return c
}

func (c *cluster) newWAL(id uint64, log *entry) *wal {
	w := &wal{cluster: c, id: id, tip: log, applied: log, amnesiac: c.started[id]}
	c.started[id] = true
	return w
}

// tick lets a machine's etcd do what comes next.
func (s *simulation) tick(m *machine) {
	switch {
	case m.etcd.running:
		s.lead(m)
	case m.etcd.enabled:
		s.launch(m)
	}
}

func (s *simulation) launch(m *machine) {
	var err error
	switch boot := m.etcd.boot; {
	case m.wal != nil && m.wal.corrupt:
		err = errors.New("walpb: crc mismatch")
	case m.wal != nil: // a WAL decides
	case boot.Token != "":
		err = s.launchFounder(m, boot)
	case boot.Members != nil:
		err = s.launchJoiner(m, boot)
	default:
		err = errors.New("there is no WAL")
	}
	if err != nil {
		m.etcd.failure = err.Error()
		return
	}
	m.etcd.running, m.etcd.failure, m.etcd.since = true, "", s.beat
	if m.etcd.removed { // it is only told again
		return
	}
	s.changed("%s: etcd runs as %x of %.6s", m.Name, m.wal.id, m.wal.cluster.token)
}

// firstToAnswer is the member whose list etcd believes when it starts without a WAL.
func (s *simulation) firstToAnswer(m *machine, peers []plan.Peer) *wal {
	for _, other := range s.machines {
		if other != m && other.etcd.running && s.connected(m, other) &&
			slices.ContainsFunc(peers, func(p plan.Peer) bool { return p.Address == other.Address }) {
			return other.wal
		}
	}
	return nil
}

func (s *simulation) launchFounder(m *machine, boot membership.Boot) error {
	c, id := s.clusterOf(boot.Token, m.stored.Lineage.Epoch, boot.Members), memberID(boot.Token, m.Address)
	if peer := s.firstToAnswer(m, boot.Members); peer != nil && c.published[id] {
		if _, listed := peer.applied.member(id); listed {
			return errors.New("member has already been bootstrapped")
		}
	}
	m.wal = c.newWAL(id, c.bootstrap)
	return nil
}

func (s *simulation) launchJoiner(m *machine, boot membership.Boot) error {
	peer := s.firstToAnswer(m, boot.Members)
	if peer == nil {
		return errors.New("cannot fetch cluster info from peer urls")
	}
	if len(peer.applied.members) != len(boot.Members) {
		return errors.New("member count is unequal")
	}
	var id uint64
	for _, member := range peer.applied.members {
		if !slices.ContainsFunc(boot.Members, func(p plan.Peer) bool { return p.Address == member.Address }) {
			return errors.New("no match found for existing member")
		}
		if member.Address == m.Address {
			id = member.ID
		}
	}
	m.wal = peer.cluster.newWAL(id, &entry{members: peer.applied.members})
	if m.wal.amnesiac {
		s.count(earlierIDs)
	}
	return nil
}

// reach returns the WAL of a member, if it runs and m can talk to it.
func (s *simulation) reach(m *machine, member nodeapi.Member) *wal {
	other := s.at(member.Address)
	if other.etcd.running && s.connected(m, other) && other.wal.cluster == m.wal.cluster && other.wal.id == member.ID {
		return other.wal
	}
	return nil
}

// lead has m win an election, if it can, and then commit its whole log.
func (s *simulation) lead(m *machine) bool {
	w, votes, term := m.wal, 0, 0
	var followers [maxMachines]*wal
	for i, member := range w.applied.members {
		other := s.at(member.Address)
		if other.etcd.running && s.connected(m, other) && other.wal.cluster == w.cluster && slices.Contains(other.wal.applied.removed, w.id) {
			s.trace("%s: etcd is told that it was removed", m.Name)
			m.etcd.running, m.etcd.removed, m.etcd.failure = false, true, "the member has been permanently removed from the cluster"
			return false
		}
		if followers[i] = s.reach(m, member); followers[i] != nil {
			term = max(term, followers[i].term)
			if !member.Learner && !followers[i].tip.newerThan(w.tip) {
				votes++
			}
		}
	}
	if w.tip.index == 0 || !w.applied.votes(w.id) || votes <= w.applied.voters()/2 {
		return false
	}
	if w.cluster.leader != w || term > w.term {
		w.cluster.leader, w.term = w, term+1
		w.tip = w.tip.next(w.term)
	}
	known := w.applied
	for i, follower := range followers {
		if follower == nil {
			continue
		}
		s.checkFollower(follower, !known.members[i].Learner)
		follower.term, follower.tip = w.term, w.tip
		if follower.applied.index <= known.index {
			follower.applied = known
		}
		w.cluster.published[follower.id] = true
	}
	w.applied = w.tip
	s.acknowledge(w)
	return true
}

// leaderFor returns the leader that m follows, once m has applied all that is committed.
func (s *simulation) leaderFor(m *machine) *machine {
	if !m.etcd.running {
		return nil
	}
	c := m.wal.cluster
	for _, incumbent := range []bool{true, false} {
		for _, l := range s.machines {
			if !m.etcd.running || !l.etcd.running || l.wal.cluster != c || (l.wal == c.leader) != incumbent || !s.connected(m, l) {
				continue
			}
			// A change of the list may commit in the first round, so the second must confirm it.
			before := l.wal.applied
			if s.lead(l) && (l.wal.applied == before || s.lead(l)) {
				if _, listed := l.wal.applied.member(m.wal.id); listed && m.wal.tip == l.wal.tip {
					m.wal.applied = l.wal.applied
					return l
				}
			}
		}
	}
	return nil
}

// propose commits an entry through a voter. It may time out and still commit later.
func (s *simulation) propose(via *machine, change func(leader *machine, next *entry) error) error {
	l := s.leaderFor(via)
	if l == nil || !via.wal.applied.votes(via.wal.id) {
		return errNoLeader
	}
	next := l.wal.tip.next(l.wal.term)
	if err := change(l, next); err != nil {
		return err
	}
	l.wal.tip = next
	if s.lost() || !s.lead(l) {
		return errTimeout
	}
	return nil
}

// active counts the voters to which m has been connected for a while, itself included.
func (s *simulation) active(m *machine) (n int) {
	for _, member := range m.wal.applied.members {
		if other := s.at(member.Address); !member.Learner && s.reach(m, member) != nil && (other == m || other.etcd.since < s.beat) {
			n++
		}
	}
	return n
}

func (s *simulation) addLearner(via *machine, address netip.Addr) (id uint64, members []nodeapi.Member, err error) {
	err = s.propose(via, func(_ *machine, next *entry) error {
		switch voters := next.voters(); {
		case voters > 1 && s.active(via) <= (voters+1)/2:
			return errUnhealthy
		case slices.ContainsFunc(next.members, func(m nodeapi.Member) bool { return m.Address == address }):
			return errURLExists
		case voters < len(next.members):
			return errLearners
		}
		id = s.random.Uint64()
		members = append(slices.Clone(next.members), nodeapi.Member{Peer: plan.Peer{Address: address}, ID: id, Learner: true})
		next.members = members
		s.changed("%s is added as learner %x", s.at(address).Name, id)
		return nil
	})
	return id, members, err
}

func (s *simulation) removeMember(via *machine, id uint64) error {
	return s.propose(via, func(_ *machine, next *entry) error {
		member, found := next.member(id)
		switch {
		case !found:
			return errNotFound
		case !member.Learner && s.reach(via, member) != nil && s.active(via)-1 < 1+(next.voters()-1)/2:
			return errUnhealthy
		}
		next.members = slices.DeleteFunc(slices.Clone(next.members), func(m nodeapi.Member) bool { return m.ID == id })
		next.removed = append(slices.Clone(next.removed), id)
		s.changed("%s's member %x is removed", s.at(member.Address).Name, id)
		return nil
	})
}

func (s *simulation) promote(via *machine, id uint64) error {
	return s.propose(via, func(leader *machine, next *entry) error {
		i := slices.IndexFunc(next.members, func(m nodeapi.Member) bool { return m.ID == id })
		switch {
		case i < 0:
			return errNotFound
		case !next.members[i].Learner:
			return errNotLearner
		case s.reach(leader, next.members[i]) == nil:
			return errNotInSync
		}
		// The name comes when the member first has a leader, which is no later than this.
		next.members = slices.Clone(next.members)
		next.members[i] = nodeapi.Member{Peer: s.at(next.members[i].Address).Peer, ID: id}
		s.changed("%s is promoted", next.members[i].Name)
		s.count(joins)
		return nil
	})
}

// local is what firstboot sees of m's etcd.
func (s *simulation) local(m *machine) membership.Local {
	leader := s.leaderFor(m)
	if !m.etcd.running {
		return membership.Local{Error: m.etcd.failure, Removed: m.etcd.removed, CannotOpen: m.etcd.failure != "" && m.wal != nil && m.wal.corrupt}
	}
	w := m.wal
	self, _ := w.applied.member(w.id)
	local := membership.Local{Running: true, MemberID: w.id, Learner: self.Learner, Revision: int64(w.applied.index), Removed: m.etcd.removed}
	switch {
	case leader == nil:
		local.Error = errNoLeader.Error()
	case !self.Learner: // a learner refuses linearizable reads
		local.Quorum, local.Leader, local.Members = true, leader == m, w.applied.members
	}
	return local
}
