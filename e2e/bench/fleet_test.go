//go:build e2e

package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The simulated kubelets renew no Lease: 500 writes a second would take all of two cores.
const fleetFile = `
network: {pods: 10.128.0.0/9}
kubernetes: {controllerManager: {args: {node-monitor-grace-period: 24h}}}
nodes: [{name: cp-1, roles: [control-plane], address: 192.0.2.11/24}]`

// fleetFigures are those of one size.
type fleetFigures struct {
	kilobytes              float64
	route                  series
	status, dryRun, doctor cost
}

func TestFleet(t *testing.T) {
	c := scenario.StartBaked(t, fleetFile)
	c.Must(c.Lab.Command(t.Context(), "ip", "route", "add", "local", simulatedRange, "dev", "lo").Run())
	c.Kubectl("-n", "kube-system", "patch", "daemonset", plan.EnforcerName, "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/os":"linux"}}}}}`)
	crowd := newCrowd(c)
	var few, many fleetFigures
	few.measure(c, crowd, small)
	many.measure(c, crowd, large)
	report("fleet: %d nodes %.1f kB/min, %d nodes %.1f kB/min, %.1fx the traffic a node", small, few.kilobytes, large, many.kilobytes, many.kilobytes/few.kilobytes)
	report("a new node's route, to all others: %d nodes %.1f s, %d nodes %.1f s (%s s; %s s)",
		small, few.route.median(), large, many.route.median(), few.route.spread(), many.route.spread())
	scale("status", few.status, many.status)
	scale("apply --dry-run", few.dryRun, many.dryRun)
	scale("doctor", few.doctor, many.doctor)
}

func (f *fleetFigures) measure(c *scenario.Cluster, crowd *crowd, nodes int) {
	began, before := time.Now(), spentNow()
	crowd.growTo(nodes)
	c.Logf("%d nodes have joined after %.0f s, and %s", nodes, time.Since(began).Seconds(), spentNow().since(before))
	c.Within(4*time.Minute, "every plan is committed", func(ctx context.Context) error { return allCommitted(ctx, c, nodes) })
	c.Eventually("the control plane's kernel has a route to each", func(ctx context.Context) error {
		out, err := c.Machine("cp-1").Exec(ctx, "ip route show proto 82 | wc -l")
		if want := fmt.Sprint(nodes); err == nil && strings.TrimSpace(out) != want {
			err = fmt.Errorf("it has %s, and not %s", out, want)
		}
		return err
	})

	bytesBefore, before, began := linkBytes(c), spentNow(), time.Now()
	time.Sleep(time.Minute)
	f.kilobytes = (linkBytes(c) - bytesBefore) / 1000 / float64(nodes) / time.Since(began).Minutes()
	c.Logf("a steady minute: %.1f kB a node, and %s", f.kilobytes, spentNow().since(before))
	c.Logf("the control plane's firstboot has %s", c.Exec("cp-1", "grep VmRSS /proc/$(systemctl show -P MainPID "+plan.FirstbootUnit+")/status"))

	for round := range *rounds {
		f.route = append(f.route, addLate(c, crowd, fmt.Sprintf("late-%d-%d", nodes, round)))
	}
	command := func(figures *cost, wants string, args ...string) {
		began := time.Now()
		used, said, _ := watchUsage(c.T, c.Site.Command(c.T.Context(), args...)) // what it says is checked
		figures.note(time.Since(began), used)
		c.Logf("%v took %.1f s, %.0f MB and %d open files:\n%.3000s", args, time.Since(began).Seconds(), used.megabytes, used.files, said)
		c.Must(scenario.Contains(said, wants))
	}
	for range *rounds {
		command(&f.status, fmt.Sprintf("%d of %[1]d nodes joined", nodes+1), "status")
		command(&f.dryRun, fmt.Sprintf("and %d more, which --json lists: no change", nodes-9), "apply", "--dry-run")
	}
	// It finds that the simulated nodes have no kubelet and no pod network.
	command(&f.doctor, "\nlab: ", "doctor")
}

func allCommitted(ctx context.Context, c *scenario.Cluster, nodes int) error {
	committed, err := c.Etcd("cp-1").Get(ctx, nodeapi.KeyCommitted, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err == nil && committed.Count != int64(nodes+1) {
		err = fmt.Errorf("%d are", committed.Count)
	}
	return err
}

// linkBytes is all that the control plane's link has carried, in both directions, by its kernel's count.
func linkBytes(c *scenario.Cluster) float64 {
	var received, sent float64
	_, err := fmt.Sscan(c.Exec("cp-1", `awk '$1 == "eth0:" {print $2, $10}' /proc/net/dev`), &received, &sent)
	c.Must(err)
	return received + sent
}

// addLate returns the seconds from the making of a Node until every simulated node has its route.
func addLate(c *scenario.Cluster, crowd *crowd, name string) float64 {
	defer func() { c.Kubectl("delete", "node", name) }()
	nodes, began := c.Kube().Core.Nodes(), time.Now()
	_, err := nodes.Create(c.T.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.64.255.1"}},
	}}, metav1.CreateOptions{})
	c.Must(err)
	crowd.await(name, time.Minute, crowd.processes)
	return time.Since(began).Seconds()
}
