package membership

import (
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// LearnerPatience is how long another node's learner may be silent before it is removed. etcd
// allows one learner at a time, so a dead one would keep everybody out.
const LearnerPatience = time.Minute

// Verb is a kind of step.
type Verb string

// The verbs.
const (
	Wait          Verb = "wait"
	Stop          Verb = "stop etcd"
	SetAside      Verb = "move the data aside"
	Run           Verb = "run etcd"
	Promote       Verb = "get promoted"
	StartFounder  Verb = "start as a founder"
	StartLearner  Verb = "start as a learner"
	StoreDecision Verb = "store the founding decision"
	RemoveMember  Verb = "remove a dead member"
	AddLearner    Verb = "add itself as a learner"
)

// Action is one step.
type Action struct {
	Verb Verb
	// Why is what the node waits for; for SetAside, Error is the reason.
	Why      nodeapi.Wait
	Decision []nodeapi.Founder
	// Via is the peer with quorum that a change of membership goes through.
	Via    nodeapi.EtcdState
	Member nodeapi.Member
}

// Decide is the membership rule. The first case that fits wins.
func Decide(o Observation) Action {
	holds := o.Self.Holds
	blank := holds == nodeapi.HoldsNothing
	own, ownLives := o.ownQuorum()
	live, anyLives := Newest(o.answered())
	obsolete, listed, founders := o.obsolete(), o.decisionListingSelf(), o.Founders()

	switch {
	case o.Tombstoned && o.Self.Quorum:
		// Stopping before the entry is gone could take the quorum that removing it needs.
		return Action{Verb: Wait, Why: removalUnfinished(o)}
	case o.Tombstoned:
		return Action{Verb: Stop, Why: Removed(o.Self.Name)}
	case holds == nodeapi.HoldsForeignData:
		return Action{Verb: Wait, Why: foreignData(o.Self.Name)}
	case !blank && obsolete != "":
		return Action{Verb: SetAside, Why: nodeapi.Wait{Error: obsolete}}
	case holds == nodeapi.HoldsData && o.Unusable != "" && anyLives && live.Epoch >= o.Self.Epoch:
		return Action{Verb: SetAside, Why: nodeapi.Wait{Error: o.Unusable}}
	case holds == nodeapi.HoldsData && o.Self.Cluster == "":
		return Action{Verb: Wait, Why: stateLost(o)}
	case holds == nodeapi.HoldsData && o.Self.Learner && ownLives:
		return Action{Verb: Promote, Via: own}
	case holds == nodeapi.HoldsData:
		return Action{Verb: Run, Why: explainNoQuorum(o)}
	case holds == nodeapi.HoldsDecision && o.Self.Decision != nil:
		return Action{Verb: StartFounder, Decision: o.Self.Decision}
	case holds == nodeapi.HoldsDecision:
		return startLearner(o)
	case listed != nil:
		return Action{Verb: StoreDecision, Decision: listed}
	case anyLives:
		return join(o, live)
	case founders != nil && slices.Equal(founders, o.Previous):
		return Action{Verb: StoreDecision, Decision: founders}
	default:
		return Action{Verb: Wait, Why: explainBlank(o)}
	}
}

// obsolete says why what the node holds can never be part of the living cluster again, if so.
func (o Observation) obsolete() string {
	self := o.Self
	if self.Cluster == "" {
		return ""
	}
	_, othersSawQuorum := o.find(func(s nodeapi.EtcdState) bool { return s.Cluster == self.Cluster && s.HadQuorum })
	for _, s := range o.answered() {
		switch {
		case !s.Quorum:
		case s.Epoch > self.Epoch:
			return fmt.Sprintf("the cluster was recovered: %s has quorum at epoch %d", s.Name, s.Epoch)
		case s.Cluster == self.Cluster && !slices.ContainsFunc(s.Members, o.isSelf):
			return "its member was removed from the cluster"
		case s.Cluster != self.Cluster && s.Epoch == self.Epoch && !self.HadQuorum && !othersSawQuorum:
			return fmt.Sprintf("its own founding never reached quorum, and that of %s did", s.Name)
		}
	}
	return ""
}

// isSelf matches by address only while a founder has not learnt its ID.
func (o Observation) isSelf(m nodeapi.Member) bool {
	if o.Self.MemberID != 0 {
		return m.ID == o.Self.MemberID
	}
	return m.Address == o.Self.Address
}

func (o Observation) decisionListingSelf() []nodeapi.Founder {
	self := nodeapi.Founder{Peer: o.Self.Peer, Nonce: o.Self.Nonce}
	holder, _ := o.find(func(s nodeapi.EtcdState) bool { return slices.Contains(s.Decision, self) })
	return holder.Decision
}

// inTheWay reports whether a blank node must see a member gone before it can add itself.
func inTheWay(self nodeapi.EtcdState, m nodeapi.Member) bool {
	return m.Address == self.Address || m.Name == self.Name || m.Learner
}

// join takes a blank node one step into a cluster that has quorum.
func join(o Observation, live nodeapi.EtcdState) Action {
	if rival, found := o.rivalOf(live); found {
		return Action{Verb: Wait, Why: twoClusters(live, rival)}
	}
	var blocked *nodeapi.Wait
	for _, m := range live.Members {
		silentFor, silent := o.Silent[m.ID]
		switch {
		case m.Address == o.Self.Address, m.Name == o.Self.Name && silent, m.Learner && silentFor >= LearnerPatience:
			return Action{Verb: RemoveMember, Via: live, Member: m}
		case m.Name == o.Self.Name:
			blocked = new(nameInUse(m))
		case m.Learner && blocked == nil:
			blocked = new(otherLearner(m, silent))
		}
	}
	if blocked != nil {
		return Action{Verb: Wait, Why: *blocked}
	}
	return Action{Verb: AddLearner, Via: live}
}

// rivalOf finds a second cluster with quorum at the same epoch.
func (o Observation) rivalOf(live nodeapi.EtcdState) (nodeapi.EtcdState, bool) {
	return o.find(func(s nodeapi.EtcdState) bool { return s.Quorum && s.Epoch == live.Epoch && s.Cluster != live.Cluster })
}

// startLearner holds a new learner back while any running member has an outdated list. etcd takes
// its ID from the first member that answers, and an outdated one would hand it the ID of the voter
// that this machine used to be.
func startLearner(o Observation) Action {
	own, lives := o.ownQuorum()
	if !lives {
		return Action{Verb: Wait, Why: explainNoQuorum(o)}
	}
	behind, found := o.find(func(s nodeapi.EtcdState) bool {
		return s.Running && !s.Quorum && slices.ContainsFunc(own.Members, func(m nodeapi.Member) bool { return m.Address == s.Address })
	})
	if found {
		return Action{Verb: Wait, Why: memberBehind(behind)}
	}
	return Action{Verb: StartLearner, Via: own}
}
