package agent

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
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

func TestWhenTheAPIServerStartsAnew(t *testing.T) {
	servers := func(last ...byte) (peers []plan.Peer) {
		for _, n := range last {
			peers = append(peers, plan.Peer{Address: netip.AddrFrom4([4]byte{192, 0, 2, n})})
		}
		return peers
	}
	a, b := nodeapi.Lineage{Cluster: "a"}, nodeapi.Lineage{Cluster: "b"}
	running := launch{Lineage: a, Servers: servers(1, 2, 3)}
	for name, row := range map[string]struct {
		now  backend
		want bool
	}{
		"etcd was not looked at yet": {backend{}, false},
		"quorum is lost":             {backend{known: true, lineage: a, servers: servers(1, 2, 3)}, false},
		"two members were added":     {backend{known: true, healthy: true, lineage: a, servers: servers(1, 2, 3, 4, 5)}, false},
		"most members are new":       {backend{known: true, healthy: true, lineage: a, servers: servers(3, 4, 5)}, true},
		"the cluster was recovered":  {backend{known: true, lineage: b, servers: servers(1)}, true},
	} {
		if running.outdated(row.now) != row.want {
			t.Errorf("%s: outdated is %t", name, !row.want)
		}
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
