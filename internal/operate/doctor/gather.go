package doctor

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// maxCalls bounds the questions of one kind that are in flight. Three kinds may be.
const maxCalls = 128

// Evidence is all that Diagnose knows.
type Evidence struct {
	Status status.Report
	// Nodes are the declared ones and the clones that are there, in the order of Status.Nodes.
	Nodes []*Node
	// Gone are the other clones.
	Gone fleet.Answers
	// Left have left the cluster file without being removed.
	Left []fleet.Node
	// Revoked are the credentials' tombstones in the lock file.
	Revoked []plan.Tombstone
	// OwnNetwork is true if the pod network is the user's.
	OwnNetwork bool
	// Uncounted is why the clones are not known.
	Uncounted  error
	Kubernetes Kubernetes
	// Uncompared is why the plans were not compared with the cluster file.
	Uncompared error
}

// Node is the evidence from one machine.
type Node struct {
	fleet.Answer
	Exam nodeapi.Examination
	// ExamError is why Exam is missing or incomplete, on a node that answers.
	ExamError error
	// KubeletError is why the API server of KubeletFrom does not reach the node's kubelet, if it
	// has CodeNotYet, and otherwise why that is not known.
	KubeletError error
	KubeletFrom  string
	// Loss is set if the path from this computer drops large packets.
	Loss nodeapi.PacketLoss
	// Elsewhere is the node's answer at another address than its declared one.
	Elsewhere fleet.Answer
	// VIPError is why this computer does not reach the node at the VIP that it holds.
	VIPError string
	// APIServer is the version that its API server gives, or VersionError why it gives none.
	APIServer    string
	VersionError error
	// TrafficError is why a node that has joined did not try its pods' paths.
	TrafficError error
}

// Name is the node's declared name.
func (n *Node) Name() string { return n.Node.Name }

func (n *Node) has(role pki.Role) bool { return n.Node.Has(role) }

func (n *Node) core() bool { return n.has(pki.ControlPlane) || n.has(pki.Etcd) }

func where(nodes []*Node, keep func(*Node) bool) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !keep(n) })
}

func byName(nodes []*Node) map[string]*Node {
	named := make(map[string]*Node, len(nodes))
	for _, n := range nodes {
		named[n.Name()] = n
	}
	return named
}

// each keeps no error, since a failure is evidence, and stays with its node.
func each(f *fleet.Fleet, what string, nodes []*Node, do func(int, *Node)) {
	f.Each(what, len(nodes), maxCalls, func(i int) { do(i, nodes[i]) })
}

// Gather asks every declared node and every clone. The result is worth nothing if ctx ends meanwhile.
func Gather(ctx context.Context, f *fleet.Fleet) Evidence {
	uncounted := f.FindClones(ctx)
	all := f.Survey(ctx, f.Members())
	answers := all.Where(present)
	e := Evidence{Status: status.New(f, answers), Gone: all.Where(fleet.Answer.Gone), Uncounted: uncounted}
	e.Revoked, e.OwnNetwork = f.Revoked, f.OwnNetwork
	e.Left = f.Where(func(n fleet.Node) bool { return n.Undeclared && n.Pool == "" })
	for _, answer := range answers {
		e.Nodes = append(e.Nodes, &Node{Answer: answer})
	}
	// An API server passes for ready for a moment after it has lost its etcd.
	servers := where(e.Nodes, func(n *Node) bool { return n.Done(nodeapi.StepAPIServer) && n.Done(nodeapi.StepEtcd) })
	var work sync.WaitGroup
	work.Go(func() { e.Kubernetes = askKubernetes(ctx, f, servers) })
	work.Go(func() { reachKubelets(ctx, f, servers, e.Nodes) })
	work.Go(func() {
		// A TLS handshake is the first thing to need large packets.
		each(f, "Sent large packets to", where(e.Nodes, func(n *Node) bool { return n.Reach == fleet.Failing }), func(_ int, n *Node) {
			n.Loss, _ = nodeapi.FindPacketLoss(ctx, f.Dial, n.Node.Address)
		})
	})
	work.Go(func() {
		e.Status.Rollout = status.LatestRollout(ctx, f, answers)
		e.Uncompared = e.Status.CompareWithFile(f)
	})
	work.Go(func() { askVersions(ctx, f, servers) })
	work.Go(func() { callVIPs(ctx, f, e.Nodes) })
	examine(ctx, f, e.Nodes)
	confirmRefusals(ctx, f, e.Nodes)
	findStrays(ctx, f, e.Nodes)
	work.Wait()
	tryTraffic(ctx, f, e)
	return e
}

