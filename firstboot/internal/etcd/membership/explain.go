package membership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

const startOver = "`rekindle recover --snapshot FILE` restores a snapshot, and `rekindle recover --empty` starts afresh"

// lastResort is left out while the wait may be that of any boot.
func (o Observation) lastResort(condition, remedy string) string {
	if o.Early {
		return ""
	}
	return "; " + condition + ", " + remedy
}

// Removed is the wait of a node that has a tombstone.
func Removed(name string) nodeapi.Wait {
	return nodeapi.Wait{
		For:    "a new config",
		Error:  name + " was removed from the cluster, and this config's identity is refused",
		Remedy: "to bring it back, declare it, run `rekindle generate` and reimage it from the new config",
	}
}

func removalUnfinished(name string) nodeapi.Wait {
	return nodeapi.Wait{
		For:    "its removal from etcd to finish",
		Remedy: fmt.Sprintf("if this lasts, run `rekindle remove %s` again", name),
	}
}

func foreignData(name string) nodeapi.Wait {
	return nodeapi.Wait{
		For:    "the operator",
		Error:  "the etcd data on " + name + " was made under another CA",
		Remedy: fmt.Sprintf("`rekindle reset %s` moves it aside", name),
	}
}

func stateLost(name string) nodeapi.Wait {
	return nodeapi.Wait{
		For:    "the other etcd nodes to have quorum",
		Error:  "the state file beside the etcd data on " + name + " is missing or damaged, so the data's cluster is unknown",
		Remedy: fmt.Sprintf("if they cannot, run `rekindle recover --from %s`; if the data is damaged too, %s", name, startOver),
	}
}

func twoClusters(a, b nodeapi.EtcdState) nodeapi.Wait {
	return nodeapi.Wait{
		For:    "the operator",
		Error:  fmt.Sprintf("%s and %s have quorum in two different clusters", a.Name, b.Name),
		Remedy: "reimage the machines of the wrong one from the current configs",
	}
}

func nameInUse(m nodeapi.Member) nodeapi.Wait {
	return nodeapi.Wait{
		For:    fmt.Sprintf("the etcd member %s to stop", m.Peer),
		Error:  "another machine runs under this node's name",
		Remedy: "power that machine off",
	}
}

func otherLearner(m nodeapi.Member, silent bool) nodeapi.Wait {
	wait := nodeapi.Wait{For: fmt.Sprintf("%s to finish joining etcd, which takes one learner at a time", m.Peer)}
	if silent {
		wait.Error = "it does not answer"
		wait.Remedy = "it is removed after a minute of silence"
	}
	return wait
}

func memberBehind(s nodeapi.EtcdState) nodeapi.Wait {
	return nodeapi.Wait{For: fmt.Sprintf("the etcd member %s to catch up with the others", s.Peer), Error: s.Error}
}

func memberUnaccounted(m nodeapi.Member, err error) nodeapi.Wait {
	return nodeapi.Wait{
		For:    fmt.Sprintf("%s to say whether its etcd member has caught up", m.Peer),
		Error:  err.Error(),
		Remedy: fmt.Sprintf("check that firstboot runs on %s, and that its TCP port %d is open", m.Name, plan.NodeAPIPort),
	}
}

// addRefused names the voters that are down, since etcd adds no member while too many are.
func addRefused(o Observation, live nodeapi.EtcdState) nodeapi.Wait {
	var down []string
	for _, voter := range quorum.Voters(live) {
		if answer := o.answerOf(voter); answer.Err != nil || !answer.State.Running {
			down = append(down, voter.Name)
		}
	}
	if down == nil {
		return nodeapi.Wait{}
	}
	return nodeapi.Wait{Remedy: fmt.Sprintf("if this lasts, bring %s back, or run `rekindle remove %s` if it is gone for good", strings.Join(down, " and "), down[0])}
}

func otherCluster(self, live nodeapi.EtcdState) nodeapi.Wait {
	return nodeapi.Wait{
		For:   "the operator",
		Error: fmt.Sprintf("%s belongs to a cluster without quorum, while %s has quorum in another", self.Name, live.Name),
		Remedy: fmt.Sprintf("`rekindle reset %s` moves its data aside, so that it joins the other; "+
			"to keep its data instead, power the other's etcd nodes off and run `rekindle recover --from %[1]s`", self.Name),
	}
}

