package agent

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestAClockBehindTheClusterIsNamedWithItsOffset(t *testing.T) {
	created := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	if err := checkClock(created.Add(-time.Minute), created); err != nil {
		t.Error(err)
	}
	if err := checkClock(created.Add(-3*time.Hour), created); err == nil || !strings.Contains(err.Error(), "3h0m0s before") {
		t.Error(err)
	}
}

func TestReadyMeansThisBoot(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{
		NodeInfo: corev1.NodeSystemInfo{BootID: "earlier"}, Conditions: []corev1.NodeCondition{{Status: corev1.ConditionTrue}},
	}}
	expect := func(bootID, want string) {
		t.Helper()
		if err := nodeReady(node, bootID, &plan.Plan{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect("this", "report on this boot")
	expect("earlier", "labels and taints")
	node.Status.Conditions[0] = corev1.NodeCondition{Status: corev1.ConditionFalse, Message: "reason:NetworkPluginNotReady"}
	expect("earlier", "your own pod network")
}
