package status

import (
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// notes finds what no single node can see.
func notes(f *fleet.Fleet, answers fleet.Answers) []string {
	var notes []string
	if note, lost := lostQuorum(answers); lost && len(answers.Renumbered()) == 0 {
		notes = append(notes, note)
	}
	if moved := answers.Renumbered(); len(moved) > 0 && len(answers.Voters()) == 0 {
		notes = append(notes, fmt.Sprintf("etcd has no quorum, and knows %s by other addresses than the cluster file's; run `rekindle renumber`", fleet.Names(moved)))
	}
	if voters := answers.Voters(); len(voters) > 0 {
		live := voters[0].Etcd()
		rivals := answers.Where(func(a fleet.Answer) bool {
			return a.Votes() && a.Etcd().Epoch == live.Epoch && a.Etcd().Cluster != live.Cluster
		})
		if len(rivals) > 0 {
			notes = append(notes, fmt.Sprintf("there are two etcd clusters, one on %s and one on %s; run `rekindle reset` on the nodes of the one to give up", fleet.Names(voters), fleet.Names(rivals)))
		}
		for _, member := range live.Members {
			// A member has no name until it has started.
			switch node, err := f.Node(member.Name); {
			case member.Name == "":
			case err != nil:
				notes = append(notes, fmt.Sprintf("etcd has a member %s that neither the cluster file nor the lock file knows; run `rekindle lock --from-cluster`", member.Peer))
			case node.Undeclared:
				notes = append(notes, fmt.Sprintf("%s has left the cluster file, and still counts towards etcd's quorum; run `rekindle remove %[1]s`", node))
			case !node.Has(pki.Etcd):
				notes = append(notes, fmt.Sprintf("%s no longer has the etcd role, and still counts towards etcd's quorum; %s", node, demotionRemedy(answers.Of(node))))
			}
		}
	}
	return append(notes, poolNotes(f)...)
}

func demotionRemedy(a fleet.Answer) string {
	if !a.Status.Has(pki.Etcd) {
		return "the cluster takes its vote away once the node has enrolled, and no machine runs the old member"
	}
	return "run `rekindle generate` and reimage " + a.Node.Name + ", after which the cluster takes its vote away"
}

// lostQuorum advises a recovery only when waiting cannot help.
func lostQuorum(answers fleet.Answers) (string, bool) {
	survivor, _ := answers.Survivor()
	states := answers.EtcdStates()
	for _, a := range answers.Where(func(a fleet.Answer) bool { return a.Answered() && !a.Status.Has(pki.Etcd) }) {
		states = append(states, nodeapi.EtcdState{Peer: a.Node.Peer()}) // it may once have voted
	}
	wiped, lost := quorum.Lost(survivor, states)
	if !lost || !quorum.Recoverable(survivor) || len(answers.Voters()) > 0 {
		return "", false
	}
	gone := answers.Where(func(a fleet.Answer) bool {
		return slices.ContainsFunc(wiped, func(voter plan.Peer) bool { return voter.Address == a.Node.Address })
	})
	return fmt.Sprintf("etcd cannot regain quorum, since the data on %s is gone; %s holds the newest that is left: run `rekindle recover --from %[2]s`", fleet.Names(gone), survivor.Name), true
}
