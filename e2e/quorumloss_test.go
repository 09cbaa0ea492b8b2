//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const threePlanesOneWorker = `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24}
  - {name: w-1, address: 192.0.2.21/24}
`

func TestQuorumLoss(t *testing.T) {
	t.Run("three control planes", func(t *testing.T) {
		c := scenario.StartBaked(t, threePlanesOneWorker)
		members := c.ControlPlanes()
		w := c.Write(members...)
		c.Writing(w)

		c.Step("with quorum, recover refuses and reset works", func(c *scenario.Cluster) {
			c.Refuses("recover --from cp-1 --yes", "has quorum")
			c.Must(scenario.Contains(c.Rekindle("reset", "cp-3", "--yes"), plan.EtcdDir+"/aside/"))
			c.Wait()
			c.Intact(w, members...)
		})

		c.Step("two are wiped with the survivor up", func(c *scenario.Cluster) {
			w.Pause()
			c.Agree(members...)
			c.Wipe("cp-2", "cp-3")
			w.Resume()
			c.Boot("cp-2", "cp-3")
			c.Waits("cp-2", nodeapi.StepEtcd, "cp-1")
			c.Says("status", "`rekindle recover --from cp-1`")
			foundNothing(c, "cp-2", "cp-3")
			c.Refuses("reset cp-1 --yes", "`rekindle recover --from cp-1`")
			c.Refuses("recover --from cp-2 --yes", "holds no etcd data")
			c.Refuses("recover --from cp-1", "REVISION", "--yes")

			interruptRecovery(c, "cp-1")
			c.Recover("--from", "cp-1")
			c.Must(scenario.Contains(c.Try("recover", "--from", "cp-1").Stderr, "no data is touched"))
			c.Writing(w)
			c.Wait()
			c.Intact(w, members...)
		})

		c.Step("two are wiped with the survivor off", func(c *scenario.Cluster) {
			w.Pause()
			c.Agree(members...)
			c.PowerOff(c.Names()...) // the worker too, so that no claim holds the two back
			w.Resume()
			c.Reimage("cp-1", "cp-3")
			c.Waits("cp-1", nodeapi.StepEtcd, "cp-2", "power it on")
			foundNothing(c, "cp-1", "cp-3")
			c.Boot("cp-2", "w-1")
			c.Says("status", "`rekindle recover --from cp-2`")
			c.Recover("--from", "cp-2")
			c.Writing(w)
			c.Wait()
			c.Intact(w, members...)
		})

		c.Step("power is cut in mid-write, and an old member returns late", func(c *scenario.Cluster) {
			w.Hurry.Store(true)
			c.Writing(w)
			c.PowerOff(members...)
			w.Hurry.Store(false)
			w.Pause()
			before := w.Acknowledged()
			w.Resume()
			c.Wipe("cp-1")
			c.Boot("cp-1", "cp-3")
			c.Says("status", "no-quorum", "blank")
			c.Must(scenario.Contains(c.Recover("--from", "cp-3").String(), "no answer from cp-2"))
			c.Writing(w)

			lost := c.Lost(w, "cp-1", "cp-3")
			c.Logf("of %d writes acknowledged before the power cut, the last %d are lost", len(before), len(lost))
			if len(lost) > 20 || !slices.Equal(lost, before[len(before)-len(lost):]) {
				c.T.Fatalf("more than the last few writes are lost: %v", lost)
			}
			w.Forget(lost)

			asideBefore, _ := os.ReadDir(c.Machine("cp-2").Path(plan.EtcdDir + "/aside"))
			c.Boot("cp-2")
			c.Wait()
			if aside, err := os.ReadDir(c.Machine("cp-2").Path(plan.EtcdDir + "/aside")); len(aside) != len(asideBefore)+1 {
				c.T.Errorf("cp-2 did not keep its old data: %v, %v", aside, err)
			}
		})

		c.Voters(members...)
		c.Deploy("web", 1, "w-1")
		c.Intact(w, members...)
	})

	t.Run("a sole control plane", func(t *testing.T) {
		c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: w-1, address: 192.0.2.21/24}
`)
		w := c.Write("cp-1")
		c.Deploy("old", 1, "w-1")
		running := workloads(c, "w-1")

		c.Reimage("cp-1")
		c.Waits("cp-1", nodeapi.StepEtcd, "w-1", "rekindle recover")
		foundNothing(c, "cp-1")
		if now := workloads(c, "w-1"); len(now) != 1 || !slices.Equal(now, running) {
			t.Errorf("w-1 ran the pods %v, and now runs %v", running, now)
		}

		w.Forget(w.Acknowledged())
		c.Recover("--empty")
		c.Wait()
		c.Ready()
		runsOnly(c, "w-1", nil)
		c.Deploy("new", 1, "w-1")
		c.Intact(w, "cp-1")
	})
}

// foundNothing watches blank nodes for longer than it takes to listen for claims and to forget one.
func foundNothing(c *scenario.Cluster, names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.Waits(name, nodeapi.StepEtcd, "; ")
	}
	c.Throughout(13*time.Second, "no second cluster forms", func(ctx context.Context) error {
		for _, name := range names {
			status, err := c.Status(ctx, name)
			if err != nil {
				return err
			}
			if status.Etcd == nil || status.Etcd.Holds != nodeapi.HoldsNothing {
				return fmt.Errorf("%s is not blank: %+v", name, status.Etcd)
			}
		}
		return nil
	})
}

// interruptRecovery kills the command while the node is replaying its log.
func interruptRecovery(c *scenario.Cluster, name string) {
	c.T.Helper()
	ctx, kill := context.WithTimeout(c.T.Context(), scenario.Patience)
	defer kill()
	replaying := c.Machine(name).Path(plan.EtcdDir + "/staging/replay")
	go func() {
		for tick := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-tick {
			if _, err := os.Stat(replaying); err == nil {
				kill()
			}
		}
	}()
	out, err := c.Site.Command(ctx, "recover", "--from", name, "--yes").CombinedOutput()
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		c.T.Fatalf("recover was not caught in the act: %v\n%s", err, out)
	}
}
