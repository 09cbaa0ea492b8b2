//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// TestPromises takes one cluster through each of Rekindle's promises, once. The other scenarios go
// into each of them, and take most of an hour.
func TestPromises(t *testing.T) {
	c := scenario.NewBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: flatcar}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane, worker], address: 192.0.2.13/24, os: flatcar}
  - {name: w-1, address: 192.0.2.21/24, os: debian}
`)
	members := c.ControlPlanes()
	firstDay := []scenario.Config{c.KeepConfig("cp-2"), c.KeepConfig("w-1")}

	c.Step("a mistake fails on the laptop", func(c *scenario.Cluster) {
		defer c.Edit("nodes: [{name: cp-1, packages: null}]")
		c.Edit("nodes: [{name: cp-1, packages: [open-iscsi]}]")
		c.Refuses("validate", "cluster.yaml:", "flatcar installs no packages", "run the program in a pod")
	})

	c.Step("there is no boot order, and no silent wait", func(c *scenario.Cluster) {
		c.Boot("w-1", "cp-3", "cp-2")
		c.Waits("w-1", nodeapi.StepAPIAccess)
		c.Waits("cp-2", nodeapi.StepEtcd, "cp-1")
		c.Boot("cp-1")
		c.Wait()
		c.Voters(members...)
	})

	c.Step("a Debian without nft has the whole network", func(c *scenario.Cluster) {
		c.Exec("w-1", "! command -v nft")
		c.Deploy("front", 1, "w-1")
		c.Deploy("back", 1, "cp-3")
		c.Reaches("front", "back")
		c.Reaches("back", "front")
		c.HostPortAnswers("front", "w-1")
		c.HostPortAnswers("back", "cp-3")
		c.Running("front", 1)
	})

	c.Check("a pod cannot read its node's config from the platform", func(c *scenario.Cluster) {
		const metadata = "169.254.169.254"
		c.Must(c.Lab.Command(c.T.Context(), "ip", "address", "add", metadata, "dev", "lo").Run())
		listener, err := c.Lab.Listen(80)
		c.Must(err)
		c.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "stand-in") }))
		get := func(ctx context.Context, address string) (string, error) {
			return c.TryKubectl(ctx, "exec", "deployment/front", "--", "/workload", "get", "http://"+address)
		}
		// The switch has no route to pods, so this also shows that they are masqueraded.
		c.Eventually("the pod reaches that server by another address", func(ctx context.Context) error {
			body, err := get(ctx, "192.0.2.1")
			return errors.Join(err, scenario.Contains(body, "stand-in"))
		})
		if body, err := get(c.T.Context(), metadata); err == nil || !strings.Contains(err.Error(), "Timeout") {
			c.T.Errorf("the pod got %q: %v", body, err)
		}
	})

	c.Repository("lab-tool")
	w := c.WriteEvery(fiveMembersPace, members...)
	c.Step("done is true, and a bad change goes back", func(c *scenario.Cluster) {
		c.Edit(`nodes: [{name: w-1, packages: [lab-tool], files: [` + labSources + `]}]`)
		c.Edit(`{defaults: {kubelet: {config: {maxPods: 42}}}}`)
		c.Apply(0, "rollout 1 is done")
		c.Must(scenario.Contains(c.Exec("w-1", "lab-tool"), "this is lab-tool"))

		defer c.Edit(noAuditPolicy)
		c.Edit(badAuditPolicy)
		c.Apply(1, "cp-1 rolled back", auditError)
	})

	c.Step("reimaging is the repair, also from the first day's configs", func(c *scenario.Cluster) {
		for _, config := range firstDay {
			c.ReimageFrom(config)
		}
		c.RunPlan(2, "cp-2", "w-1")
		c.Ready()
		c.Voters(members...)
		c.Must(scenario.Contains(c.Kubectl("get", "--raw", "/api/v1/nodes/cp-2/proxy/configz"), `"maxPods":42,`))
		c.Must(scenario.Contains(c.Exec("w-1", "lab-tool"), "this is lab-tool"))
		c.Intact(w, members...)
	})

	c.Step("there is never a second cluster, and no lost database", func(c *scenario.Cluster) {
		w.Pause()
		c.Agree(members...)
		c.Reimage("cp-2", "cp-3")
		foundNothing(c, "cp-2", "cp-3")
		c.Says("status", "`rekindle recover --from cp-1`")
		c.Recover("--from", "cp-1")
		c.Wait()
		w.Resume()
		c.Writing(w)
		c.Intact(w, members...)
	})

	c.Step("a leaked config is retired by a command", func(c *scenario.Cluster) {
		remove(c, "w-1")
		c.ReimageFrom(firstDay[1])
		c.Waits("w-1", nodeapi.StepRemoved)
		absent(c, "w-1")
	})
}