// explainBlank names who is missing, or who holds data.
func explainBlank(o Observation) nodeapi.Wait {
	if holder, found := quorum.Survivor(o.answered()); found {
		return explainLostQuorum(o, holder)
	}
	for _, answer := range o.Peers {
		if answer.Err == nil && answer.State.Holds == nodeapi.HoldsForeignData {
			return foreignData(answer.State.Name)
		}
	}
	var missing, causes []string
	for _, peer := range o.Self.Declared {
		answer := o.answerOf(peer)
		switch {
		case nodeapi.IsCode(answer.Err, nodeapi.CodeWrongRole):
			return otherSet(peer.Name)
		case answer.Err != nil:
			missing, causes = append(missing, peer.String()), append(causes, fmt.Sprintf("%s: %v", peer.Name, answer.Err))
		case answer.State.Peer != peer:
			return nodeapi.Wait{
				For:    peer.String() + " to answer",
				Error:  "the machine at its address runs the config of " + answer.State.String(),
				Remedy: "reimage that machine from the current config of " + peer.Name,
			}
		case !slices.Equal(answer.State.Declared, o.Self.Declared):
			return otherSet(peer.Name)
		}
	}
	switch {
	case missing != nil:
		return nodeapi.Wait{
			For:   strings.Join(missing, ", ") + " to answer",
			Error: strings.Join(causes, "; "),
			Remedy: "power it on: a machine that does not answer may hold the cluster's data, so none is founded without it" +
				o.lastResort("if it is gone for good", startOver),
		}
	case o.Claim != nil && o.Claim.OtherSet:
		return otherSet(o.Claim.From)
	case o.Claim != nil:
		return nodeapi.Wait{
			For:    "the cluster that " + o.Claim.From + " remembers",
			Error:  "no etcd node that answers holds its data",
			Remedy: "if the data is lost, " + startOver,
		}
	}
	if claimed, found := o.find(func(s nodeapi.EtcdState) bool { return !s.Quiet }); found && o.Self.Quiet {
		return nodeapi.Wait{For: claimed.Name + " to make sure that no node remembers a cluster"}
	}
	return nodeapi.Wait{For: "a moment in which no node remembers a cluster, before founding one"}
}

func otherSet(name string) nodeapi.Wait {
	return nodeapi.Wait{
		For:    "all etcd nodes to declare the same set",
		Error:  "the config of " + name + " lists other etcd nodes than this one's",
		Remedy: "reimage whichever has the older config from the current one",
	}
}

// explainNoQuorum is the wait of a node that belongs to a cluster, for as long as its own member
// has no quorum.
func explainNoQuorum(o Observation) nodeapi.Wait {
	if o.Unusable != "" {
		return nodeapi.Wait{
			For:    "the other etcd nodes to have quorum, so that it can replace its data",
			Error:  o.Unusable,
			Remedy: "if they cannot, `rekindle recover --from NODE` keeps the data of another node, " + startOver,
		}
	}
	if !o.Self.Running && o.Self.Error != "" && o.Self.Holds == nodeapi.HoldsData {
		return nodeapi.Wait{For: "etcd to start", Error: o.Self.Error, Remedy: fmt.Sprintf("see `rekindle logs %s etcd`", o.Self.Name)}
	}
	if own, lives := o.ownQuorum(); lives {
		return nodeapi.Wait{
			For:    "its etcd member to reach the quorum that " + own.Name + " has",
			Error:  o.Self.Error,
			Remedy: fmt.Sprintf("if this lasts, check that TCP port %d is open between the etcd nodes", plan.EtcdPeerPort),
		}
	}
	if other, lives := Newest(o.answered()); lives && other.Epoch == o.Self.Epoch {
		return otherCluster(o.Self, other)
	}
	holder, _ := quorum.Survivor(append(o.answered(), o.Self))
	return explainLostQuorum(o, holder)
}

// explainLostQuorum goes through the voters of a holder's cluster, and says whether waiting can help.
func explainLostQuorum(o Observation, holder nodeapi.EtcdState) nodeapi.Wait {
	if holder.Cluster == "" {
		return stateLost(holder.Name)
	}
	var states []nodeapi.EtcdState
	var causes, missing []string
	for _, voter := range quorum.Voters(holder) {
		answer := o.answerOf(voter)
		s := answer.State
		if answer.Err == nil {
			states = append(states, s)
		}
		switch {
		case nodeapi.IsCode(answer.Err, nodeapi.CodeWrongRole):
			states, causes = append(states, nodeapi.EtcdState{Peer: voter}), append(causes, voter.Name+" is no longer an etcd node")
		case answer.Err != nil:
			missing, causes = append(missing, voter.Name), append(causes, fmt.Sprintf("%s does not answer: %v", voter, answer.Err))
		case quorum.Unstarted(s, holder):
			causes = append(causes, s.Name+" has not started yet")
		case s.Holds == nodeapi.HoldsData && s.Cluster == "":
			causes = append(causes, s.Name+" has lost its state file")
		case s.Cluster != holder.Cluster:
			causes = append(causes, s.Name+" has lost its data")
		case s.Error != "":
			causes = append(causes, s.Name+": "+s.Error)
		}
	}
	remedy := fmt.Sprintf("run `rekindle recover --from %s`", holder.Name)
	verdict := fmt.Sprintf("%s is the survivor", holder.Name)
	if !quorum.Recoverable(holder) {
		remedy, verdict = startOver, "no voter that answers holds the data"
	}
	wait := nodeapi.Wait{For: "etcd quorum", Error: strings.Join(causes, "; ")}
	switch _, lost := quorum.Lost(holder, states); {
	case lost:
		wait.For = "the operator: quorum is lost, and " + verdict
		wait.Remedy = remedy
	case missing != nil:
		wait.Remedy = "power on " + strings.Join(missing, " and ") + o.lastResort("if that cannot be done", remedy)
	default:
		// The list may be a change behind, so quorum may be lost although it does not look so.
		wait.Remedy = fmt.Sprintf("if this lasts, check that TCP port %d is open between the etcd nodes", plan.EtcdPeerPort) + o.lastResort("if it is", remedy)
	}
	return wait
}
