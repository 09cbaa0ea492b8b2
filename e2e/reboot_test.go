//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestReboot(t *testing.T) {
	c := scenario.New(t, lab.FiveNodes)

	c.Step("firstboot is killed at each step of a first boot", func(c *scenario.Cluster) {
		c.Boot(c.Names()...)
		c.Must(lab.Each([]string{"cp-1", "cp-2", "w-1"}, func(name string) error { return killAtEachStep(c, name) }))
		c.Joined()
		c.Voters("cp-1", "cp-2", "cp-3")
	})
	c.Deploy("front", 1, "w-1")
	c.Deploy("back", 1, "w-2")
	c.Reaches("front", "back")

	c.Step("running it again restarts nothing", func(c *scenario.Cluster) {
		const running = `systemctl show -p Id -p InvocationID 'kube*' 'etcd*' 'containerd*' 'rekindle-balancer*' | sort; pgrep -x workload || true`
		before := map[string]string{}
		for _, name := range c.Names() {
			before[name] = c.Exec(name, running)
			c.Must(scenario.Contains(before[name], plan.KubeletUnit, plan.ContainerdUnit))
			c.Exec(name, "systemctl restart "+plan.FirstbootUnit)
		}
		c.Joined()
		for _, name := range c.Names() {
			if after := c.Exec(name, running); after != before[name] {
				c.T.Errorf("%s ran\n%s\nand now runs\n%s", name, before[name], after)
			}
		}
	})

	c.Step("all lose power at once", func(c *scenario.Cluster) {
		c.Kubectl("create", "secret", "generic", "kept", "--from-literal=word=ember")
		c.PowerOff(c.Names()...)
		c.Boot(c.Names()...)
		c.Joined()
		c.Ready()
		c.Voters("cp-1", "cp-2", "cp-3")
		c.Must(scenario.Contains(c.Kubectl("get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}"), "ember"))
		c.Reaches("front", "back")
	})

	c.Step("workers work with one control plane off", func(c *scenario.Cluster) {
		c.PowerOff("cp-1")
		c.Eventually("the API takes writes", func(ctx context.Context) error {
			_, err := c.TryKubectl(ctx, "annotate", "--overwrite", "secret", "kept", "written=yes")
			return err
		})
		c.Deploy("late", 1, "w-2")
		c.Reaches("front", "late")
		c.Refuses("reboot cp-2 --yes", "etcd would lose quorum", "nothing was changed")
		c.Boot("cp-1")
		c.Joined()
	})

	c.Step("reboot names the budget that blocks it", func(c *scenario.Cluster) {
		before := bootIDs(c)
		c.Kubectl("create", "poddisruptionbudget", "keep-back", "--selector=app=back", "--min-available=1")
		c.Refuses("reboot w-2 --yes --timeout 2s", "keep-back", "w-2 was not rebooted")
		c.Kubectl("delete", "poddisruptionbudget", "keep-back")
		if cordoned := cordoned(c); cordoned != "" || !maps.Equal(bootIDs(c), before) {
			c.T.Errorf("it has rebooted a machine, or left %q cordoned", cordoned)
		}
	})

	c.Step("reboot takes every node in turn", func(c *scenario.Cluster) {
		before, evicted := bootIDs(c), c.Running("back", 1)[0]
		c.Kubectl("cordon", "cp-3")
		client, writer := c.UseAPI(), c.Write("cp-1", "cp-2", "cp-3")
		r := c.Try("reboot", "--yes", "--timeout", scenario.Patience.String())
		if c.Logf("%s%s", r.Stderr, r.Stdout); r.Exit != 0 {
			c.T.Fatalf("exit status %d", r.Exit)
		}
		// Two etcd members down at once would last for a whole boot.
		if gap := client.Gap(); gap > 6*time.Second {
			c.T.Errorf("the API was away for %s", gap)
		}
		for name, id := range bootIDs(c) {
			if id == before[name] {
				c.T.Errorf("%s was not rebooted", name)
			}
		}
		if cordoned := cordoned(c); cordoned != "cp-3" {
			c.T.Errorf("%q are cordoned; want only the node that the user has cordoned", cordoned)
		}
		if c.Running("back", 1)[0].UID == evicted.UID {
			c.T.Errorf("%s was not evicted", evicted.Name)
		}
		c.Intact(writer, "cp-1", "cp-2", "cp-3")
		c.Reaches("front", "back")
	})
}

func bootIDs(c *scenario.Cluster) map[string]string {
	ids := map[string]string{}
	for _, name := range c.Names() {
		ids[name] = c.Exec(name, "cat /proc/sys/kernel/random/boot_id")
	}
	return ids
}

func cordoned(c *scenario.Cluster) string {
	return strings.TrimSpace(c.Kubectl("get", "nodes", "-o", "jsonpath={.items[?(@.spec.unschedulable)].metadata.name}"))
}

// killAtEachStep kills a node's firstboot whenever it is seen to have got further,
// until the node has joined.
func killAtEachStep(c *scenario.Cluster, name string) error {
	ctx, cancel := context.WithTimeout(c.T.Context(), 2*scenario.Patience)
	defer cancel()
	var killedAt []nodeapi.StepName
	for tick := time.Tick(50 * time.Millisecond); ; {
		status, err := c.Status(ctx, name)
		step, waiting := status.Current()
		switch {
		case err == nil && status.Joined:
			c.Logf("%s was killed at %v", name, killedAt)
			if len(killedAt) < 3 {
				return fmt.Errorf("%s was caught at too few steps", name)
			}
			return nil
		case waiting && !slices.Contains(killedAt, step.Name):
			if _, err := c.Site.Machine(name).Exec(ctx, "systemctl kill --signal=KILL "+plan.FirstbootUnit); err == nil {
				killedAt = append(killedAt, step.Name)
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("%s, killed at %v, is %s", name, killedAt, step.Wait), err)
		}
	}
}
