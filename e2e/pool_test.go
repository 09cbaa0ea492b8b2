//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestPool(t *testing.T) {
	const forgetAfter = 10 * time.Second
	c := scenario.NewBaked(t, `
kubernetes:
  controllerManager:
    args: {node-monitor-grace-period: 20s} # so that a clone is missed sooner
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
pools:
  - {name: edge, os: fedora-coreos, ranges: [192.0.2.160/28]}
  - name: burst
    os: debian
    ranges: [192.0.2.128/28, 198.51.100.128/28]
    labels: {example.com/tier: burst}
    forgetAfter: `+forgetAfter.String())
	// Each machine is called what it should come to call itself.
	var clones []scenario.Clone
	var names []string
	for i := 1; i <= 4; i++ {
		names = append(names, fmt.Sprintf("burst-52540000000%d", i))
		clones = append(clones, scenario.Clone{
			Machine: names[i-1], Pool: "burst", OS: lab.Debian, MAC: fmt.Sprintf("52:54:00:00:00:0%d", i), Address: fmt.Sprintf("192.0.2.13%d", i),
		})
	}
	stray := scenario.Clone{Machine: "stray", Pool: "burst", OS: lab.Debian, MAC: "52:54:00:00:00:99", Address: "192.0.2.99"}

	c.Step("four clones join under names of their own", func(c *scenario.Cluster) {
		c.Boot("cp-1")
		c.BootClones(append(clones, stray)...)
		c.Must(scenario.Contains(c.Rekindle("wait", "--clones", "4", "--timeout", scenario.Patience.String()), "5 of 5 nodes joined"))
		c.Ready(names...)
		c.Must(clonesAre(c, names...)(c.T.Context()))
		ids := c.Kubectl("get", "nodes", "--selector=example.com/tier=burst", "--output=jsonpath={.items[*].status.nodeInfo.machineID}")
		if all := strings.Fields(ids); len(all) != 4 || len(slices.Compact(all)) != 1 {
			c.T.Errorf("the Nodes with the pool's label have the machine IDs %s", ids)
		}
		if host := c.Exec(names[0], "uname -n"); host != names[0] {
			c.T.Errorf("the host name of %s is %s", names[0], host)
		}
		c.Must(scenario.Contains(c.Rekindle("logs", names[1]), names[1]))
		c.Deploy("near", 1, names[2])
		c.Deploy("far", 1, names[3])
		c.Reaches("near", "far")
		c.Kubectl("delete", "deployment", "near", "far", "--wait=false")
	})

	c.Check("one outside the ranges is denied", func(c *scenario.Cluster) {
		c.Waits("stray", nodeapi.StepEnrol, "OutOfRange", stray.Address)
		c.Says("status", "burst-525400000099 at 192.0.2.99", "OutOfRange", "192.0.2.128/28")
		c.Says("doctor", "the clone at 192.0.2.99 is denied", "share a machine ID")
		c.Must(scenario.Contains(c.Rekindle("logs", stray.Address), "OutOfRange"))
		c.Must(clonesAre(c, names...)(c.T.Context()))
	})

	c.Step("a reimaged clone gets its name back, and a twin does not get it", func(c *scenario.Cluster) {
		twin := stray
		twin.MAC, twin.Address = clones[0].MAC, "198.51.100.131"
		clones[1].Address = "192.0.2.140" // as when its lease has run out
		c.BootClones(clones[1], twin)
		c.Joined(names[1])
		c.Ready(names[1])
		c.Waits("stray", nodeapi.StepEnrol, "NameTaken", names[0]+" still answers at 192.0.2.131")
		c.PowerOff("stray")
		for _, clone := range clones[:2] {
			c.Must(scenario.Contains(c.Kubectl("get", "node", clone.Machine, "--output=wide"), clone.Address))
		}
		c.Must(clonesAre(c, names...)(c.T.Context()))
	})

	before, err := cloneNodes(t.Context(), c)
	c.Must(err)
	kept := func(c *scenario.Cluster, names ...string) scenario.Condition {
		return func(ctx context.Context) error {
			now, err := cloneNodes(ctx, c)
			if i := slices.IndexFunc(names, func(name string) bool { return now[name] != before[name] }); err == nil && i >= 0 {
				return fmt.Errorf("the Node %s was deleted", names[i])
			}
			return err
		}
	}

	c.Step("one that is gone is forgotten, and one that only lost the API is not", func(c *scenario.Cluster) {
		heal := c.Drop(fmt.Sprintf("iifname %q tcp dport %d", c.Machine(names[2]).Port(), plan.APIServerPort))
		c.PowerOff(names[3])
		c.Says("status", "1 clone is gone", "forgotten once it has been gone for 10s")
		c.Kubectl("wait", "node", names[2], "--for=condition=Ready=Unknown", "--timeout=2m")
		c.Throughout(forgetAfter*3/2, "those that answer keep their Nodes", kept(c, names[:3]...))
		c.Eventually(names[3]+" is forgotten", clonesAre(c, names[:3]...))
		heal()
		c.Eventually("status no longer lists it", func(context.Context) error {
			if table := c.Rekindle("status"); strings.Contains(table, names[3]) {
				return fmt.Errorf("it says:\n%s", table)
			}
			return nil
		})
	})

	c.Step("an outage of the control plane costs no Node, and a forgotten clone returns", func(c *scenario.Cluster) {
		c.PowerOff("cp-1")
		c.Boot(names[3])
		c.Throughout(forgetAfter, "a clone is reached without a control plane", func(context.Context) error {
			return scenario.Contains(c.Try("logs", clones[0].Address).Stdout, names[0])
		})
		c.Boot("cp-1")
		c.Rekindle("wait", "--clones", "4", "--timeout", scenario.Patience.String())
		c.Ready(names...)
		c.Must(kept(c, names[:3]...)(c.T.Context()))
	})

	c.Step("a clone is removed", func(c *scenario.Cluster) {
		c.Rekindle("remove", names[0], "--yes")
		c.Waits(names[0], nodeapi.StepRemoved)
		c.Must(clonesAre(c, names[1:]...)(c.T.Context()))
	})

	const edge = "edge-525400000099"
	c.Step("a booted disk under another MAC address is another clone, and so is one of another pool", func(c *scenario.Cluster) {
		const name = "burst-525400000005"
		c.PowerOff(names[0])
		hardware := c.Machine(names[0]).Hardware()
		hardware.MAC, hardware.Address = "52:54:00:00:00:05", netip.MustParseAddr("192.0.2.135")
		c.Must(c.Machine(names[0]).Replug(hardware))
		c.Boot(names[0])
		c.BootClones(scenario.Clone{Machine: "stray", Pool: "edge", OS: lab.FedoraCoreOS, MAC: stray.MAC, Address: "192.0.2.161"})
		c.Rekindle("wait", "--clones", "5", "--timeout", scenario.Patience.String())
		c.Must(clonesAre(c, names[1], names[2], names[3], name, edge)(c.T.Context()))
	})

	c.Step("a pool is removed", func(c *scenario.Cluster) {
		c.Rekindle("remove", "burst", "--yes")
		c.Must(clonesAre(c, edge)(c.T.Context()))
		c.BootClones(clones[3])
		c.Waits(names[3], nodeapi.StepRemoved)
		c.Must(clonesAre(c, edge)(c.T.Context()))
	})

	c.Check("a change of a pool reaches its running clones", func(c *scenario.Cluster) {
		c.Edit("pools: [{name: edge, os: fedora-coreos, ranges: [192.0.2.160/28], labels: {example.com/tier: edge}}]")
		c.Rekindle("apply", "--yes", "--timeout", "90s")
		c.Must(scenario.Contains(c.Kubectl("get", "nodes", "--selector=example.com/tier=edge"), edge))
	})
}

// cloneNodes returns the UIDs of all Nodes but the control plane's.
func cloneNodes(ctx context.Context, c *scenario.Cluster) (map[string]types.UID, error) {
	list, err := c.Kube().Core.Nodes().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name!=cp-1"})
	if err != nil {
		return nil, err
	}
	uids := map[string]types.UID{}
	for _, node := range list.Items {
		uids[node.Name] = node.UID
	}
	return uids, nil
}

func clonesAre(c *scenario.Cluster, names ...string) scenario.Condition {
	return func(ctx context.Context) error {
		uids, err := cloneNodes(ctx, c)
		if got := slices.Sorted(maps.Keys(uids)); err == nil && !slices.Equal(got, names) {
			return fmt.Errorf("the clones' Nodes are %v, want %v", got, names)
		}
		return err
	}
}
