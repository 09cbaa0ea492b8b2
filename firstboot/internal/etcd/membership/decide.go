package membership

import (
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

// LearnerPatience is how long another node's learner may be silent before it is removed. etcd
// allows one learner at a time, so a dead one would keep everybody out.
const LearnerPatience = time.Minute

const earlierID = "etcd started under the ID of an earlier member"

// Verb is a kind of step.
type Verb string

// The verbs.
const (
	Wait          Verb = "wait"
	Stop          Verb = "stop etcd"
	HoldBack      Verb = "keep its learner from starting"
	Adopt         Verb = "restore its state file"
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
	// Why is what the node waits for. For SetAside, Error is the reason; for AddLearner, Remedy
	// applies if etcd refuses.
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
	case o.Tombstoned:
		return leave(o, obsolete)
	case holds == nodeapi.HoldsForeignData:
		return Action{Verb: Wait, Why: foreignData(o.Self.Name)}
	case !blank && obsolete != "":
		return Action{Verb: SetAside, Why: nodeapi.Wait{Error: obsolete}}
	case holds == nodeapi.HoldsData && o.Unusable != "" && anyLives && live.Epoch >= o.Self.Epoch:
		return Action{Verb: SetAside, Why: nodeapi.Wait{Error: o.Unusable}}
	case holds == nodeapi.HoldsData && o.Self.Cluster == "":
		return identify(o)
	case holds == nodeapi.HoldsData && o.Self.Learner && ownLives:
		return Action{Verb: Promote, Via: own}
	case holds == nodeapi.HoldsData && o.Self.Quorum:
		return Action{Verb: Run}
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

// leave keeps a voter running until its entry is gone, since stopping it earlier could take the
// quorum that removing the entry needs.
func leave(o Observation, obsolete string) Action {
	self := o.Self
	learner := self.Learner || !self.Running && o.learnerIn(self.Members)
	switch {
	case self.Holds != nodeapi.HoldsData || self.Cluster == "" || learner:
		return Action{Verb: Stop, Why: Removed(self.Name)}
	case o.Expelled || obsolete != "" || o.Unusable != "":
		return Action{Verb: SetAside, Why: nodeapi.Wait{Error: "the node was removed from the cluster"}}
	case self.Quorum:
		return Action{Verb: Run, Why: removalUnfinished(self.Name)}
	default:
		return Action{Verb: Run, Why: Removed(self.Name)}
	}
}

// identify finds the cluster of a member that runs without a state file. The others' quorum may
// rest on it, so it is not stopped while they list it.
func identify(o Observation) Action {
	live, lives := Newest(o.answered())
	switch {
	case !lives || o.RunsAs == 0:
		return Action{Verb: Wait, Why: stateLost(o.Self.Name)}
	case slices.ContainsFunc(live.Members, func(m nodeapi.Member) bool { return m.ID == o.RunsAs }):
		return Action{Verb: Adopt, Via: live, Member: nodeapi.Member{Peer: o.Self.Peer, ID: o.RunsAs}}
	default:
		return Action{Verb: SetAside, Why: nodeapi.Wait{Error: "its state file is missing or damaged, and the cluster does not list its member"}}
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
		case s.Cluster == self.Cluster && o.Expelled && o.learnerIn(s.Members):
			return earlierID
		case s.Cluster == self.Cluster || s.Epoch < self.Epoch:
		case !self.HadQuorum && !othersSawQuorum:
			return fmt.Sprintf("its own founding never reached quorum, and that of %s did", s.Name)
		case self.Holds == nodeapi.HoldsDecision && self.Decision == nil:
			return fmt.Sprintf("it had not started in the cluster that it was joining, and %s has quorum in another", s.Name)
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

func (o Observation) learnerIn(members []nodeapi.Member) bool {
	return slices.ContainsFunc(members, func(m nodeapi.Member) bool { return m.Learner && o.isSelf(m) })
}

// decisionListingSelf ignores a founding that a recovery has replaced.
func (o Observation) decisionListingSelf() []nodeapi.Founder {
	if _, recovered := o.find(func(s nodeapi.EtcdState) bool { return s.Epoch > 0 }); recovered {
		return nil
	}
	self := nodeapi.Founder{Peer: o.Self.Peer, Nonce: o.Self.Nonce}
	holder, _ := o.find(func(s nodeapi.EtcdState) bool { return slices.Contains(s.Decision, self) })
	return holder.Decision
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
	return Action{Verb: AddLearner, Via: live, Why: addRefused(o, live)}
}

// rivalOf finds a second cluster with quorum at the same epoch.
func (o Observation) rivalOf(live nodeapi.EtcdState) (nodeapi.EtcdState, bool) {
	return o.find(func(s nodeapi.EtcdState) bool { return s.Quorum && s.Epoch == live.Epoch && s.Cluster != live.Cluster })
}

// startLearner holds a new learner back while any running member may have an outdated list. etcd
// takes its ID from the first member that answers, and an outdated one would hand it the ID of the
// voter that this machine used to be.
func startLearner(o Observation) Action {
	own, lives := o.ownQuorum()
	if !lives {
		return Action{Verb: HoldBack, Why: explainNoQuorum(o)}
	}
	for _, m := range own.Members {
		answer := o.answerOf(m.Peer)
		s := answer.State
		_, silent := o.Silent[m.ID]
		switch {
		case o.isSelf(m):
		case o.unaccounted(own, m) && !silent:
			return Action{Verb: HoldBack, Why: memberUnaccounted(m, answer.Err)}
		case answer.Err == nil && s.Running && (!s.Quorum || s.Cluster != own.Cluster):
			return Action{Verb: HoldBack, Why: memberBehind(s)}
		}
	}
	return Action{Verb: StartLearner, Via: own}
}

// unaccounted reports whether a member may have missed a change of the list, and did not say how
// it is. With two voters, no change passes without both.
func (o Observation) unaccounted(own nodeapi.EtcdState, m nodeapi.Member) bool {
	return o.answerOf(m.Peer).Err != nil && len(quorum.Voters(own)) > 2
}
