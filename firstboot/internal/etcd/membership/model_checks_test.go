package membership_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// This file judges a schedule, from the model's knowledge of every disk and never from a node's.

type promise string

const (
	secondCluster promise = "a second cluster"
	claimIgnored  promise = "a founding in spite of a claim"
	amnesiacVotes promise = "a member that lost its WAL votes"
	writeLost     promise = "an acknowledged write is lost"
	dataGivenUp   promise = "data that the cluster needs is given up"
	neverSettles  promise = "no rest after the faults"
	notJoined     promise = "a node that could join does not"
	unexplained   promise = "a wait without a remedy that works"
)

type violation struct {
	promise promise
	detail  string
}

func (s *simulation) violate(broken promise, format string, args ...any) {
	if s.violation == nil {
		s.violation = &violation{broken, fmt.Sprintf(format, args...)}
		s.trace("VIOLATION: %s: %s", broken, s.violation.detail)
	}
}

func (s *simulation) checkFollower(w *wal, voter bool) {
	if w.amnesiac && voter {
		s.violate(amnesiacVotes, "%x is part of a quorum", w.id)
	}
}

// acknowledge notes that a leader has committed its log.
func (s *simulation) acknowledge(leader *wal) {
	c := leader.cluster
	if c.acknowledged == nil {
		s.changed("cluster %.6s has quorum", c.token)
		s.checkFirstQuorum(c)
	} else if !leader.tip.extends(c.acknowledged) {
		s.violate(writeLost, "entry %d of cluster %.6s", c.acknowledged.index, c.token)
	}
	c.acknowledged = leader.tip
}

// checkFirstQuorum allows a founding only when no disk holds anything that another cluster wrote.
func (s *simulation) checkFirstQuorum(c *cluster) {
	if c.epoch > 0 {
		return
	}
	s.count(foundings)
	for _, m := range s.machines {
		switch w := m.wal; {
		case w == nil || w.cluster == c || w.cluster.acknowledged == nil || w.tip.index <= 1 || m.retired:
		case s.outdated[c.token] || s.outdated[w.cluster.token]:
			s.count(outdatedFoundings)
			return
		case w.cluster.epoch == 0:
			s.violate(secondCluster, "%.6s has quorum while %s holds the data of %.6s", c.token, m.Name, w.cluster.token)
		}
	}
}

func (s *simulation) checkStore(m *machine, stored membership.Stored) {
	token := stored.Lineage.Cluster
	if m.wal != nil && m.stored.Lineage.Cluster != token && m.wal.cluster.token != token {
		s.violate(dataGivenUp, "%s files the data of %.6s under %q", m.Name, m.wal.cluster.token, token)
	}
	if _, known := s.outdated[token]; known || stored.Decision == nil || stored.Lineage.Epoch > 0 {
		return
	}
	// A claimant counts if nothing has kept it from being heard since before the node started.
	heard := func(side, undisturbedSince int) bool {
		return s.lossOdds == 0 && !s.claimsLost && reaches(side, m.side) && undisturbedSince <= m.process.started && m.undisturbedSince <= m.process.started
	}
	if s.worker.remembers && heard(s.worker.side, s.worker.undisturbedSince) {
		s.violate(claimIgnored, "%s founds under a live worker", m.Name)
	}
	s.outdated[token] = false
	for _, other := range s.machines {
		if other.config == nil || slices.Contains(m.config, other.Peer) || other.retired && !m.retired {
			continue
		}
		s.outdated[token] = true
		if other.process != nil && slices.Contains(other.config, m.Peer) && heard(other.side, other.undisturbedSince) {
			s.violate(claimIgnored, "%s founds within reach of %s, which its config omits", m.Name, other.Name)
		}
	}
}

// checkSetAside allows giving up only what is damaged, replaced by a recovery, or no voter's.
func (s *simulation) checkSetAside(m *machine, reason string) {
	if m.etcd.running {
		s.violate(dataGivenUp, "%s moves the data of a running etcd", m.Name)
	}
	w := m.wal
	if w == nil || w.corrupt || m.stored.Nonce == "" || w.cluster.acknowledged == nil || !w.cluster.acknowledged.votes(w.id) {
		return
	}
	replaced := slices.ContainsFunc(s.clusters, func(c *cluster) bool {
		return c != w.cluster && c.acknowledged != nil && (c.epoch > w.cluster.epoch || s.outdated[c.token] || s.outdated[w.cluster.token])
	})
	if !replaced && w.tip.index > 1 {
		s.violate(dataGivenUp, "%s, a voter of %.6s: %s", m.Name, w.cluster.token, reason)
	}
}

// intactVoters counts the voters in a list that still have their data, or have yet to start.
func (s *simulation) intactVoters(c *cluster, list *entry) (n int) {
	for _, member := range list.members {
		m := s.at(member.Address)
		switch w := m.wal; {
		case member.Learner:
		case w != nil:
			if w.cluster == c && w.id == member.ID && !w.corrupt && m.stored.Nonce != "" {
				n++
			}
		case m.stored.Lineage.Cluster == c.token && !c.started[member.ID] && !m.retired:
			n++
		}
	}
	return n
}

