//go:build e2e

package e2e

import (
	"context"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// labSources is an entry of files that gives a Debian node the lab's repository alone.
func TestPackages(t *testing.T) {
	c := scenario.NewBaked(t, `
defaults:
  os: debian
  packages: [lab-first]
  files: [`+labSources+`, {path: /etc/lab-second.conf, content: mine}]
nodes: [{name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}]
`)
	repository := c.Repository("lab-first", "lab-second", "lab-third")

	c.Step("a repository that is down holds up the kubelet, and not the API", func(c *scenario.Cluster) {
		repository.Down.Store(true)
		c.Boot("cp-1")
		c.Waits("cp-1", nodeapi.StepPackages, "the package lab-first", "503")
		c.Eventually("the API answers", func(ctx context.Context) error {
			_, err := c.TryKubectl(ctx, "get", "namespace", "default")
			return err
		})
		c.Exec("cp-1", "! systemctl is-active kubelet")
		repository.Down.Store(false)
		c.Joined()
	})

	c.Step("apply waits for a package, and keeps the user's file", func(c *scenario.Cluster) {
		before := c.Invocations("cp-1")
		repository.Down.Store(true)
		c.Edit("defaults: {packages: [lab-first, lab-second]}")
		applying := c.StartApply()
		c.Waits("cp-1", nodeapi.StepPackages, "the package lab-second", "503")
		repository.Down.Store(false)
		c.Ends(applying, 0, "lab-second", "rollout 1 is done")
		if got := c.Exec("cp-1", "test -e /var/lib/lab-second.configured; cat /etc/lab-second.conf"); got != "mine" {
			c.T.Errorf("the file holds %q", got)
		}
		c.Restarted(before)
	})

	c.Step("an install that a power cut has broken off is finished", func(c *scenario.Cluster) {
		c.Exec("cp-1", `cd /tmp; apt-get download lab-third; dpkg --unpack lab-third_*.deb; touch /var/lib/dpkg/updates/0000`)
		c.Edit("defaults: {packages: [lab-third]}")
		c.Apply(0, "rollout 2 is done")
		c.Exec("cp-1", "test -e /var/lib/lab-third.configured; lab-first")
	})

	c.Step("a plan with a misspelt package goes back, and says why", func(c *scenario.Cluster) {
		c.Edit("defaults: {packages: [lab-absent]}")
		c.Apply(1, "cp-1 rolled back", "Unable to locate package lab-absent")
		c.RunPlan(3, "cp-1")
	})
}
