package repair

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestRemoveDrainsFirstAndCanBeRepeated(t *testing.T) {
	b := newBench(t, "cp-1", "cp-2", "cp-3")
	k := b.Kubernetes
	k.AddNode("cp-1", corev1.ConditionTrue)
	k.AddPod("web", "ReplicaSet")
	k.AddPod("debug", "")
	k.AddPod("agent", "DaemonSet")
	k.AddPod("static", "Node").Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "1"}
	k.AddPod("done", "Job").Status.Phase = corev1.PodSucceeded

	b.expect(b.remove(b.ctx, b.node("cp-1")), "pass --delete-local-data")
	b.expectCalls()
	b.DeleteLocalData = true
	b.expect(b.remove(b.ctx, b.node("cp-1")), "")
	b.expectSaid("its pods (2)", "No controller will bring back shop/debug", "0 of them can then fail", "Remove cp-1?")
	b.expectCalls("cordon cp-1", "evict web", "evict debug", "cp-2 remove", "cp-2 tombstone", "cp-3 tombstone", "cp-1 tombstone", "delete cp-1")
	if want := []plan.Tombstone{{Name: "cp-1", Generation: 1}}; !slices.Equal(b.tombstones, want) {
		t.Errorf("the lock has %v", b.tombstones)
	}

	b.Change(b.Machine("cp-1").PowerOff)
	b.expect(b.remove(b.ctx, b.node("cp-1")), "")
	b.expectCalls("cp-2 remove", "cp-2 tombstone", "cp-3 tombstone")
}

func TestRemoveRefusesAndChangesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		nodes        []string
		arrange      func(*bench)
		remove, want string
	}{
		"the last control plane": {[]string{"cp-1", "etcd-1", "etcd-2"}, func(*bench) {}, "cp-1", "last control-plane node"},
		"no quorum":              {[]string{"cp-1", "w-1"}, func(b *bench) { b.Machine("cp-1").LoseQuorum() }, "w-1", "no other etcd node has quorum"},
		"the last ready API server": {
			[]string{"cp-1", "cp-2", "etcd-1"}, func(b *bench) { b.Machine("cp-2").PowerOff() }, "cp-1", "no other control-plane node",
		},
		"the dry run fails": {
			[]string{"cp-1", "cp-2"}, func(b *bench) { b.failRoute("cp-2", nodeapi.RouteRemove.Route(), 0, 1, nodeapi.CodeRefused) }, "cp-1", "the node says no",
		},
		"an outdated lock file": {[]string{"cp-1", "w-1"}, func(b *bench) { b.Machine("w-1").Status.Generation = 2 }, "w-1", "newest lock file"},
		"the user says no":      {[]string{"cp-1", "w-1"}, (*bench).decline, "w-1", "declined"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, test.nodes...)
			b.Kubernetes.AddNode(test.remove, corev1.ConditionTrue)
			test.arrange(b)
			b.expect(b.remove(b.ctx, b.node(test.remove)), test.want)
			b.expectCalls()
			if len(b.tombstones) > 0 {
				t.Errorf("the lock has %v", b.tombstones)
			}
		})
	}
}

func TestRemoveNamesTheBudgetAndLiftsOnlyItsOwnCordon(t *testing.T) {
	for cordoned, calls := range map[bool][]string{false: {"cordon w-1", "uncordon w-1"}, true: nil} {
		b := newBench(t, "cp-1", "w-1")
		b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
		b.Kubernetes.Node.Spec.Unschedulable = cordoned
		b.Kubernetes.AddPod("db", "StatefulSet")
		b.Kubernetes.Budgets = map[string]string{"db": "keep-db"}
		b.interruptAt = "keep-db"
		b.expect(b.remove(b.ctx, b.node("w-1")), "pod shop/db: The disruption budget keep-db")
		b.expectCalls(calls...)
	}
}

func TestRemoveWaitsForPodsOnlyOnALiveMachine(t *testing.T) {
	for name, test := range map[string]struct {
		off    bool
		ready  corev1.ConditionStatus
		budget string
		want   string
	}{
		"alive":                          {ready: corev1.ConditionTrue, want: "shop/db to stop"},
		"just gone off":                  {off: true, ready: corev1.ConditionTrue},
		"dead, under a budget":           {off: true, ready: corev1.ConditionUnknown, budget: "keep-db"},
		"only we cannot reach it":        {off: true, ready: corev1.ConditionTrue, budget: "keep-db", want: "keep-db"},
		"only its kubelet has gone mute": {ready: corev1.ConditionUnknown, budget: "keep-db", want: "keep-db"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "cp-1", "w-1")
			b.Kubernetes.AddNode("w-1", test.ready)
			b.Kubernetes.AddPod("db", "StatefulSet")
			b.Kubernetes.Stuck, b.Kubernetes.Budgets = true, map[string]string{"db": test.budget}
			if test.off {
				b.Machine("w-1").PowerOff()
			}
			b.interruptAt = "waiting for"
			b.expect(b.remove(b.ctx, b.node("w-1")), test.want)
		})
	}
}

func TestRemoveKeepsTheCordonOnlyInDoubt(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	b.failRoute("cp-1", nodeapi.RouteRemove.Route(), 1, 1, nodeapi.CodeFailed)
	b.expect(b.remove(b.ctx, b.node("w-1")), "run `rekindle remove w-1` again")
	b.expectCalls("cordon w-1")

	b.Change(func() { b.failRoute("cp-1", nodeapi.RouteRemove.Route(), 1, 1, nodeapi.CodeRefused) })
	b.expect(b.remove(b.ctx, b.node("w-1")), "w-1 stays in the cluster")
	b.expectCalls("uncordon w-1")
}

func TestRemoveDoesNotNameAnAddressThatAnotherNodeTookOver(t *testing.T) {
	b := newBench(t, "cp-1", "cp-2", "cp-3")
	b.Machine("cp-3").RunConfigOf("cp-4")
	b.expect(b.remove(b.ctx, b.node("cp-3")), "")
	b.expectCalls("cp-1 remove", "cp-1 tombstone", "cp-2 tombstone")
	if peer := b.Machine("cp-1").Removals[0].Peer; peer != (plan.Peer{}) {
		t.Errorf("the removal names %s", peer)
	}
}
