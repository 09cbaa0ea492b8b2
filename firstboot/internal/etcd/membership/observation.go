// Package membership is the rule by which an etcd node founds, joins or leaves a cluster: observe,
// decide, take one step. It touches the machine only through World, so that a simulation can drive it.
package membership

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Stored is what a node keeps beside etcd's data, so that both are lost together.
type Stored struct {
	CA    string `json:"ca"`
	Nonce string `json:"nonce"`
	// Lineage is set by a decision: to found, or to join as the learner MemberID.
	Lineage  nodeapi.Lineage   `json:"lineage"`
	Decision []nodeapi.Founder `json:"decision,omitempty"`
	MemberID uint64            `json:"memberID,string,omitempty"`
	Members  []nodeapi.Member  `json:"members,omitempty"`
	// Ran is set once a WAL was seen. From then on, a missing WAL is a lost one.
	Ran       bool `json:"ran,omitempty"`
	HadQuorum bool `json:"hadQuorum,omitempty"`
}

// Disk is what a node finds in its etcd folder.
type Disk struct {
	// Stored is zero if there is no readable state.
	Stored
	HasWAL bool
}

// needsNonce is true on a new disk, and on one that lost its WAL.
func (d Disk) needsNonce() bool { return !d.HasWAL && (d.Nonce == "" || d.Ran) }

// Local is what a node sees of its own etcd process.
type Local struct {
	Running, Quorum, Learner, Leader bool
	// CannotOpen is true if etcd keeps failing on its data, rather than on a flag or a full disk.
	CannotOpen bool
	// Removed is true if etcd's last run on this data ended because its cluster had removed it.
	Removed  bool
	MemberID uint64
	// Members is set with Quorum.
	Members  []nodeapi.Member
	Revision int64
	Error    string
}

// Answer is what came of asking a peer.
type Answer struct {
	Peer  plan.Peer
	State nodeapi.EtcdState
	Err   error
}

func (a *Answer) usable() bool { return a.Err == nil && a.State.Holds != nodeapi.HoldsForeignData }

// Heard is a claim that the node received.
type Heard struct {
	From string
	// OtherSet is true if the caller declares other etcd nodes, rather than remembering a cluster.
	OtherSet bool
}

// Observation is all that Decide knows.
type Observation struct {
	Self nodeapi.EtcdState
	// Peers has every other node that is declared or was heard of.
	Peers      []Answer
	Tombstoned bool
	// Unusable says why the node's data cannot be run, if it cannot.
	Unusable string
	// Expelled is true if etcd stopped because its cluster had removed it.
	Expelled bool
	// RunsAs is the ID of the running member, which Self lacks when the state file is lost.
	RunsAs uint64
	// Claim is the latest one, if it is still fresh.
	Claim *Heard
	// Early is true while the node has not waited for long, so that its peers may merely be starting.
	Early bool
	// Previous is what Founders returned in the round before this one.
	Previous []nodeapi.Founder
	// Silent is how long the peer port of a member has not answered. It is measured for those that
	// a blank node might remove or a learner might wait for; one that is missing here answers.
	Silent map[uint64]time.Duration
}

// answered returns the states of the peers that answered and whose data, if any, is this CA's.
func (o Observation) answered() []nodeapi.EtcdState {
	states := make([]nodeapi.EtcdState, 0, len(o.Peers))
	for _, answer := range o.Peers {
		if answer.usable() {
			states = append(states, answer.State)
		}
	}
	return states
}

func (o Observation) find(match func(nodeapi.EtcdState) bool) (nodeapi.EtcdState, bool) {
	for i := range o.Peers {
		if answer := &o.Peers[i]; answer.usable() && match(answer.State) {
			return answer.State, true
		}
	}
	return nodeapi.EtcdState{}, false
}

// answerOf returns what the machine at a peer's address said; the node answers for itself.
func (o Observation) answerOf(peer plan.Peer) Answer {
	if peer.Address == o.Self.Address {
		return Answer{Peer: peer, State: o.Self}
	}
	for _, answer := range o.Peers {
		if answer.Peer.Address == peer.Address {
			return answer
		}
	}
	return Answer{Peer: peer, Err: fmt.Errorf("%s has not been asked yet", peer)}
}

// ownQuorum returns a peer that has quorum in the node's own cluster.
func (o Observation) ownQuorum() (nodeapi.EtcdState, bool) {
	return o.find(func(s nodeapi.EtcdState) bool { return s.Quorum && s.Cluster == o.Self.Cluster })
}

// Newest returns one of the states that have quorum at the highest epoch among all of them.
func Newest(states []nodeapi.EtcdState) (nodeapi.EtcdState, bool) {
	epoch := 0
	for _, s := range states {
		epoch = max(epoch, s.Epoch)
	}
	for _, s := range states {
		if s.Quorum && s.Epoch == epoch {
			return s, true
		}
	}
	return nodeapi.EtcdState{}, false
}

// Founders returns every declared node with its nonce, if all are blank, quiet and declare the
// same set, and no other node holds anything. Otherwise it returns nil.
func (o Observation) Founders() []nodeapi.Founder {
	for _, answer := range o.Peers {
		if answer.Err == nil && answer.State.Holds != nodeapi.HoldsNothing {
			return nil
		}
	}
	var founders []nodeapi.Founder
	for _, peer := range o.Self.Declared {
		answer := o.answerOf(peer)
		s := answer.State
		if answer.Err != nil || s.Peer != peer || s.Holds != nodeapi.HoldsNothing || s.Nonce == "" ||
			!s.Quiet || !slices.Equal(s.Declared, o.Self.Declared) {
			return nil
		}
		founders = append(founders, nodeapi.Founder{Peer: peer, Nonce: s.Nonce})
	}
	return founders
}

// Token returns a decision's hash. It is etcd's cluster token, so two foundings never share an ID.
func Token(decision []nodeapi.Founder) string {
	sum := sha256.New()
	for _, founder := range decision {
		fmt.Fprintf(sum, "%s %s %s\n", founder.Name, founder.Address, founder.Nonce)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Recovered is the state of the one member of a cluster that the operator starts at a new epoch.
// Without restored data, it founds that cluster alone.
func Recovered(ca, nonce string, self plan.Peer, lineage nodeapi.Lineage, restored bool) Stored {
	stored := Stored{CA: ca, Nonce: nonce, Lineage: lineage, Ran: restored, HadQuorum: true}
	if !restored {
		stored.Decision = []nodeapi.Founder{{Peer: self, Nonce: nonce}}
	}
	return stored
}
