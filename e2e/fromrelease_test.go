//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// startWithLastRelease founds a cluster with the last release's rekindle, on nodes of which only cp-2
// runs Debian. The operator uses that release until upgradeRekindle is called.
func startWithLastRelease(t *testing.T, yaml string) (c *scenario.Cluster, upgradeRekindle func()) {
	lastRelease, mirror, err := parts.LastRelease(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c = scenario.New(t, "kubernetes: {version: "+parts.PreviousKubernetesVersion+"}"+yaml)
	c.Lab.Artifacts.Add(mirror...)
	thisRelease := c.Site.Rekindle
	c.Site.Rekindle = lastRelease
	// The secrets and the lock file are to be that release's too.
	for _, made := range []string{"cluster.secrets", "cluster.lock", "out"} {
		c.Must(os.RemoveAll(filepath.Join(c.Site.Dir, made)))
	}
	c.Rekindle("init")
	c.Generate()
	c.Wipe(c.Names()...)
	// That release installs nft on Debian.
	nft, err := os.ReadFile(c.Machine("cp-1").Path("/usr/sbin/nft"))
	c.Must(err)
	c.Must(os.WriteFile(c.Machine("cp-2").Path("/usr/sbin/nft"), nft, 0o755))
	c.Boot(c.Names()...)
	c.Joined()
	return c, func() { c.Site.Rekindle = thisRelease }
}

// TestFromRelease shows that all which users have made with the last release goes on working.
func TestFromRelease(t *testing.T) {
	c, upgradeRekindle := startWithLastRelease(t, threePlanesOneWorker+"pools: [{name: burst, ranges: [192.0.2.128/28]}]\n")
	members := c.ControlPlanes()
	clone := scenario.Clone{Machine: "burst-525400000001", Pool: "burst", OS: lab.Flatcar, MAC: "52:54:00:00:00:01", Address: "192.0.2.131"}
	all := append(c.Names(), clone.Machine)
	oldConfigs := []scenario.Config{c.KeepConfig("cp-3"), c.KeepConfig("w-1")}
	runsToday := func(c *scenario.Cluster, names ...string) {
		c.T.Helper()
		c.RunPlan(2, names...)
		today, err := os.ReadFile(filepath.Join(filepath.Dir(c.Site.Rekindle), "firstboot-linux-"+runtime.GOARCH))
		c.Must(err)
		for _, name := range names {
			running := c.Exec(name, "sha256sum /proc/$(systemctl show --value -p MainPID "+plan.FirstbootUnit+")/exe")
			c.Must(scenario.Contains(running, fmt.Sprintf("%x", sha256.Sum256(today))))
		}
	}

	c.Step("the last release runs a workload, a pool and a Secret, and takes a snapshot", func(c *scenario.Cluster) {
		c.BootClones(clone)
		c.Ready(all...)
		c.Kubectl("create", "secret", "generic", "kept", "--from-literal=word=before")
		c.Deploy("web", 1, "w-1")
		c.Deploy("burst", 1, clone.Machine)
		c.Reaches("burst", "web")
		c.Rekindle("snapshot", "old.db")
	})
	w := c.WriteEvery(fiveMembersPace, members...)

	c.Step("today's apply upgrades it in place", func(c *scenario.Cluster) {
		before := bootIDs(c)
		upgradeRekindle()
		c.Apply(0, "get the firstboot of this rekindle", "rollout 1 is done")
		runsToday(c, all...)
		if !maps.Equal(bootIDs(c), before) {
			c.T.Error("a machine has rebooted")
		}
		secretSays(c, "before")
		c.Running("web", 1)
		c.Running("burst", 1)
		c.Reaches("burst", "web")
		c.Writing(w)
		c.Intact(w, members...)
	})

	c.Step("a control plane and a worker come back from their old configs on today's plan", func(c *scenario.Cluster) {
		for _, config := range oldConfigs {
			c.ReimageFrom(config)
		}
		runsToday(c, "cp-3", "w-1")
		c.Ready(all...)
		c.Voters(members...)
		c.Intact(w, members...)
	})

	c.Step("the old snapshot restores", func(c *scenario.Cluster) {
		w.Pause()
		c.Kubectl("patch", "secret", "kept", "-p", `{"stringData": {"word": "after"}}`)
		c.Recover("--snapshot", "old.db")
		c.Wait()
		secretSays(c, "before")
		runsToday(c, all...)
		c.Ready(all...)
		c.Running("web", 1)
		c.Running("burst", 1)
		c.Reaches("burst", "web")
	})

	c.Step("an old config does not bring back what a reimage has changed since", func(c *scenario.Cluster) {
		c.Edit(`nodes: [{name: w-1, osVersion: lts}]`)
		c.Generate()
		c.Reimage("w-1")
		committed(c, "w-1", 3)
		c.ReimageFrom(oldConfigs[1])
		c.Waits("w-1", nodeapi.StepPlan, "osVersion", "plan 1 in its config is older")
	})
}
