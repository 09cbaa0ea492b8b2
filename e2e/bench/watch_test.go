//go:build e2e

package bench

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const lookEvery = 100 * time.Millisecond

// A watch holds both installers to the same end: every Node Ready, every etcd member voting and every API server ready.
type watch struct {
	*scenario.Cluster
	installer installer
	nodes     int
	admin     rest.TLSClientConfig
	api       typedcorev1.NodeInterface
	etcd      *clientv3.Client
	// boots and members tell a reimaged machine from what its earlier self left behind.
	boots   map[string]string
	members map[string]uint64
}

func (w *watch) time(t *timing, what string, names ...string) {
	w.T.Helper()
	// Imaging leaves dirty pages, whose write-back would slow every fsync.
	syscall.Sync()
	before, start := spentNow(), time.Now()
	until := func(holds scenario.Condition) float64 {
		for tick := time.Tick(lookEvery); ; <-tick {
			ctx, cancel := context.WithTimeout(w.T.Context(), 2*time.Second)
			err := holds(ctx)
			if cancel(); err == nil {
				return time.Since(start).Seconds()
			} else if time.Since(start) > scenario.Patience {
				w.T.Fatalf("%s: %v", what, err)
			}
			w.installer.check()
		}
	}
	w.installer.start(names...)
	ready := until(func(ctx context.Context) error { return w.complete(ctx, names) })
	seconds, used := until(w.serving(names)), spentNow()
	w.Logf("%s took %.1f s, of which %.1f s until the Nodes were Ready, and %s", what, seconds, ready, used.since(before))
	t.seconds, t.processor = append(t.seconds, seconds), append(t.processor, used.total(before))
	w.installer.settle(names...)
}

// connect makes the clients as soon as there are credentials.
func (w *watch) connect() (err error) {
	if w.api != nil {
		return nil
	}
	if w.admin, w.etcd, err = w.installer.credentials(); err != nil {
		return err
	}
	w.api = typedcorev1.NewForConfigOrDie(w.config("cp-1")).Nodes()
	return nil
}

func (w *watch) config(name string) *rest.Config {
	return &rest.Config{Host: plan.Peer{Address: w.Address(name)}.URL(plan.APIServerPort), QPS: -1, Dial: w.Lab.Dial, TLSClientConfig: w.admin}
}

// serving returns the condition that the API servers among these machines are ready.
func (w *watch) serving(started []string) scenario.Condition {
	servers := map[string]rest.Interface{}
	for _, name := range started {
		if slices.Contains(w.ControlPlanes(), name) {
			servers[name] = typedcorev1.NewForConfigOrDie(w.config(name)).RESTClient()
		}
	}
	return func(ctx context.Context) error {
		for name, server := range servers {
			if err := server.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			delete(servers, name)
		}
		return nil
	}
}

func (w *watch) complete(ctx context.Context, started []string) error {
	if err := w.connect(); err != nil {
		return err
	}
	list, err := w.api.List(ctx, metav1.ListOptions{})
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
	answer, err := w.etcd.MemberList(ctx)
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
