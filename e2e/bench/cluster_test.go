//go:build e2e

package bench

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

const nodes = `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24}
  - {name: w-1, address: 192.0.2.21/24}
  - {name: w-2, address: 192.0.2.22/24}
  - {name: w-3, address: 192.0.2.23/24}
`

const lookEvery = 100 * time.Millisecond

var firstFive = []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2"}

// An installer brings machines into a cluster. Only start is timed.
type installer interface {
	// image leaves machines off, with fresh disks that hold the binaries and images.
	image(names ...string)
	// cleanUp does what an operator must before a dead control plane can be replaced.
	cleanUp(name string)
	// start powers machines on and has them join. It returns at once.
	start(names ...string)
	// settle returns when the installer has nothing left to do.
	settle(names ...string)
	// explain logs where the time of these machines went, if the installer can tell.
	explain(names ...string)
	// clients returns those of cp-1, or an error while there are no credentials yet.
	clients() (typedcorev1.NodeInterface, *clientv3.Client, error)
}

// A timing runs from power-on until the common end, and until the installer has nothing left to do.
type timing struct{ ready, done series }

type timings struct{ cold, repair, join timing }

func TestClusters(t *testing.T) {
	var ours, theirs timings
	for range *rounds {
		t.Run("rekindle", func(t *testing.T) {
			c := scenario.NewBaked(t, nodes)
			ours.add(c, &rekindle{Cluster: c})
		})
		t.Run("kubeadm", func(t *testing.T) {
			c := scenario.New(t, nodes)
			theirs.add(c, &kubeadm{Cluster: c})
		})
		if t.Failed() {
			return
		}
	}
	if len(ours.cold.ready) == 0 || len(theirs.cold.ready) == 0 {
		t.Log("no comparison, since -run left out an installer")
		return
	}
	compare("cold start", ours.cold.ready, "kubeadm", theirs.cold.ready)
	compare("control-plane repair", ours.repair.ready, "kubeadm", theirs.repair.ready)
	compare("worker join", ours.join.ready, "kubeadm", theirs.join.ready)
	report("joined, by rekindle's own test: %.1f s after a cold start, %.1f s after a repair, %.1f s for a worker",
		ours.cold.done.median(), ours.repair.done.median(), ours.join.done.median())
}

func (t *timings) add(c *scenario.Cluster, in installer) {
	w := &watch{Cluster: c, installer: in, nodes: len(firstFive)}
	in.image(firstFive...)
	w.time(&t.cold, "cold start", firstFive...)

	c.PowerOff("cp-3")
	in.cleanUp("cp-3")
	in.image("cp-3")
	w.time(&t.repair, "control-plane repair", "cp-3")

	w.nodes++
	in.image("w-3")
	w.time(&t.join, "worker join", "w-3")
}

// A watch holds both installers to the same end: every Node Ready and every etcd member voting.
type watch struct {
	*scenario.Cluster
	installer installer
	nodes     int
	// boots and members tell a reimaged machine from what its earlier self left behind.
	boots   map[string]string
	members map[string]uint64
}

func (w *watch) time(t *timing, what string, names ...string) {
	w.T.Helper()
	// Imaging leaves dirty pages, whose write-back would slow every fsync.
	syscall.Sync()
	before, start := spentNow(), time.Now()
	w.installer.start(names...)
	for tick := time.Tick(lookEvery); ; <-tick {
		if err := w.complete(w.T.Context(), names); err == nil {
			break
		} else if time.Since(start) > scenario.Patience {
			w.T.Fatalf("%s: %v", what, err)
		}
	}
	seconds := time.Since(start).Seconds()
	w.Logf("%s took %.1f s, and %s", what, seconds, spentNow().since(before))
	w.installer.settle(names...)
	t.ready, t.done = append(t.ready, seconds), append(t.done, time.Since(start).Seconds())
	w.installer.explain(names...)
}

func (w *watch) complete(ctx context.Context, started []string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	api, etcd, err := w.installer.clients()
	if err != nil {
		return err
	}
	list, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	boots := map[string]string{}
	for _, node := range list.Items {
		boot := node.Status.NodeInfo.BootID
		stale := slices.Contains(started, node.Name) && boot == w.boots[node.Name]
		if !stale && slices.ContainsFunc(node.Status.Conditions, isReady) {
			boots[node.Name] = boot
		}
	}
	if len(boots) < w.nodes {
		return fmt.Errorf("only %v are Ready", slices.Sorted(maps.Keys(boots)))
	}
	answer, err := etcd.MemberList(ctx)
	if err != nil {
		return err
	}
	members := map[string]uint64{}
	for _, m := range answer.Members {
		if stale := slices.Contains(started, m.Name) && m.ID == w.members[m.Name]; !stale && !m.IsLearner && m.Name != "" {
			members[m.Name] = m.ID
		}
	}
	if len(members) < len(w.ControlPlanes()) {
		return fmt.Errorf("only %v vote", slices.Sorted(maps.Keys(members)))
	}
	w.boots, w.members = boots, members
	return nil
}

func isReady(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
}
