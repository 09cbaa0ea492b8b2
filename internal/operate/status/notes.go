package status

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// notes finds what no single node can see.
func notes(f *fleet.Fleet, answers fleet.Answers) []string {
	var notes []string
	if note, lost := lostQuorum(answers); lost {
		notes = append(notes, note)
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
			if node, err := f.Node(member.Name); err == nil && node.Undeclared {
				notes = append(notes, fmt.Sprintf("%s has left the cluster file, and still counts towards etcd's quorum; run `rekindle remove %[1]s`", node))
			}
		}
	}
	return append(notes, poolNotes(f)...)
}

// lostQuorum advises a recovery only when waiting cannot help: so many voters are known to be
// blank that the rest, even if all came back, would be no majority.
func lostQuorum(answers fleet.Answers) (string, bool) {
	survivors := answers.Where(func(a fleet.Answer) bool {
		return a.Etcd().Holds == nodeapi.HoldsData && a.Etcd().HadQuorum && !a.Etcd().Learner
	})
	if len(survivors) == 0 || len(answers.Voters()) > 0 {
		return "", false
	}
	best := slices.MaxFunc(survivors, func(a, b fleet.Answer) int {
		return cmp.Or(cmp.Compare(a.Etcd().Epoch, b.Etcd().Epoch), cmp.Compare(a.Etcd().Revision, b.Etcd().Revision))
	})
	voters := slices.DeleteFunc(slices.Clone(best.Etcd().Members), func(m nodeapi.Member) bool { return m.Learner })
	wiped := answers.Where(func(a fleet.Answer) bool {
		return a.Etcd().Holds == nodeapi.HoldsNothing &&
			slices.ContainsFunc(voters, func(m nodeapi.Member) bool { return m.Address == a.Node.Address })
	})
	if len(wiped) == 0 || len(voters)-len(wiped) > len(voters)/2 {
		return "", false
	}
	return fmt.Sprintf("etcd cannot regain quorum, since the data on %s is gone; %s holds the newest that is left: run `rekindle recover --from %[2]s`", fleet.Names(wiped), best), true
}
