package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// refusals returns every reason not to publish.
func refusals(c *cluster, read, next generator.Lock, nodes []NodeChange, more ...error) []string {
	var reasons []string
	for _, err := range append([]error{checkIdle(c.rollout), c.checkLock(read, next), checkPossible(nodes), checkSkew(c, nodes)}, more...) {
		if err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	return reasons
}

func checkIdle(r nodeapi.Rollout) error {
	if r.State != nodeapi.RolloutMoving {
		return nil
	}
	return fmt.Errorf("rollout %d, %s, is still moving; `rekindle wait --for rollout` follows it, and it can be replaced once it is done, has stopped or has stalled", r.ID, r.Origin())
}

func checkPossible(nodes []NodeChange) error {
	var keys []string
	for _, n := range nodes {
		keys = append(keys, n.Impossible...)
	}
	if slices.Sort(keys); len(keys) == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot change in a running cluster, not even by reimaging; put it back, or make a new cluster", strings.Join(slices.Compact(keys), " and "))
}

// checkStored holds each new API server against every present one, since they run side by side.
func (o *Operator) checkStored(nodes []NodeChange) error {
	own, err := generator.EncryptionConfig(o.Workspace.Secrets)
	if err != nil {
		return err
	}
	for _, to := range where(nodes, func(n NodeChange) bool { return n.next != nil && n.From.Hash != n.To.Hash }) {
		for _, from := range where(nodes, func(n NodeChange) bool { return n.present != nil }) {
			if err := plan.CheckStored(from.present, to.next, own); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSkew goes by the nodes that answer. One that is off blocks nothing, and catches up.
func checkSkew(c *cluster, nodes []NodeChange) error {
	running := map[string]plan.Versions{}
	for _, a := range c.answers.Where(runs) {
		running[a.Node.Name] = a.Status.Plan.Versions
	}
	checked := map[plan.Versions]bool{}
	for _, n := range nodes {
		if checked[n.Will] {
			continue
		}
		checked[n.Will] = true
		if err := cmp.Or(plan.CheckKeys(running, n.Will.Keys), plan.CheckSkew(running, n.Will)); err != nil {
			return err
		}
	}
	return checkLeftBehind(c, nodes)
}

// checkLeftBehind refuses to take any kubelet past an API server that the rollout will not upgrade.
func checkLeftBehind(c *cluster, nodes []NodeChange) error {
	upgraded := where(nodes, func(n NodeChange) bool { return n.takesPart() && n.Will.Kubelet.CompareMinor(n.Was.Kubelet) > 0 })
	if len(upgraded) == 0 {
		return nil
	}
	target := upgraded[0].Will.Kubelet
	for _, a := range c.answers.Where(runs) {
		stays := a.Status.Plan.Versions.APIServer
		if stays.IsZero() || stays.CompareMinor(target) >= 0 {
			continue
		}
		why, remedy := "has left the cluster file", "run `rekindle remove "+a.Node.Name+"` first"
		if i := slices.IndexFunc(nodes, func(n NodeChange) bool { return n.Name == a.Node.Name }); i >= 0 && nodes[i].takesPart() {
			continue
		} else if i >= 0 {
			why, remedy = "needs a reimage for "+strings.Join(nodes[i].Reimage, ", "), "make that change and the upgrade one after the other"
		}
		return fmt.Errorf("%s %s, so its API server would stay on %s under kubelets of %s; %s", a, why, stays, target, remedy)
	}
	return nil
}

func where(nodes []NodeChange, keep func(NodeChange) bool) []NodeChange {
	return slices.DeleteFunc(slices.Clone(nodes), func(n NodeChange) bool { return !keep(n) })
}