// viable returns the cluster that must come to hold every node, if there is one: a majority of its
// voters have their disks, and nobody holds anything that only the operator may discard.
func (s *simulation) viable() *cluster {
	for _, c := range s.clusters {
		if c.acknowledged == nil {
			continue
		}
		ok := s.intactVoters(c, c.acknowledged) > c.acknowledged.voters()/2
		for _, other := range s.clusters {
			ok = ok && (other == c || other.epoch < c.epoch || other.epoch == 0 && other.acknowledged == nil && !s.outdated[other.token] || !s.held(other))
		}
		for _, m := range s.machines {
			// An unfinished removal must not cost quorum, but only the operator can finish it.
			listed := slices.ContainsFunc(c.acknowledged.members, func(member nodeapi.Member) bool { return member.Address == m.Address && !member.Learner })
			if m.retired && listed {
				ok = ok && m.wal != nil && !m.wal.corrupt && m.wal.tip.votes(m.wal.id) && slices.Contains(m.stored.Members, nodeapi.Member{Peer: m.Peer, ID: m.wal.id})
			}
			// Raft needs a majority of the list as a member knows it, which may be a change behind or ahead.
			if w := m.wal; w != nil && w.cluster == c && c.acknowledged.votes(w.id) {
				ok = ok && s.intactVoters(c, w.tip) > w.tip.voters()/2 && s.intactVoters(c, w.applied) > w.applied.voters()/2
			}
		}
		if ok {
			return c
		}
	}
	return nil
}

func (s *simulation) held(c *cluster) bool {
	return slices.ContainsFunc(s.machines, func(m *machine) bool {
		return m.stored.Lineage.Cluster == c.token || m.wal != nil && m.wal.cluster == c
	})
}

// mayFound reports whether nothing stands against a new cluster.
func (s *simulation) mayFound() bool {
	return !s.worker.remembers && !slices.ContainsFunc(s.machines, func(m *machine) bool {
		return m.config != nil && (m.retired || m.wal != nil || m.stored.Lineage.Cluster != "" || !slices.Equal(m.config, s.declared))
	})
}

// allVote reports whether every declared node says that it votes, and truly does, in one cluster.
func (s *simulation) allVote() bool {
	first := s.at(s.declared[0].Address).wal
	for _, peer := range s.declared {
		m := s.at(peer.Address)
		if m.process == nil || !m.process.outcome.Voting || m.process.stepping || !m.etcd.running ||
			m.wal.cluster != first.cluster || m.wal.cluster.acknowledged == nil || !m.wal.cluster.acknowledged.votes(m.wal.id) {
			return false
		}
	}
	return true
}

// checkEnd lets the healed cluster settle. Where it cannot repair itself, each node must say why,
// and an operator who does as they say must end up with one whole cluster.
func (s *simulation) checkEnd() {
	c := s.viable()
	if c != nil && slices.ContainsFunc(s.clusters, func(other *cluster) bool { return other.epoch > c.epoch }) {
		c = nil // its members may be in the middle of obeying that recovery
	}
	s.settle()
	if s.allVote() {
		s.count(healedAlone)
		return
	}
	if s.violation != nil {
		return
	}
	if c != nil || s.viable() != nil || s.mayFound() {
		s.violate(notJoined, "%s", s.waits())
		return
	}
	for range 2 * maxMachines {
		for _, peer := range s.declared {
			if out := s.at(peer.Address).process.outcome; !out.Voting && out.Wait.For == "" {
				s.violate(unexplained, "%s waits in silence", peer.Name)
			}
		}
		if !s.followRemedy() {
			break
		}
		if s.settle(); s.allVote() {
			s.count(healedByRemedy)
			return
		}
	}
	s.violate(unexplained, "%s", s.waits())
}

func (s *simulation) waits() string {
	var waits strings.Builder
	for _, m := range s.machines {
		if m.process != nil {
			fmt.Fprintf(&waits, "\n%s (voting: %t): %v", m.Name, m.process.outcome.Voting, m.process.outcome.Wait)
		}
	}
	return waits.String()
}

var command = regexp.MustCompile("`rekindle (reset|remove|recover --from|recover --empty) ?([a-z]?)`")

// followRemedy does the first thing that a node advises, and reports whether there was one.
func (s *simulation) followRemedy() bool {
	// A machine that was removed is switched off, as the manual says.
	if i := slices.IndexFunc(s.machines, func(m *machine) bool { return m.retired && m.on }); i >= 0 {
		s.powerOff(s.machines[i])
		return true
	}
	for _, peer := range s.declared {
		m := s.at(peer.Address)
		out := m.process.outcome
		advice := out.Wait.Remedy + out.Warning
		for _, found := range command.FindAllStringSubmatch(advice, -1) {
			target := m
			if found[2] != "" {
				target = s.machines[found[2][0]-'a']
			}
			if s.obey(found[1], target) {
				return true
			}
		}
		if strings.Contains(advice, "reimage") {
			return s.reimageOutdated(out)
		}
	}
	return false
}

func (s *simulation) obey(verb string, m *machine) bool {
	switch {
	case verb == "remove":
		s.remove(m)
	case m.process == nil:
		return false
	case verb == "reset":
		s.wipe(m, m.config)
		s.heal()
	case verb == "recover --empty":
		s.recoverOn(m, false)
	case m.wal == nil || m.wal.corrupt:
		return false
	default:
		s.recoverOn(m, true)
	}
	return true
}

// reimageOutdated reimages the nodes of every cluster but one, or else those with old configs.
func (s *simulation) reimageOutdated(out membership.Outcome) bool {
	states := []nodeapi.EtcdState{out.Self}
	for _, answer := range out.Peers {
		states = append(states, answer.State)
	}
	keep, split := membership.Newest(states)
	before := s.tally[reimages]
	for _, peer := range s.declared {
		m := s.at(peer.Address)
		if split && m.stored.Lineage.Cluster != keep.Cluster || !split && !slices.Equal(m.config, s.declared) {
			s.wipe(m, s.declared)
		}
	}
	s.heal()
	s.play(time.Second)
	return s.tally[reimages] > before
}
