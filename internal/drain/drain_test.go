package drain_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func newNode(t *testing.T) (*fleettest.Cluster, drain.Node) {
	c := fleettest.New(t, "cp-1")
	c.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	return c, drain.Node{API: must.Get(c.Fleet.Kubernetes(c.Machine("cp-1").Node)), Name: "w-1"}
}

func TestACordonIsLiftedOnlyByItsOwnJob(t *testing.T) {
	for name, row := range map[string]struct {
		first, second drain.Reason
		lifted        bool
	}{
		"the same job":              {drain.ForRollout, drain.ForRollout, true},
		"another job":               {drain.ForRollout, drain.ForRemoval, false},
		"a reboot during a rollout": {drain.ForRollout, drain.ForReboot("one"), false},
		"a reboot after another":    {drain.ForReboot("one"), drain.ForReboot("two"), true},
	} {
		c, node := newNode(t)
		node.Reason = row.first
		must.Do(node.Cordon(t.Context()))
		node.Reason = row.second
		must.Do(node.Cordon(t.Context()))
		must.Do(node.Uncordon(t.Context()))
		if c.Kubernetes.Node.Spec.Unschedulable == row.lifted {
			t.Errorf("%s: the calls were %q", name, c.Calls)
		}
	}
}

func TestAnAdministratorsCordonStays(t *testing.T) {
	c, node := newNode(t)
	c.Kubernetes.Node.Spec.Unschedulable, node.Reason = true, drain.ForReboot("one")
	must.Do(errors.Join(node.Cordon(t.Context()), node.Uncordon(t.Context())))
	if len(c.Calls) > 0 || drain.Rebooted(c.Kubernetes.Node, "two") {
		t.Errorf("the calls were %q", c.Calls)
	}
}

func TestANodeEndsItsRebootOnlyInAnotherBoot(t *testing.T) {
	c, node := newNode(t)
	node.Reason = drain.ForReboot("one")
	must.Do(node.Cordon(t.Context()))
	seen := c.Kubernetes.Node.DeepCopy()
	if drain.Rebooted(seen, "one") || !drain.Rebooted(seen, "two") {
		t.Errorf("the annotations are %v", seen.Annotations)
	}
	must.Do(drain.EndReboot(t.Context(), node.API, seen))
	if now := c.Kubernetes.Node; now.Spec.Unschedulable || drain.Rebooted(now, "two") {
		t.Errorf("the Node is left as %+v", now)
	}
}

func TestWhatADrainEvictsAndWaitsFor(t *testing.T) {
	budget := func(k *fleettest.Kubernetes) { k.Budgets = map[string]string{"web": "keep-web"} }
	for name, row := range map[string]struct {
		arrange  func(*fleettest.Kubernetes)
		gone     bool
		evicted  bool
		obstacle string
	}{
		"a pod that stops":         {func(*fleettest.Kubernetes) {}, false, true, ""},
		"one that does not":        {func(k *fleettest.Kubernetes) { k.Stuck = true }, false, true, "shop/web to stop"},
		"on a machine that is off": {func(k *fleettest.Kubernetes) { k.Stuck = true }, true, true, ""},
		"a budget":                 {budget, false, false, "keep-web"},
		"it holds while the cluster hears from the node": {budget, true, false, "keep-web"},
		"and not once both find it dead": {func(k *fleettest.Kubernetes) {
			budget(k)
			k.Node.Status.Conditions[0].Status = corev1.ConditionUnknown
		}, true, false, ""},
		"no Node": {func(k *fleettest.Kubernetes) { k.Node = nil }, false, false, ""},
	} {
		c, node := newNode(t)
		c.Kubernetes.AddPod("web", "ReplicaSet")
		c.Kubernetes.AddPod("agent", "DaemonSet")
		c.Kubernetes.AddPod("done", "Job").Status.Phase = corev1.PodSucceeded
		c.Kubernetes.AddPod("static", "").Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""}
		row.arrange(c.Kubernetes)
		node.Gone = row.gone
		must.Get(node.Round(t.Context()))
		obstacle := must.Get(node.Round(t.Context()))
		if (obstacle == "") != (row.obstacle == "") || !strings.Contains(obstacle, row.obstacle) ||
			strings.Join(c.Calls, ",") != map[bool]string{true: "evict web"}[row.evicted] {
			t.Errorf("%s: it waits for %q after %q", name, obstacle, c.Calls)
		}
	}
}

func TestAPodWithoutAControllerGoesOnlyWithConsent(t *testing.T) {
	c, node := newNode(t)
	c.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	c.Kubernetes.AddPod("notebook", "")
	if left := must.Get(node.Round(t.Context())); !strings.Contains(left, "shop/notebook, which no controller") || len(c.Calls) > 0 {
		t.Errorf("it waits for %q, after %q", left, c.Calls)
	}
	node.EvictBare = true
	if must.Get(node.Round(t.Context())); !slices.Equal(c.Calls, []string{"evict notebook"}) {
		t.Errorf("with consent it did %q", c.Calls)
	}
}
