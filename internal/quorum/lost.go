package quorum

import (
	"cmp"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Voters returns the voting members that a node last knew of, or else those that it decided to found
// a cluster with.
func Voters(s nodeapi.EtcdState) []plan.Peer {
	var voters []plan.Peer
	for _, m := range s.Members {
		if !m.Learner {
			voters = append(voters, m.Peer)
		}
	}
	if voters == nil {
		for _, founder := range s.Decision {
			voters = append(voters, founder.Peer)
		}
	}
	return voters
}

// Recoverable reports whether a cluster can be recovered from a node's data.
func Recoverable(s nodeapi.EtcdState) bool { return s.Holds == nodeapi.HoldsData && !s.Learner }

// Survivor returns the best node to recover from, among those that hold anything.
func Survivor(states []nodeapi.EtcdState) (nodeapi.EtcdState, bool) {
	states = slices.DeleteFunc(slices.Clone(states), func(s nodeapi.EtcdState) bool { return s.Holds == nodeapi.HoldsNothing })
	if len(states) == 0 {
		return nodeapi.EtcdState{}, false
	}
	worth := func(s nodeapi.EtcdState) int {
		if Recoverable(s) {
			return 1
		}
		return 0
	}
	return slices.MaxFunc(states, func(a, b nodeapi.EtcdState) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(worth(a), worth(b)), cmp.Compare(a.Revision, b.Revision), cmp.Compare(b.Name, a.Name))
	}), true
}

// Unstarted reports whether a node is a founder of the survivor's cluster that has yet to start etcd.
func Unstarted(s, survivor nodeapi.EtcdState) bool {
	return s.Holds == nodeapi.HoldsNothing && slices.Contains(survivor.Decision, nodeapi.Founder{Peer: s.Peer, Nonce: s.Nonce})
}

// Lost reports whether waiting cannot bring the survivor's cluster back: so many of its voters are
// known to have lost their data that the rest, even if all came back, would be no majority. states are
// those of the nodes that answer. It also returns those voters.
func Lost(survivor nodeapi.EtcdState, states []nodeapi.EtcdState) (wiped []plan.Peer, lost bool) {
	voters := Voters(survivor)
	for _, voter := range voters {
		if slices.ContainsFunc(states, func(s nodeapi.EtcdState) bool {
			return s.Address == voter.Address && s.Cluster != survivor.Cluster && !Unstarted(s, survivor)
		}) {
			wiped = append(wiped, voter)
		}
	}
	return wiped, len(wiped) > 0 && len(voters)-len(wiped) < majority(len(voters))
}
