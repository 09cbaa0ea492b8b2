package trial

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Choose returns the plan that a blank node runs, and why. committed is nil if the cluster has none.
// The reason is empty if only the firstboot that the committed plan names can decide. The error says
// why neither plan will do. keys is the node's own encryption config.
func Choose(embedded, committed *plan.Opened, cluster nodeapi.Committed, keys []byte) (*plan.Opened, string, error) {
	fitting := func(p *plan.Opened, why string, check func(map[string]plan.Versions, plan.Versions) error) (*plan.Opened, string, error) {
		if err := check(cluster.Core, p.Plan.Versions()); err != nil {
			return nil, "", fmt.Errorf("plan %d is outside the version skew: %w", p.Ref.Serial, err)
		}
		return p, why, nil
	}
	unknown, digest := committed == nil || committed.Node.User() != embedded.Node.User(), embedded.Plan.StoredDigest()
	switch {
	case unknown && digest != "" && len(cluster.Stored) > 0 && !slices.Contains(cluster.Stored, digest):
		return nil, "", fmt.Errorf("plan %d in its config has other encryption keys, issuers or audiences than the cluster's API servers", embedded.Ref.Serial)
	case committed == nil:
		return fitting(embedded, "the cluster had no plan for it", checkSkew)
	case committed.Ref == embedded.Ref:
		return fitting(embedded, "its config holds the plan that the cluster has committed", checkNotBehind)
	case committed.Node.User() != embedded.Node.User():
		return fitting(embedded, "the cluster's plan is for another identity of its name", checkSkew)
	case committed.Plan == nil:
		return committed, "", nil
	}
	change := plan.Compare(committed.Plan, embedded.Plan, false)
	skew, stored := checkSkew(cluster.Core, embedded.Plan.Versions()), plan.CheckStored(committed.Plan, embedded.Plan, keys)
	var flaw string
	switch {
	case embedded.Ref.Serial < committed.Ref.Serial:
		flaw = "is older"
	case embedded.Ref.Serial == committed.Ref.Serial:
		flaw = "is from a lock file that has diverged"
	case embedded.Ref.Serial <= cluster.Seen && change.Reimage == nil:
		flaw = "has not passed a rollout"
	case change.Impossible != nil:
		flaw = "differs in what nothing can change: " + strings.Join(change.Impossible, ", ")
	case skew != nil:
		flaw = "is outside the version skew: " + skew.Error()
	case stored != nil:
		flaw = "is unsafe: " + stored.Error()
	case change.Reimage != nil:
		return embedded, "its config differs from the cluster's plan in what only a reimage can change: " + strings.Join(change.Reimage, ", "), nil
	default:
		return embedded, "its config is newer than any plan that the cluster has seen", nil
	}
	flaw = fmt.Sprintf("plan %d in its config %s", embedded.Ref.Serial, flaw)
	if change.Reimage != nil {
		return nil, "", fmt.Errorf("the cluster has committed plan %d, which differs in what only a reimage can change (%s), and %s",
			committed.Ref.Serial, strings.Join(change.Reimage, ", "), flaw)
	}
	return fitting(committed, "the cluster has committed it, and "+flaw, checkNotBehind)
}

// kubeletLag is how many minor releases a kubelet may be behind an API server.
const kubeletLag = 3

// checkNotBehind returns an error if the cluster has been upgraded further than a node can bear. A node
// that is less far behind catches up by a trial.
func checkNotBehind(core map[string]plan.Versions, node plan.Versions) error {
	for _, name := range slices.Sorted(maps.Keys(core)) {
		for _, pair := range []struct {
			program      string
			ours, theirs plan.Version
			lag          int
		}{
			{"an API server", node.APIServer, core[name].APIServer, 1},
			{"a kubelet", node.Kubelet, core[name].APIServer, kubeletLag},
			{"an etcd", node.Etcd, core[name].Etcd, 1},
		} {
			if !pair.ours.IsZero() && pair.theirs.Minor-pair.ours.Minor > pair.lag {
				return fmt.Errorf("%s of %s is too far behind the %s of %s", pair.program, pair.ours, pair.theirs, name)
			}
		}
	}
	return nil
}

// checkSkew returns an error unless a node can join the control-plane and etcd nodes as they are. Those
// that were left too far behind run nothing, and do not count.
func checkSkew(all map[string]plan.Versions, node plan.Versions) error {
	core := maps.Clone(all)
	maps.DeleteFunc(core, func(_ string, v plan.Versions) bool { return checkNotBehind(all, v) != nil })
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
