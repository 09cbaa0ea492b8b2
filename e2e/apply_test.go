//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// longestGap is what a client that can turn to another API server may have to wait during a change.
// It allows for an etcd election on a busy host.
const longestGap = 10 * time.Second

const (
	gate = "MutablePVNodeAffinity"

	// validate cannot know that the API server refuses this file.
	badAuditPolicy = `
kubernetes:
  apiServer:
    args: {audit-policy-file: /etc/kubernetes/audit.yaml, audit-log-path: "-"}
defaults:
  files:
    - path: /etc/kubernetes/audit.yaml
      roles: [control-plane]
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules: [{level: Everything}]
`
	noAuditPolicy = `{kubernetes: {apiServer: null}, defaults: {files: null}}`
	auditError    = `Unsupported value: "Everything"`
)

func TestApply(t *testing.T) {
	c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: flatcar}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, os: fedora-coreos}
  - {name: w-1, address: 192.0.2.21/24, os: debian}
`)
	client := c.UseAPI()
	firstDay := c.KeepConfig("w-1")
	firstLock := readLock(c)

	c.Step("a gate and a kubelet setting reach every node", func(c *scenario.Cluster) {
		c.Apply(0, "no change", "nothing new to publish")
		before := c.Invocations(c.Names()...)
		c.Edit(`{kubernetes: {featureGates: {` + gate + `: true}}, defaults: {kubelet: {config: {maxPods: 42}}}}`)
		c.Must(scenario.Contains(c.Rekindle("apply", "--dry-run"), gate+"=true", "maxPods", "restarts kube-apiserver.service"))
		if readLock(c) != firstLock {
			c.T.Error("a dry run has changed the lock file")
		}

		applying := c.StartApply()
		c.Says("status", "rollout 1 is moving")
		applying.Interrupt()
		c.Refuses("apply --yes", "rollout 1", "is still moving")
		c.Ends(c.Background("wait", "--for", "rollout"), 0, "rollout 1 is done")

		c.RunPlan(2, c.Names()...)
		hasSettings(c, 42, c.Names()...)
		restarted := []string{"w-1 " + plan.KubeletUnit, "w-1 " + plan.KubeProxyUnit}
		for _, name := range c.ControlPlanes() {
			for _, unit := range []string{plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit, plan.KubeletUnit, plan.KubeProxyUnit} {
				restarted = append(restarted, name+" "+unit)
			}
		}
		c.Restarted(before, restarted...)
	})

	c.Step("a colleague's old lock file is refused", func(c *scenario.Cluster) {
		current := readLock(c)
		c.WriteFile("cluster.lock", firstLock)
		c.Edit(`{defaults: {kubelet: {config: {maxPods: 43}}}}`)
		c.Refuses("apply --yes", "cluster.lock is older than the cluster")
		c.Generate()
		c.Refuses("apply --yes", "cluster.lock has diverged")
		c.Edit(`{defaults: {kubelet: {config: {maxPods: 42}}}}`)
		c.WriteFile("cluster.lock", current)
	})

	c.Step("a bad audit policy is rolled back on the first node", func(c *scenario.Cluster) {
		others := c.Invocations("cp-2", "cp-3", "w-1")
		c.Edit(badAuditPolicy)
		c.Rekindle("validate")
		c.Apply(1, "cp-1 rolled back from plan 3", auditError)
		c.RunPlan(2, c.Names()...)
		c.Restarted(others)
		c.Says("status", "rollout 2 has stopped", auditError)
	})

	c.Step("reimaged nodes get the current plan", func(c *scenario.Cluster) {
		c.Generate() // the control planes' configs now hold the plan that was rolled back
		c.Reimage("cp-2")
		c.ReimageFrom(firstDay)
		c.RunPlan(2, "cp-2", "w-1")
		hasSettings(c, 42, "cp-2", "w-1")
	})

	c.Step("a broken kubelet is rolled back on the first node", func(c *scenario.Cluster) {
		others := c.Invocations("cp-2", "cp-3", "w-1")
		c.Edit(noAuditPolicy)
		c.Edit(`{defaults: {kubelet: {config: {registryPullQPS: -1}}}}`)
		c.Rekindle("validate")
		c.Apply(1, "this replaces rollout 2", "cp-1 rolled back from plan 4", "must not be a negative number")
		c.RunPlan(2, c.Names()...)
		c.Restarted(others)
	})

	c.Step("nodes that were off catch up", func(c *scenario.Cluster) {
		before := c.Invocations("cp-1", "cp-2")
		c.PowerOff("cp-3", "w-1")
		c.Edit(`{defaults: {kubelet: {config: {registryPullQPS: null, maxPods: 50}}}}`)
		c.Apply(0, "cp-3 was skipped", "w-1 was skipped")
		c.Restarted(before, "cp-1 "+plan.KubeletUnit, "cp-2 "+plan.KubeletUnit)
		c.Boot("cp-3", "w-1")
		c.RunPlan(5, c.ControlPlanes()...)
		c.RunPlan(4, "w-1")
		hasSettings(c, 50, c.Names()...)
	})

	if gap := client.Gap(); gap > longestGap {
		t.Errorf("the API was away for %s", gap)
	}
}

// A sole control plane has nobody to ask, and no API while its change is bad.
func TestRollbackAlone(t *testing.T) {
	c := scenario.StartBaked(t, `nodes: [{name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}]`)
	c.Kubectl("create", "configmap", "kept")
	cutPowerOnceFileHas := func(c *scenario.Cluster, path, text string) {
		c.Eventually("cp-1 is in the middle of its change", func(ctx context.Context) error {
			_, err := c.Machine("cp-1").Exec(ctx, "grep -q "+text+" "+path)
			return err
		})
		if p, err := c.PlanOf(c.T.Context(), "cp-1"); err == nil && p.Trial.IsZero() {
			c.T.Fatalf("the trial is over before the power cut: %+v", p)
		}
		c.PowerOff("cp-1")
		c.Boot("cp-1")
	}
	apiServerUnit := plan.Unit{Name: plan.APIServerUnit}.Path()
	isBack := func(c *scenario.Cluster) {
		c.RunPlan(1, "cp-1")
		c.Kubectl("get", "configmap", "kept")
		c.Exec("cp-1", "test ! -e /etc/kubernetes/audit.yaml && ! grep -F audit.yaml "+apiServerUnit)
	}

	c.Step("a bad change undoes itself", func(c *scenario.Cluster) {
		c.Edit(badAuditPolicy)
		c.Apply(1, "the API is down while", "cp-1 rolled back from plan 2", auditError)
		isBack(c)
	})

	c.Step("also across a power cut", func(c *scenario.Cluster) {
		applying := c.StartApply()
		cutPowerOnceFileHas(c, apiServerUnit, "audit.yaml")
		c.Ends(applying, 1, "has failed there before", "cp-1 rolled back from plan 2", auditError)
		isBack(c)
	})

	c.Step("a good change outlasts a power cut", func(c *scenario.Cluster) {
		c.Edit(noAuditPolicy)
		c.Edit(`{kubernetes: {featureGates: {` + gate + `: true}}, defaults: {kubelet: {config: {maxPods: 42}}}}`)
		applying := c.StartApply()
		cutPowerOnceFileHas(c, apiServerUnit, gate)
		c.Ends(applying, 0, "rollout 3 is done")
		c.RunPlan(3, "cp-1")
		hasSettings(c, 42, "cp-1")
	})

	// Each of these leaves the cluster file as it found it, and none restarts a component.
	before := c.Invocations("cp-1")
	c.Check("a unit of yours that fails is taken away again", func(c *scenario.Cluster) {
		defer c.Edit(`{defaults: {units: null}}`)
		c.Edit(`{defaults: {units: [{name: mine.service, enabled: true, content: "[Service]\nType=oneshot\nExecStart=/bin/ls /nowhere\n[Install]\nWantedBy=multi-user.target\n"}]}}`)
		c.Apply(1, "cp-1 rolled back", "mine.service", "/nowhere")
		c.RunPlan(3, "cp-1")
		c.Exec("cp-1", `test -z "$(find /etc/systemd/system -name mine.service)"`)
	})

	c.Check("so is a drop-in that keeps firstboot from starting", func(c *scenario.Cluster) {
		defer c.Edit(`{defaults: {files: null}}`)
		c.Edit(`{defaults: {files: [{path: /etc/systemd/system/` + plan.FirstbootUnit + `.d/mine.conf, content: "[Service]\nEnvironmentFile=/nowhere\n"}]}}`)
		c.Apply(1, "cp-1 rolled back", "Failed to load environment")
		c.RunPlan(3, "cp-1")
	})

	c.Check("a firstboot that cannot start hands back", func(c *scenario.Cluster) {
		broken, _, err := parts.RekindleWith(c.T.Context(), c.T.TempDir(), func(firstboot []byte) []byte {
			return bytes.ReplaceAll(firstboot, []byte("root-ca.crt"), []byte("missing.crt"))
		})
		c.Must(err)
		defer func(working string) { c.Site.Rekindle = working }(c.Site.Rekindle)
		c.Site.Rekindle = broken
		c.Apply(1, "cp-1 rolled back", "missing.crt: no such file")
		c.RunPlan(3, "cp-1")
	})
	c.Restarted(before)
}

func readLock(c *scenario.Cluster) string {
	c.T.Helper()
	lock, err := os.ReadFile(filepath.Join(c.Site.Dir, "cluster.lock"))
	c.Must(err)
	return string(lock)
}

// hasSettings asks the running programs, not their files.
func hasSettings(c *scenario.Cluster, maxPods int, names ...string) {
	c.T.Helper()
	c.Eventually(strings.Join(names, ", ")+" run with the gate and the kubelet setting", func(ctx context.Context) error {
		for _, name := range names {
			config, err := c.Kube().Core.RESTClient().Get().AbsPath("/api/v1/nodes", name, "proxy/configz").DoRaw(ctx)
			if err != nil {
				return err
			}
			if err := scenario.Contains(string(config), fmt.Sprintf(`"maxPods":%d,`, maxPods), `"`+gate+`":true`); err != nil {
				return err
			}
			if !slices.Contains(c.ControlPlanes(), name) {
				continue
			}
			metrics, err := c.Kube(name).Core.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
			if err != nil {
				return err
			}
			if !strings.Contains(string(metrics), `kubernetes_feature_enabled{name="`+gate+`",stage="ALPHA"} 1`) {
				return fmt.Errorf("the API server of %s runs without the gate", name)
			}
		}
		return nil
	})
}
