package reboot

import (
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

func servesAPI(a fleet.Answer) bool { return a.Done(nodeapi.StepAPIServer) && !a.Removed() }
func holdsData(a fleet.Answer) bool { return a.Etcd().Holds == nodeapi.HoldsData }

// spare decides whether the cluster can do without a node for a while, and without its etcd data if
// that is lost. An outage that the cluster's size makes certain is allowed, and described in cost.
// One that comes of another node being down is refused.
func spare(target fleet.Answer, answers fleet.Answers, losesEtcd bool) (cost string, err error) {
	node := target.Node
	others := answers.Where(func(a fleet.Answer) bool { return a.Node.Name != node.Name })
	voters, all := others.Voters(), answers.Voters()
	members, votes := 0, false
	if len(all) > 0 {
		for _, m := range all[0].Etcd().Members {
			if !m.Learner {
				members++
				// A member that is cut off from us, or slow to answer, may still be voting.
				votes = votes || m.Address == node.Address && (target.Etcd().Running || target.Etcd().Holds == "")
			}
		}
	}
	needed := members/2 + 1
	planes := others.Where(func(a fleet.Answer) bool {
		return a.Node.Has(pki.ControlPlane) && !a.Node.Removed && !a.Node.Undeclared
	})
	unknown := losesEtcd && node.Has(pki.Etcd) && target.Etcd().Holds == ""
	losesData := losesEtcd && holdsData(target)

	switch {
	case !target.Answered():
		return "", fleet.Explain(node, target.Err)
	case unknown && len(voters) < needed:
		return "", fmt.Errorf("%s does not know yet what etcd data it holds, and the others have no quorum: it is %s; to reimage it all the same, power it off first", node, target.Wait())
	case losesData && !slices.ContainsFunc(others, holdsData):
		return "", fmt.Errorf("%s is the last node known to hold the cluster's data; take a `rekindle snapshot` and power it off, then reimage it and run `rekindle recover --snapshot`", node)
	case losesData && len(voters) < needed:
		return "", fmt.Errorf("the other etcd nodes would have no quorum that %s could join after a reimage; bring them back or add a node first, or see `rekindle recover`", node)
	case votes && len(voters) < needed && len(voters) < members-1:
		return "", fmt.Errorf("without %s, etcd would lose quorum: it needs %d of its %d voters, and %d would be left; bring the others back first, as `rekindle status` explains", node, needed, members, len(voters))
	case servesAPI(target) && len(planes) > 0 && !slices.ContainsFunc(planes, servesAPI):
		return "", fmt.Errorf("%s has the only API server that is ready; bring back %s first, as `rekindle status` explains", node, fleet.Names(planes))
	case votes && len(voters) < needed:
		return fmt.Sprintf("etcd has no voter to spare, so the API is down while %s is.", node), nil
	case servesAPI(target) && len(planes) == 0:
		return fmt.Sprintf("There is no other control plane, so the API is down while %s is.", node), nil
	}
	return "", nil
}

// inOrder puts the nodes that the cluster rests on first: those that are ailing, since the others
// may not be spared without them, and the leader last, so that there is one election.
func inOrder(answers fleet.Answers) fleet.Answers {
	rank := func(a fleet.Answer) int {
		switch {
		case !a.Node.Has(pki.Etcd) && !a.Node.Has(pki.ControlPlane):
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
