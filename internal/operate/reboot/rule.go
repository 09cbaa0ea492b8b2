package reboot

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

func isCore(n fleet.Node) bool { return n.Has(pki.Etcd) || n.Has(pki.ControlPlane) }

func holdsData(a fleet.Answer) bool { return a.Etcd().Holds == nodeapi.HoldsData }

// inOrder puts the nodes that the cluster rests on first: those that are ailing, since the others
// may not be spared without them, and the leader last, so that there is one election.
func inOrder(answers fleet.Answers) fleet.Answers {
	rank := func(a fleet.Answer) int {
		switch {
		case !isCore(a.Node):
			return 3
		case !a.Status.Joined:
			return 0
		case a.Etcd().Leader:
			return 2
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(answers), func(a, b fleet.Answer) int { return rank(a) - rank(b) })
}

// back reports whether a node is as well as it was before it went down. One that had not joined,
// such as for want of a pod network, need not join now.
func back(before, now fleet.Answer) bool {
	if !now.Answered() || now.Status.BootID == before.Status.BootID {
		return false
	}
	lost := func(s nodeapi.Step) bool { return !s.Done && (before.Status.Joined || before.Done(s.Name)) }
	return len(now.Status.Steps) > 0 && !slices.ContainsFunc(now.Status.Steps, lost) && (now.Votes() || !before.Votes())
}
