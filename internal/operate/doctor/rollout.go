package doctor

import (
	"cmp"
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// rollouts are warnings: a node that has gone back is healthy, and one that is not has a finding of
// its own.
func rollouts(e Evidence) []finding {
	r := e.Status.Rollout
	if r == nil {
		return nil
	}
	var found []finding
	warn := func(node, text, remedy string) {
		f := finding{Cause: Cause{Kind: KindRollout, Warning: true, Text: text, Remedy: remedy}, level: levelAside}
		if node != "" {
			f.Nodes = []string{node}
		}
		found = append(found, f)
	}
	switch r.State {
	case nodeapi.RolloutMoving:
		warn("", fmt.Sprintf("rollout %d is moving, so the plans were not compared with the cluster file", r.ID), "`rekindle wait --for rollout` follows it")
	case nodeapi.RolloutStopped:
		warn(r.Failure.Node, r.Summary(), "correct the cluster file, or put it back, and run `rekindle apply`")
	case nodeapi.RolloutStalled:
		stalled := *r
		stalled.Wait.Remedy = ""
		warn("", stalled.Summary(), cmp.Or(r.Wait.Remedy, "it goes on by itself once it can, and `rekindle apply` replaces it"))
	}
	named := byName(e.Nodes)
	for _, p := range r.Nodes {
		// The rollout learns of a reimage only once the node has enrolled.
		if n := named[p.Name]; p.Phase == nodeapi.PhaseReimage && (n == nil || n.Status.Plan.Why != "" && n.Status.Plan.Good.Serial == p.Serial) {
			warn(p.Name, fmt.Sprintf("only a reimage can bring the plan of rollout %d", r.ID), "run `rekindle generate`, and reimage the machine with its new config")
		}
	}
	return found
}
