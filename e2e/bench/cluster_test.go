//go:build e2e

package bench

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

// Both installers get the published build, which has kubeadm.
const oneNode = `
kubernetes: {version: ` + parts.OldKubernetesVersion + `}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}`

const nodes = oneNode + `
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24}
  - {name: w-1, address: 192.0.2.21/24}
  - {name: w-2, address: 192.0.2.22/24}
  - {name: w-3, address: 192.0.2.23/24}
`

var firstFive = []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2"}

// An installer brings machines into a cluster. Only start is timed.
type installer interface {
	// image leaves machines off, with fresh disks that hold the binaries and images.
	image(names ...string)
	// cleanUp does what an operator must before a dead control plane can be replaced.
	cleanUp(name string)
	// start powers machines on and has them join. It returns at once.
	start(names ...string)
	// settle returns when the installer has nothing left to do.
	settle(names ...string)
	// check ends the test if the installer has given up.
	check()
	// credentials returns an administrator's, for Kubernetes and etcd, or an error while there are none yet.
	credentials() (rest.TLSClientConfig, *clientv3.Client, error)
}

// A timing runs from power-on until every Node is Ready, every member votes and every API server is ready.
// processor is the time that all of the host's processes spent in it.
type timing struct{ seconds, processor series }

type timings struct{ cold, repair, join timing }

// kubeadm's control planes get in each other's way when they join together, so each round tries that
// and one after the other. The cold start is compared with the quicker way.
func TestClusters(t *testing.T) {
	var ours, theirs timings
	cold := map[bool]*timing{false: {}, true: {}}
	for range *rounds {
		for _, inTurn := range []bool{false, true} {
			t.Run("rekindle", func(t *testing.T) {
				c := scenario.NewBaked(t, nodes)
				ours.add(c, rekindle{c}, &ours.cold)
			})
			t.Run("kubeadm", func(t *testing.T) {
				c := scenario.New(t, nodes)
				theirs.add(c, &kubeadm{Cluster: c, inTurn: inTurn}, cold[inTurn])
			})
			if t.Failed() {
				return
			}
		}
	}
	if len(ours.join.seconds) == 0 || len(theirs.join.seconds) == 0 {
		t.Log("no comparison, since -run left out an installer")
		return
	}
	together, inTurn := cold[false].seconds.median(), cold[true].seconds.median()
	theirs.cold = *cold[inTurn < together]
	compare("cold start", ours.cold.seconds, "kubeadm", theirs.cold.seconds)
	report("cold start, processor time: %.1f s for rekindle, %.1f s for kubeadm", ours.cold.processor.median(), theirs.cold.processor.median())
	report("kubeadm's cold start: %.1f s with its control planes joining together, %.1f s in turn", together, inTurn)
	compare("control-plane repair", ours.repair.seconds, "kubeadm", theirs.repair.seconds)
	compare("worker join", ours.join.seconds, "kubeadm", theirs.join.seconds)
}

// TestOneNode gives a machine the cores to itself, as real hardware does.
func TestOneNode(t *testing.T) {
	var ours, theirs timing
	alone := func(c *scenario.Cluster, in installer, to *timing) {
		in.image("cp-1")
		(&watch{Cluster: c, installer: in, nodes: 1}).time(to, "one node", "cp-1")
	}
	for range *rounds {
		t.Run("rekindle", func(t *testing.T) {
			c := scenario.NewBaked(t, oneNode)
			alone(c, rekindle{c}, &ours)
		})
		t.Run("kubeadm", func(t *testing.T) {
			c := scenario.New(t, oneNode)
			alone(c, &kubeadm{Cluster: c}, &theirs)
		})
	}
	if len(ours.seconds) > 0 && len(theirs.seconds) > 0 {
		compare("one node", ours.seconds, "kubeadm", theirs.seconds)
	}
}

func (t *timings) add(c *scenario.Cluster, in installer, cold *timing) {
	w := &watch{Cluster: c, installer: in, nodes: len(firstFive)}
	in.image(firstFive...)
	w.time(cold, "cold start", firstFive...)

	c.PowerOff("cp-3")
	in.cleanUp("cp-3")
	in.image("cp-3")
	w.time(&t.repair, "control-plane repair", "cp-3")

	w.nodes++
	in.image("w-3")
	w.time(&t.join, "worker join", "w-3")
}
