package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Observation is all that Decide goes by.
type Observation struct {
	Record               Record
	Published, Committed Entries
	// Nodes are sorted by name.
	Nodes []Node
}

// Node is one machine as the conductor last saw it.
type Node struct {
	Peer plan.Peer
	// Owner is the identity whose plan it runs.
	Owner pki.Identity
	// Status is nil if it did not answer. Error then says why, and Silent for how long that has been so.
	Status *nodeapi.Status
	Error  error
	Silent time.Duration
	// Unwell is for how long it has answered without having joined.
	Unwell time.Duration
}

// plans is the zero value for a node that does not answer.
func (n Node) plans() nodeapi.PlanStatus {
	if n.Status == nil {
		return nodeapi.PlanStatus{}
	}
	return n.Status.Plan
}

func (n Node) done(name nodeapi.StepName) bool {
	return n.Status != nil && slices.ContainsFunc(n.Status.Steps, func(s nodeapi.Step) bool { return s.Name == name && s.Done })
}

// applying returns what the manifests wait for. An API server that is down for good holds up no rollout.
func (n Node) applying() (wait nodeapi.Wait) {
	for _, s := range n.Status.Steps {
		switch {
		case s.Done:
		case s.Name == nodeapi.StepAPIServer && n.Status.Time.Sub(s.Since) >= lostAfter:
			return nodeapi.Wait{}
		case s.Name == nodeapi.StepManifests:
			wait = s.Wait
		}
	}
	return wait
}

func (n Node) canSave() bool { return n.Owner.Has(pki.Etcd) && n.done(nodeapi.StepEtcd) }

func (n Node) forQuorum() quorum.Node {
	seen := quorum.Node{Peer: n.Peer, ControlPlane: n.Owner.Has(pki.ControlPlane), Serving: n.done(nodeapi.StepAPIServer)}
	if n.Status != nil && n.Status.Etcd != nil {
		// A status has the member's state as last seen, which is stale while its step fails early.
		seen.Etcd = *n.Status.Etcd
		seen.Etcd.Quorum = seen.Etcd.Quorum && n.done(nodeapi.StepEtcd)
	}
	return seen
}

// sound reports whether its plan works. The steps left out also depend on what the user runs in the cluster.
func (n Node) sound() bool {
	return n.Status != nil && n.plans().Trial.IsZero() && n.Status.Serial == n.plans().Good.Serial &&
		!slices.ContainsFunc(n.Status.Steps, func(s nodeapi.Step) bool {
			return !s.Done && s.Name != nodeapi.StepReady && s.Name != nodeapi.StepManifests
		})
}

// tier orders the turns. API servers come first, since no kubelet may be newer than they are.
func (n Node) tier() int {
	switch {
	case n.Owner.Has(pki.ControlPlane):
		return 0
	case n.Owner.Has(pki.Etcd):
		return 1
	}
	return 2
}

// kind is the same for two nodes if one passing its change says much about the other.
func (n Node) kind() string {
	return fmt.Sprint(n.Peer.Pool, n.Owner.Roles, n.plans().Offer.Change.Restart)
}

func (n Node) silence() nodeapi.Wait {
	wait := nodeapi.Wait{For: n.Peer.Name + " to answer"}
	if n.Error != nil {
		wait.Error = n.Error.Error()
	}
	return wait
}

func (n Node) trouble() nodeapi.Wait {
	step, _ := n.Status.Current()
	return step.Wait
}

// voters returns etcd's voting members, as the first member with quorum lists them.
func (o Observation) voters() []plan.Peer {
	var declared []plan.Peer
	for _, n := range o.Nodes {
		if n.Status != nil && n.Status.Etcd != nil && n.Status.Etcd.Quorum {
			return quorum.Voters(*n.Status.Etcd)
		}
		if n.Owner.Has(pki.Etcd) {
			declared = append(declared, n.Peer)
		}
	}
	return declared
}

func (o Observation) node(match func(Node) bool) (Node, bool) {
	if i := slices.IndexFunc(o.Nodes, match); i >= 0 {
		return o.Nodes[i], true
	}
	return Node{}, false
}

func (o Observation) named(name string) (Node, bool) {
	return o.node(func(n Node) bool { return n.Peer.Name == name })
}

// target returns the plan that was published for a node.
func (o Observation) target(n Node) (Entry, bool) {
	e, published := o.Published[n.Owner.Name]
	return e, published && !e.Dropped
}
