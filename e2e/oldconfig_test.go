//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	retiredKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB retired"
	presentKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC present"
)

// TestOldConfig shows that nothing from a cluster's past comes back: no release, no setting and no lock file.
func TestOldConfig(t *testing.T) {
	c := scenario.StartBaked(t, `
kubernetes: {version: `+parts.OldestKubernetesVersion+`}
nodes:
  - {name: cp-1, roles: [control-plane, etcd, worker], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, sshKeys: ["`+retiredKey+`"]}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24}
  - {name: w-1, address: 192.0.2.21/24}
`)
	firstDay := c.KeepConfig("cp-2")
	servesNothing := func(c *scenario.Cluster) {
		c.T.Helper()
		c.Throughout(10*time.Second, "cp-2 runs no API server and no kubelet", func(ctx context.Context) error {
			_, err := c.Machine("cp-2").Exec(ctx, "! systemctl is-active kube-apiserver kubelet")
			return err
		})
	}

	c.Step("a removed name is declared again", func(c *scenario.Cluster) {
		remove(c, "w-1")
		c.Generate()
		c.Reimage("w-1")
		c.Joined()
		c.PowerOff("w-1")
	})

	c.Step("edits to CoreDNS outlast two upgrades", func(c *scenario.Cluster) {
		const mine = ".:53 {\n  health\n  ready\n  kubernetes cluster.local\n} # mine"
		c.Kubectl("-n", "kube-system", "patch", "configmap", "coredns", "--type=merge", "-p", `{"data": {"Corefile": `+strconv.Quote(mine)+`}}`)
		c.Kubectl("-n", "kube-system", "scale", "deployment/coredns", "--replicas=1")
		c.PowerOff("cp-2")
		for _, version := range []string{parts.OldKubernetesVersion, parts.RelabelledKubernetesVersion} {
			c.Edit("kubernetes: {version: " + version + "}")
			c.Apply(0, "cp-2 was skipped", "Saved a snapshot of etcd as snapshots/")
		}
		c.Must(scenario.Contains(c.Kubectl("-n", "kube-system", "get", "configmap", "coredns", "-o", "yaml"), "# mine"))
		c.Must(scenario.Contains(c.Kubectl("-n", "kube-system", "get", "deployment", "coredns", "-o", "yaml"),
			"\n  replicas: 1\n", "coredns:v"+parts.Profile(parts.RelabelledKubernetesVersion).CoreDNS))
	})

	c.Step("a control plane that was off for both never runs its old API server", func(c *scenario.Cluster) {
		c.Boot("cp-2")
		c.RunPlan(3, "cp-2")
		c.Exec("cp-2", "! journalctl --boot --unit kube-apiserver | grep 'Version: v"+parts.OldestKubernetesVersion+"'")
		c.Exec("cp-2", "journalctl --boot --unit kube-apiserver | grep 'Version: v"+parts.OldKubernetesVersion+"'")
	})

	c.Step("a first day's config that differs in its OS waits, says which config it needs, and drops a retired key", func(c *scenario.Cluster) {
		c.Edit(`nodes: [{name: cp-2, osVersion: lts, sshKeys: ["` + presentKey + `"]}]`)
		c.Apply(1, "reimage cp-2 with")
		c.Refuses("wait --for rollout", "cp-2 can get its plan only by a reimage")
		if r := c.Try("apply", "--dry-run", "--exit-code"); r.Exit != 3 {
			c.T.Errorf("with a reimage still to do, the dry run exits with %d", r.Exit)
		}
		c.Generate()
		c.Reimage("cp-2")
		committed(c, "cp-2", 4)
		c.ReimageFrom(firstDay)
		c.Waits("cp-2", nodeapi.StepPlan, "osVersion", "plan 1 in its config is older", "plan 4 or a later one")
		c.Exec("cp-2", "test -d /home/core/.ssh; ! grep -r retired /home/core/.ssh")
		servesNothing(c)
		c.Refuses("doctor", "cp-2", "a config that fits the cluster")
		c.Reimage("cp-2")
		c.RunPlan(4, "cp-2")
	})

	c.Step("a lost lock file is made again from the cluster", func(c *scenario.Cluster) {
		config := readConfig(c, "w-1")
		c.Must(os.Remove(filepath.Join(c.Site.Dir, "cluster.lock")))
		c.Refuses("generate", "cluster.lock is missing", "rekindle lock --from-cluster")
		c.Rekindle("lock", "--from-cluster")
		c.Must(scenario.Contains(c.Rekindle("apply", "--dry-run", "--json"), `"changed": false`))
		if c.Rekindle("generate"); readConfig(c, "w-1") != config {
			c.T.Error("w-1, which was removed once and is off, gets another config")
		}
	})
}

// committed waits until a node runs a plan, and would get it on a reimage.
func committed(c *scenario.Cluster, name string, serial int) {
	c.T.Helper()
	c.RunPlan(serial, name)
	c.Eventually("that plan is committed", func(ctx context.Context) error {
		api, err := c.NodeAPI("cp-1")
		c.Must(err)
		defer api.Close()
		rollout, err := api.Rollout(ctx)
		if got := rollout.Plans[name].Committed.Serial; err == nil && got != serial {
			return fmt.Errorf("plan %d is", got)
		}
		return err
	})
}

func readConfig(c *scenario.Cluster, name string) string {
	config, err := os.ReadFile(filepath.Join(c.Site.Config(name), "config.ign"))
	c.Must(err)
	return string(config)
}
