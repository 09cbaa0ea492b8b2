//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// TestRenumber moves machines with their disks. DHCP gives the control planes their addresses.
func TestRenumber(t *testing.T) {
	c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12, os: debian}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13}
  - {name: w-1, address: 192.0.2.21/24, mac: "52:54:00:00:00:21"}
`)
	j := c.Judge()
	whole := func(c *scenario.Cluster) {
		c.T.Helper()
		c.Wait()
		c.Eventually("the cluster works", j.Works)
		c.Eventually("it is as declared", j.AsDeclared)
		c.Logf("all %d acknowledged writes are present", j.Writer.Acknowledged())
	}
	replug := func(c *scenario.Cluster, name, address string) {
		c.T.Helper()
		hardware := c.Machine(name).Hardware()
		hardware.Address = netip.MustParseAddr(address)
		c.Must(c.Machine(name).Replug(hardware))
	}
	whole(c)
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=word=swordfish")
	c.Exec("w-1", "echo mine >/var/lib/volume")

	c.Step("one member moves, and the others keep quorum", func(c *scenario.Cluster) {
		c.PowerOff("cp-3")
		replug(c, "cp-3", "192.0.2.33")
		c.Boot("cp-3")
		c.Waits("cp-3", nodeapi.StepAddress, "`rekindle renumber`")
		c.Edit("nodes: [{name: cp-3, address: 192.0.2.33}]")
		c.Ends(c.Background("renumber", "--yes"), 0, "cp-3 has the plan for 192.0.2.33", "`rekindle apply` for cp-1, cp-2 and w-1")
		c.Apply(0, "is done")
		whole(c)
		c.Exec("cp-3", "! test -e "+plan.EtcdDir+"/aside")
	})

	c.Step("every machine moves to another subnet", func(c *scenario.Cluster) {
		j.Writer.Paused(func() { c.PowerOff(c.Names()...) }) // what a power cut in mid-write loses is TestQuorumLoss's matter
		for i, name := range c.ControlPlanes() {
			address := fmt.Sprint("198.51.100.", 11+i)
			replug(c, name, address)
			c.Edit(fmt.Sprintf("nodes: [{name: %s, address: %s}]", name, address))
		}
		replug(c, "w-1", "198.51.100.21")
		c.Edit("nodes: [{name: w-1, address: 198.51.100.21/24}]")
		c.Boot("cp-1", "cp-2")
		c.Waits("cp-1", nodeapi.StepAddress, "198.51.100.11")
		c.Waits("cp-2", nodeapi.StepAddress, "198.51.100.12")

		c.Refuses("generate", "`rekindle renumber`")
		c.Refuses("recover --from cp-1 --yes", "no data was moved", "`rekindle renumber`")
		c.Refuses("recover --empty --yes", "no data was moved")
		c.Refuses("reset cp-1 --yes", "no data was moved")
		c.Edit(`nodes: [{name: cp-2, osVersion: other}]`)
		c.Refuses("renumber --yes", "also changes its osVersion", "nothing was changed")
		c.Edit(`nodes: [{name: cp-2, osVersion: null}]`)
		c.Refuses("renumber --yes", "no answer from cp-3 and w-1") // cp-3 may hold the newest data
		c.Exec("cp-1", "! test -e "+plan.EtcdDir+"/aside")

		// A static address is changed by hand, as at the console.
		files, err := filepath.Glob(c.Machine("w-1").Path("/etc/systemd/network/*.network"))
		c.Must(err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			c.Must(err)
			c.Must(os.WriteFile(file, []byte(strings.ReplaceAll(string(text), "192.0.2.", "198.51.100.")), 0o644))
		}
		c.Boot("cp-3", "w-1")
		c.Waits("cp-3", nodeapi.StepAddress, "198.51.100.13")
		c.Waits("w-1", nodeapi.StepAddress, "198.51.100.21")
		c.Says("status", "run `rekindle renumber`")
		began := time.Now()
		c.Ends(c.Background("renumber", "--yes"), 0, "etcd has quorum")
		whole(c)
		c.Logf("the cluster was whole %.0f s after the command began", time.Since(began).Seconds())
		c.Must(scenario.Contains(c.Kubectl("get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}"), "swordfish"))
		c.Exec("w-1", "grep mine /var/lib/volume")
		c.Must(scenario.Contains(c.Rekindle("renumber"), "already"))
		c.Eventually("apply has nothing to do", func(context.Context) error { return exitsZero(c.Try("apply", "--dry-run", "--exit-code")) })
	})

	c.Step("they move back by a reimage, with a snapshot", func(c *scenario.Cluster) {
		c.Edit(`nodes: [{name: cp-1, address: 192.0.2.11/24}, {name: cp-2, address: 192.0.2.12/24}, {name: cp-3, address: 192.0.2.13/24}, {name: w-1, address: 192.0.2.21/24}]`)
		c.Edit("etcd: {args: {snapshot-count: 5000}}")
		c.Refuses("renumber --yes", "its etcd's settings", "nothing was changed")
		c.Edit("etcd: null")
		c.Refuses("renumber --yes", "Saved a snapshot")
		j.Writer.Paused(func() {
			c.Refuses("renumber --yes", "Saved a snapshot", "no answer from")
			c.Generate()
			c.Reimage(c.Names()...)
			c.Wait()
			saved, err := filepath.Glob(filepath.Join(c.Site.Dir, "snapshots", "*.db"))
			c.Must(err)
			c.Recover("--snapshot", saved[len(saved)-1])
		})
		whole(c)
	})
}

func exitsZero(r scenario.Result) error {
	if r.Exit != 0 {
		return fmt.Errorf("exit status %d:\n%s", r.Exit, r)
	}
	return nil
}
