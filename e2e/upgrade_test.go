//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestUpgrade(t *testing.T) {
	newerRekindle, newerFirstboot, err := parts.NewerRekindle(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	c := scenario.StartBaked(t, `
kubernetes: {version: `+parts.OldestKubernetesVersion+`}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: flatcar}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane, worker], address: 192.0.2.13/24, os: fedora-coreos}
  - {name: w-1, address: 192.0.2.21/24, os: flatcar}
`)
	client := c.UseAPI()
	firstDay := []scenario.Config{c.KeepConfig("cp-2"), c.KeepConfig("w-1")}
	runRelease(c, parts.OldestKubernetesVersion, c.Names()...)
	pods := c.Deploy("web", 2, "")
	c.Kubectl("create", "poddisruptionbudget", "web-budget", "--selector=app=web", "--min-available=2")

	c.Step("skipping a minor release is refused", func(c *scenario.Cluster) {
		lock := readLock(c)
		c.Edit(`{kubernetes: {version: "1.35"}}`)
		c.Refuses("apply --yes", "would skip a minor release", "upgrade to 1.34 first")
		if readLock(c) != lock || strings.Contains(c.Rekindle("status"), "rollout") {
			c.T.Error("the refused upgrade has left a trace")
		}
	})

	c.Step("to the next release, within the budget", func(c *scenario.Cluster) {
		fewest := watchReadyPods(c, "web")
		c.Edit(`{kubernetes: {version: ` + parts.OldKubernetesVersion + `}}`)
		applying := c.StartApply()
		c.Eventually("the rollout names the budget that blocks it", func(ctx context.Context) error {
			if applying.Ended() {
				c.T.Fatalf("apply has ended:\n%s", applying.Wait())
			}
			api, err := c.NodeAPI("cp-1")
			c.Must(err)
			defer api.Close()
			rollout, err := api.Rollout(ctx)
			return cmp.Or(err, scenario.Contains(rollout.Summary(), "web-budget"))
		})
		c.Says("status", "draining", "web-budget")
		if now := c.Running("web", 2); !slices.EqualFunc(pods, now, func(a, b corev1.Pod) bool { return a.UID == b.UID }) {
			c.T.Error("a pod was evicted against its budget")
		}
		c.Kubectl("patch", "poddisruptionbudget", "web-budget", "--type=merge", `--patch={"spec":{"minAvailable":1}}`)
		said := c.Ends(applying, 0, "no way back", "keeps a snapshot in", "web-budget", "rollout 1 is done").Stderr

		c.RunPlan(2, c.Names()...)
		runRelease(c, parts.OldKubernetesVersion, c.Names()...)
		if n := fewest(); n != 1 {
			c.T.Errorf("the fewest ready pods were %d; want 1, as the budget allows", n)
		}
		before, after, _ := strings.Cut(said, " keeps a snapshot in ")
		if strings.Contains(before, "runs plan 2") {
			c.T.Error("a node was upgraded before the snapshot")
		}
		c.Exec(before[strings.LastIndex(before, " ")+1:], "test -s "+strings.Fields(after)[0])
		c.Running("web", 2)
		c.Reaches("web", "web")
	})

	c.Step("nodes reimaged from the first day's configs come back upgraded", func(c *scenario.Cluster) {
		for _, config := range firstDay {
			c.ReimageFrom(config)
		}
		c.RunPlan(2, "cp-2", "w-1")
		c.Ready()
		c.Voters("cp-1", "cp-2", "cp-3")
		runRelease(c, parts.OldKubernetesVersion, "cp-2", "w-1")
		c.Running("web", 2)
		c.Reaches("web", "web")
		c.Logf("status says:\n%s", c.Rekindle("status"))
	})

	c.Check("going back is refused", func(c *scenario.Cluster) {
		c.Edit(`{kubernetes: {version: ` + parts.OldestKubernetesVersion + `}}`)
		defer c.Edit(`{kubernetes: {version: ` + parts.OldKubernetesVersion + `}}`)
		c.Refuses("apply --yes", "cannot go back to 1.33")
	})

	// Its firstboot is never on the artifact server, so the nodes have only the upload.
	c.Step("a newer rekindle brings its firstboot", func(c *scenario.Cluster) {
		before := c.Invocations(c.Names()...)
		c.Site.Rekindle = newerRekindle
		c.Apply(0, "program firstboot", "Uploading firstboot", "rollout 2 is done")
		c.RunPlan(3, c.Names()...)
		runFirstboot(c, newerFirstboot, c.Names()...)
		var balancers []string
		for _, name := range c.Names() {
			if _, has := before[name+" "+plan.BalancerUnit]; has {
				balancers = append(balancers, name+" "+plan.BalancerUnit)
			}
		}
		c.Restarted(before, balancers...)

		c.ReimageFrom(firstDay[0])
		c.RunPlan(3, "cp-2")
		runFirstboot(c, newerFirstboot, "cp-2")
	})

	if gap := client.Gap(); gap > longestGap {
		t.Errorf("the API was away for %s", gap)
	}
}

// runRelease asks the running programs, and requires that no node is left cordoned.
func runRelease(c *scenario.Cluster, version string, names ...string) {
	c.T.Helper()
	c.Within(time.Minute, strings.Join(names, ", ")+" run Kubernetes "+version, func(ctx context.Context) error {
		for _, name := range names {
			node, err := c.Kube().Core.Nodes().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if got := node.Status.NodeInfo.KubeletVersion; got != "v"+version || node.Spec.Unschedulable {
				return fmt.Errorf("%s has the kubelet %s; cordoned: %t", name, got, node.Spec.Unschedulable)
			}
			if !slices.Contains(c.ControlPlanes(), name) {
				continue
			}
			said, err := c.Kube(name).Core.RESTClient().Get().AbsPath("/version").DoRaw(ctx)
			if err != nil {
				return err
			}
			if err := scenario.Contains(string(said), `"v`+version+`"`); err != nil {
				return err
			}
		}
		return nil
	})
}

func runFirstboot(c *scenario.Cluster, digest string, names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.Must(scenario.Contains(c.Exec(name, "sha256sum /proc/$(systemctl show -p MainPID --value "+plan.FirstbootUnit+")/exe"), digest))
	}
}

// watchReadyPods counts a Deployment's ready pods until the function that it returns is called, which
// gives the fewest that it saw.
func watchReadyPods(c *scenario.Cluster, name string) (fewest func() int) {
	pods := c.Kube().Core.Pods(metav1.NamespaceDefault)
	ctx, stop := context.WithCancel(c.T.Context())
	result := make(chan int, 1)
	go func() {
		least := -1
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
			if err != nil {
				continue // an API server is restarting
			}
			ready := len(slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
				return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(is corev1.PodCondition) bool {
					return is.Type == corev1.PodReady && is.Status == corev1.ConditionTrue
				})
			}))
			if least < 0 || ready < least {
				least = ready
			}
		}
		result <- least
	}()
	return func() int {
		stop()
		return <-result
	}
}
