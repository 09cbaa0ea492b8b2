package trial

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Choose returns the plan that a blank node runs, and why. committed is nil if the cluster has none.
// The reason is empty if only the firstboot that the committed plan names can decide.
func Choose(embedded, committed *plan.Opened, cluster nodeapi.Committed) (*plan.Opened, string) {
	switch {
	case committed == nil:
		return embedded, "the cluster had no plan for it"
	case committed.Ref == embedded.Ref:
		return embedded, "its config holds the plan that the cluster has committed"
	case committed.Node.User() != embedded.Node.User():
		return embedded, "the cluster's plan is for another identity of its name"
	case committed.Plan == nil:
		return committed, ""
	}
	change := plan.Compare(committed.Plan, embedded.Plan, false)
	instead := fmt.Sprintf("the cluster has committed it, and plan %d in its config ", embedded.Ref.Serial)
	skew := checkSkew(cluster.Core, embedded.Plan.Versions())
	switch {
	case change.Reimage != nil:
		why := "its config differs from the cluster's plan in what only a reimage can change: " + strings.Join(change.Reimage, ", ")
		if skew != nil || change.Impossible != nil {
			why += "; but its releases or ranges do not fit the cluster, so reimage it from a config that was generated with the cluster's"
		}
		return embedded, why
	case embedded.Ref.Serial < committed.Ref.Serial:
		return committed, instead + "is older"
	case embedded.Ref.Serial == committed.Ref.Serial:
		return committed, instead + "is from a lock file that has diverged"
	case embedded.Ref.Serial <= cluster.Seen:
		return committed, instead + "has not passed a rollout"
	case change.Impossible != nil:
		return committed, instead + "differs in what nothing can change: " + strings.Join(change.Impossible, ", ")
	case skew != nil:
		return committed, instead + "is outside the version skew: " + skew.Error()
	}
	return embedded, "its config is newer than any plan that the cluster has seen"
}

// kubeletLag is how many minor releases a kubelet may be behind an API server.
const kubeletLag = 3

// checkSkew returns an error unless a node can join the control-plane and etcd nodes as they are.
func checkSkew(core map[string]plan.Versions, node plan.Versions) error {
	if !node.APIServer.IsZero() {
		return plan.CheckSkew(core, node)
	}
	var newest plan.Version
	etcd := map[string]plan.Versions{}
	for name, v := range core {
		etcd[name] = plan.Versions{Etcd: v.Etcd}
		if v.APIServer.CompareMinor(newest) > 0 {
			newest = v.APIServer
		}
	}
	if lag := newest.Minor - node.Kubelet.Minor; !newest.IsZero() && (lag < 0 || lag > kubeletLag) {
		return fmt.Errorf("a kubelet of %s does not fit API servers of %s", node.Kubelet, newest)
	}
	return plan.CheckSkew(etcd, node)
}

// Reply is what one control-plane or etcd node said when it was asked for the committed plan.
type Reply struct {
	Peer      plan.Peer
	Committed nodeapi.Committed
	Err       error
}

// best picks the answer that counts, if there is one.
func best(replies []Reply) (answer nodeapi.Committed, found bool) {
	rank := func(c nodeapi.Committed) int {
		switch {
		case c.Current:
			return 2
		case c.Sealed != nil:
			return 1
		}
		return 0
	}
	for _, r := range replies {
		c := r.Committed
		if r.Err == nil && (!found || cmp.Or(cmp.Compare(rank(c), rank(answer)), cmp.Compare(c.Epoch, answer.Epoch), cmp.Compare(c.Revision, answer.Revision)) > 0) {
			answer, found = c, true
		}
	}
	return answer, found
}
