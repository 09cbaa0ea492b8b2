package apply

import (
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// notes returns what the diff does not show: what the change costs, and where there is no way back.
func notes(c *cluster, read, next generator.Lock, nodes []NodeChange) []string {
	var notes []string
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	taking := where(nodes, NodeChange.takesPart)

	if r := c.rollout; r.State == nodeapi.RolloutStopped || r.State == nodeapi.RolloutStalled {
		note("this replaces rollout %d, which has %s", r.ID, r.State)
	}
	failures := c.failures()
	for _, n := range taking {
		if failure := failures[n.Name]; failure.Plan.Hash == n.To.Hash {
			note("%s will try the very plan that has failed there before: %s", n, nodeapi.OneLine(failure.Error))
		}
	}
	if slices.ContainsFunc(taking, func(n NodeChange) bool { return n.newFirstboot }) {
		if read.Rekindle != "" && read.Rekindle != next.Rekindle {
			note("the nodes get the firstboot of this rekindle, %s; the lock file was last written by %s", next.Rekindle, read.Rekindle)
		} else {
			note("the nodes get the firstboot of this rekindle, %s", next.Rekindle)
		}
	}
	if slices.ContainsFunc(taking, func(n NodeChange) bool { return n.Snapshot }) {
		note("an etcd snapshot is taken before the first turn")
	}
	if was, will, ok := minorUpgrade(taking, func(v plan.Versions) plan.Version { return v.APIServer }); ok {
		note("no way back: once the last API server has left Kubernetes %d.%d for %s, only reimaging every machine and restoring a snapshot undoes the upgrade; one is saved on this computer first", was.Major, was.Minor, will)
	}
	if was, will, ok := minorUpgrade(taking, func(v plan.Versions) plan.Version { return v.Etcd }); ok {
		note("no way back: once the last etcd member starts on %s, the data is converted and etcd %d.%d cannot open it, so that node keeps its new plan even if it fails", will, was.Major, was.Minor)
	}
	for _, n := range where(nodes, func(n NodeChange) bool { return !n.Was.Etcd.IsZero() && n.Will.Etcd.IsZero() }) {
		note("%s gives up the etcd role; its vote counts as a member that is down from its reimage until it has enrolled again, so keep the other etcd nodes up", n)
	}
	if moved := where(nodes, func(n NodeChange) bool { return slices.Contains(n.Reimage, "address") }); len(moved) > 0 {
		note("to keep the disks of %s, give each machine its new address and run `rekindle renumber`", fleet.Names(moved))
	}
	if migrates(taking) {
		note("%s", migrationNote)
	}
	if slices.ContainsFunc(taking, newIssuer) {
		note("an API server accepts tokens of the new issuer only from its own turn on; to spare pods that, apply the issuer in second place first")
	}
	if level, raised := raisedPodSecurity(nodes); raised {
		note("from now on a pod must meet Pod Security level %s, unless it is in kube-system or its namespace has a level of its own", level)
	}
	for _, unit := range []string{plan.EtcdUnit, plan.APIServerUnit} {
		if sole := soleRunner(taking, nodes, unit); sole != "" {
			note("the API is down while %s restarts on %s, since the cluster has no other", unit, sole)
		}
	}
	for _, a := range c.answers.Where(func(a fleet.Answer) bool { return a.Node.Undeclared }) {
		note("%s has left the cluster file, and keeps the plan that it has; run `rekindle remove %[1]s`", a)
	}
	if c.uncounted != nil {
		note("the clones' releases were not checked: %v", c.uncounted)
	}
	return notes
}

func newIssuer(n NodeChange) bool {
	return n.present != nil && n.next != nil && !slices.Contains(n.present.APIServer.Issuers, n.next.APIServer.Issuers[0])
}

func minorUpgrade(nodes []NodeChange, pick func(plan.Versions) plan.Version) (was, will plan.Version, found bool) {
	for _, n := range nodes {
		if was, will = pick(n.Was), pick(n.Will); !was.IsZero() && will.CompareMinor(was) > 0 {
			return was, will, true
		}
	}
	return plan.Version{}, plan.Version{}, false
}

// soleRunner returns the node on which etcd or the API server restarts, if no other node has one.
func soleRunner(taking, all []NodeChange, unit string) string {
	runners := where(all, func(n NodeChange) bool {
		return n.Standing != New && (unit == plan.EtcdUnit && !n.Will.Etcd.IsZero() || unit == plan.APIServerUnit && !n.Will.APIServer.IsZero())
	})
	if len(runners) == 1 && slices.ContainsFunc(taking, func(n NodeChange) bool { return n.Restarts(unit) }) {
		return runners[0].Name
	}
	return ""
}
