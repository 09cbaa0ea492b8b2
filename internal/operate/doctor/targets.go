package doctor

import (
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	// sampledPeers is how many other workers each worker probes.
	sampledPeers = 2
	// smallCluster is the most workers that every control plane probes. Beyond it they share them.
	smallCluster = 100
)

// assignTargets says whom each node probes, so that the work grows in step with the cluster.
func assignTargets(nodes []*Node) map[string][]nodeapi.Target {
	targets := map[string][]nodeapi.Target{}
	add := func(from, to *Node) {
		if from != to {
			targets[from.Name()] = append(targets[from.Name()], nodeapi.Target{Peer: to.Node.Peer(), Ports: portsBetween(from, to)})
		}
	}
	core, workers := where(nodes, (*Node).core), where(nodes, func(n *Node) bool { return !n.core() })
	for _, from := range where(core, (*Node).Answered) {
		for _, to := range core {
			add(from, to)
		}
	}
	planes := where(core, func(n *Node) bool { return n.has(pki.ControlPlane) && n.Answered() })
	for i, to := range workers {
		for j, from := range planes {
			if len(workers) <= smallCluster || i%len(planes) == j {
				add(from, to)
			}
		}
	}
	// Workers leave silent machines to the control planes, so that not all wait for each.
	workers = where(workers, (*Node).Answered)
	for i, from := range workers {
		for _, to := range planes {
			add(from, to)
		}
		for step := 1; step <= min(sampledPeers, len(workers)-1); step++ {
			add(from, workers[(i+step)%len(workers)])
		}
	}
	return targets
}

// portsBetween returns the ports of one node that another needs. Workers need none of each other's,
// and probe the node API for the sake of the path that their pods use.
func portsBetween(from, to *Node) []uint16 {
	ports := []uint16{plan.NodeAPIPort}
	if to.has(pki.Etcd) && from.core() {
		ports = append(ports, plan.EtcdClientPort)
	}
	if to.has(pki.Etcd) && from.has(pki.Etcd) {
		ports = append(ports, plan.EtcdPeerPort)
	}
	if to.has(pki.ControlPlane) {
		ports = append(ports, plan.APIServerPort)
	}
	if from.has(pki.ControlPlane) {
		ports = append(ports, plan.KubeletPort)
	}
	return ports
}