func ask(ctx context.Context, f *fleet.Fleet, n *Node, query nodeapi.ExamineQuery) (nodeapi.Examination, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeapi.ExamineTime+fleet.CallTimeout)
	defer cancel()
	return f.Client(n.Node).Examine(ctx, query)
}

func examine(ctx context.Context, f *fleet.Fleet, nodes []*Node) {
	targets := assignTargets(nodes)
	var missing []string
	for _, n := range where(nodes, func(n *Node) bool { return !n.Answered() }) {
		missing = append(missing, n.Name())
	}
	each(f, "Examined", where(nodes, (*Node).Answered), func(_ int, n *Node) {
		todo := targets[n.Name()]
		first := nodeapi.ExamineQuery{Targets: todo[:min(len(todo), nodeapi.MaxTargets)]}
		if n.core() {
			first.Missing = missing // workers are called by no other worker
		}
		if n.Exam, n.ExamError = ask(ctx, f, n, first); n.ExamError != nil {
			return
		}
		for batch := range slices.Chunk(todo[len(first.Targets):], nodeapi.MaxTargets) {
			more, err := ask(ctx, f, n, nodeapi.ExamineQuery{Targets: batch, PathsOnly: true})
			n.Exam.Paths, n.ExamError = append(n.Exam.Paths, more.Paths...), errors.Join(n.ExamError, err)
		}
	})
}

// confirmRefusals probes again where a port refused although its node listens on it. That is a
// firewall, unless the program started between the two looks.
func confirmRefusals(ctx context.Context, f *fleet.Fleet, nodes []*Node) {
	named := byName(nodes)
	each(f, "Probed again from", nodes, func(_ int, n *Node) {
		var doubtful []*nodeapi.Probe
		var targets []nodeapi.Target
		for _, path := range n.Exam.Paths {
			for i, probe := range path.Ports {
				if to := named[path.To.Name]; to != nil && probe.Outcome == nodeapi.PortRefused && blocked(probe, to) && len(targets) < nodeapi.MaxTargets {
					doubtful, targets = append(doubtful, &path.Ports[i]), append(targets, nodeapi.Target{Peer: path.To, Ports: []uint16{probe.Port}})
				}
			}
		}
		if targets == nil {
			return
		}
		again, _ := ask(ctx, f, n, nodeapi.ExamineQuery{Targets: targets, PathsOnly: true}) // else the first look stands
		for i, path := range again.Paths[:min(len(again.Paths), len(doubtful))] {
			if len(path.Ports) == 1 {
				*doubtful[i] = path.Ports[0]
			}
		}
	})
}

// findStrays asks each missing node at the addresses from which it has called others. TLS proves
// that it is the node that answers.
func findStrays(ctx context.Context, f *fleet.Fleet, nodes []*Node) {
	witnesses := where(nodes, (*Node).core)
	each(f, "Looked for", where(nodes, func(n *Node) bool { return !n.Answered() }), func(_ int, n *Node) {
		places := map[netip.Addr]fleet.Node{}
		for _, witness := range witnesses {
			if from, called := witness.Exam.Callers[n.Name()]; called && from != n.Node.Address && from.IsGlobalUnicast() {
				moved := n.Node
				moved.Address = from
				places[from] = moved
			}
		}
		if found := f.Survey(ctx, slices.Collect(maps.Values(places))).Where(fleet.Answer.Answered); len(found) > 0 {
			n.Elsewhere = found[0]
		}
	})
}

// reachKubelets tries the nodes that believe that they are reached; the others say so themselves.
func reachKubelets(ctx context.Context, f *fleet.Fleet, servers, nodes []*Node) {
	if len(servers) == 0 {
		return
	}
	each(f, "Called the kubelets of", where(nodes, func(n *Node) bool { return n.Done(nodeapi.StepReady) }), func(i int, n *Node) {
		ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
		defer cancel()
		// The next server is another node, so that the path leaves the machine.
		from := servers[(i+1)%len(servers)]
		n.KubeletFrom, n.KubeletError = from.Name(), f.Client(from.Node).Reach(ctx, nodeapi.ReachQuery{Node: n.Name()})
	})
}
