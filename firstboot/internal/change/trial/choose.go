package trial

import (
	"cmp"
	"fmt"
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
		return fitting(embedded, "the cluster had no plan for it", plan.CheckJoin)
	case committed.Ref == embedded.Ref:
		return fitting(embedded, "its config holds the plan that the cluster has committed", plan.CheckNotBehind)
	case committed.Node.User() != embedded.Node.User():
		return fitting(embedded, "the cluster's plan is for another identity of its name", plan.CheckJoin)
	case committed.Plan == nil:
		return committed, "", nil
	}
	change := plan.Compare(committed.Plan, embedded.Plan, false)
	skew, stored := plan.CheckJoin(cluster.Core, embedded.Plan.Versions()), plan.CheckStored(committed.Plan, embedded.Plan, keys)
	var flaw string
	switch {
	case embedded.Ref.Serial < committed.Ref.Serial:
		flaw = "is older"
	case embedded.Ref.Serial == committed.Ref.Serial:
		flaw = "is from a lock file that has diverged"
	case embedded.Ref.Serial <= cluster.Seen && change.Reimage == nil && embedded.Plan.Keys.Step <= committed.Plan.Keys.Step:
		flaw = "has not passed a rollout"
	case change.Impossible != nil:
		flaw = "differs in what nothing can change: " + strings.Join(change.Impossible, ", ")
	case skew != nil:
		flaw = "is outside the version skew: " + skew.Error()
	case stored != nil:
		flaw = "is unsafe: " + stored.Error()
	case change.Reimage != nil:
		return embedded, "its config differs from the cluster's plan in what only a reimage can change: " + strings.Join(change.Reimage, ", "), nil
	case embedded.Ref.Serial <= cluster.Seen:
		return embedded, "its config has the keys that a rotation is rolling out", nil
	default:
		return embedded, "its config is newer than any plan that the cluster has seen", nil
	}
	flaw = fmt.Sprintf("plan %d in its config %s", embedded.Ref.Serial, flaw)
	if change.Reimage != nil {
		return nil, "", fmt.Errorf("the cluster has committed plan %d, which differs in what only a reimage can change (%s), and %s",
			committed.Ref.Serial, strings.Join(change.Reimage, ", "), flaw)
	}
	return fitting(committed, "the cluster has committed it, and "+flaw, plan.CheckNotBehind)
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
