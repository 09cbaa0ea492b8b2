// Package quorum holds the two rules about etcd's majority: whether the cluster can spare a node, and
// whether quorum is lost for good. Both go by etcd's own member list, never by the cluster file. The
// operator's commands ask them before they change anything, and the nodes ask again before they act.
package quorum

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Node is what is known of a control-plane or etcd node.
type Node struct {
	plan.Peer
	// Etcd is zero if the node does not answer, or has no etcd role.
	Etcd nodeapi.EtcdState
	// ControlPlane is true if it should run an API server, and Serving if that is ready.
	ControlPlane, Serving bool
}

// Absence is a way in which the cluster has to do without a node.
type Absence int

const (
	// APIRestart stops its API server for a while.
	APIRestart Absence = iota
	// Restart stops its etcd member too, as a reboot does.
	Restart
	// Reimage is a Restart from which an etcd node returns without its data.
	Reimage
	// Reset takes its etcd data, and it joins again at once.
	Reset
	// Removal takes its member out of etcd for good.
	Removal
)

// Refusal is why the cluster cannot spare a node.
type Refusal struct {
	// Lacks completes "waiting for".
	Lacks         string
	Cause, Remedy string
}

func (r *Refusal) Error() string { return r.Cause + "; " + r.Remedy }

// majority is how many of so many voters make a quorum.
func majority(voters int) int { return voters/2 + 1 }

func votes(s nodeapi.EtcdState) bool { return s.Quorum && !s.Learner }

func holdsData(n Node) bool { return n.Etcd.Holds == nodeapi.HoldsData }

// tally counts the voters of the live cluster other than one node.
type tally struct {
	// live is the state of a member that has quorum in the highest epoch. It is zero if none has.
	live nodeapi.EtcdState
	// voters is the number in its member list, and listed is true if the node is one of them.
	voters int
	listed bool
	// up are the other voters that have quorum, and down the names of the rest.
	up   int
	down []string
}

func count(target plan.Peer, witnesses []Node) (t tally) {
	for _, n := range witnesses {
		if votes(n.Etcd) && (!t.live.Quorum || n.Etcd.Epoch > t.live.Epoch) {
			t.live = n.Etcd
		}
	}
	for _, voter := range Voters(t.live) {
		switch t.voters++; {
		case voter.Address == target.Address:
			t.listed = true
		case slices.ContainsFunc(witnesses, func(n Node) bool {
			return n.Address == voter.Address && votes(n.Etcd) && n.Etcd.Cluster == t.live.Cluster
		}):
			t.up++
		default:
			t.down = append(t.down, cmp.Or(voter.Name, voter.Address.String()))
		}
	}
	return t
}

// shortfall says how far the other voters are from a majority of so many.
func (t tally) shortfall(voters int) string {
	text := fmt.Sprintf("it needs %d of its %d voters, and %d would be left", majority(voters), voters, t.up)
	if len(t.down) > 0 {
		text += "; these members are down: " + strings.Join(t.down, ", ")
	}
	return text
}

const bringBack = "bring them back first, reimage them, or `rekindle remove` them; `rekindle status` explains each"

// Spare decides whether the cluster can do without a node. An outage that the cluster's size makes
// certain is allowed, and described in cost. One that comes of another node being down is refused.
func Spare(target Node, others []Node, absence Absence) (cost string, refusal *Refusal) {
	if absence == Reimage || absence == Reset {
		if refusal := spareData(target, others, absence); refusal != nil {
			return "", refusal
		}
	}
	t := count(target.Peer, append(slices.Clone(others), target))
	lacks := "etcd to keep quorum without " + target.Name
	switch absence {
	case Removal:
		if t.listed && t.up < majority(t.voters-1) {
			return "", &Refusal{lacks, fmt.Sprintf("removing %s would break quorum: %s", target.Peer, t.shortfall(t.voters-1)), bringBack}
		}
		return "", nil
	case Reset:
		return "", nil
	case Restart, Reimage:
		// A member that is cut off from whoever asks, or slow to answer, may still be voting.
		voting := t.listed && (target.Etcd.Running || target.Etcd.Holds == "")
		if voting && t.up < majority(t.voters) {
			if len(t.down) > 0 {
				return "", &Refusal{lacks, fmt.Sprintf("without %s, etcd would lose quorum: %s", target.Name, t.shortfall(t.voters)), bringBack}
			}
			cost = fmt.Sprintf("etcd has no voter to spare, so the API is down while %s is.", target.Name)
		}
	}
	apiCost, refusal := spareAPIServer(target, others)
	if refusal != nil {
		return "", refusal
	}
	return cmp.Or(cost, apiCost), nil
}

// spareData allows a node to lose its etcd data only if it can copy the others' afterwards.
func spareData(target Node, others []Node, absence Absence) *Refusal {
	switch holds := target.Etcd.Holds; {
	case holds == nodeapi.HoldsNothing, holds == nodeapi.HoldsForeignData:
		return nil
	case holds == nodeapi.HoldsDecision && absence == Reimage:
		return nil // its etcd has never run, and a new config may be the only cure
	}
	lacks := "the other etcd nodes to have quorum without " + target.Name
	const remedy = "bring them back or add a node first, or see `rekindle recover`"
	t := count(target.Peer, others)
	// Its entry counts towards the majority until the others have agreed to drop it.
	short := t.listed && t.up < majority(t.voters)
	switch {
	case target.Etcd.Holds == "" && (!t.live.Quorum || short):
		return &Refusal{lacks, target.Name + " does not know yet what etcd data it holds, and the others have no quorum without it",
			"`rekindle status` says what it waits for; to reimage it all the same, power it off first"}
	case !slices.ContainsFunc(others, holdsData):
		wayOut := "take a `rekindle snapshot` and power it off, then reimage it and run `rekindle recover --snapshot`"
		if absence == Reset {
			wayOut = fmt.Sprintf("`rekindle recover --from %s` keeps that data, and `rekindle recover --empty` starts afresh", target.Name)
		}
		return &Refusal{lacks, target.Name + " is the last node known to hold the cluster's data", wayOut}
	case !t.live.Quorum || t.live.Epoch < target.Etcd.Epoch:
		return &Refusal{lacks, fmt.Sprintf("the other etcd nodes have no quorum that %s could join without its data", target.Name), remedy}
	case short:
		return &Refusal{lacks, fmt.Sprintf("wiping the etcd data of %s would break quorum, so it could not join again: %s", target.Name, t.shortfall(t.voters)), remedy}
	}
	return nil
}

func spareAPIServer(target Node, others []Node) (cost string, refusal *Refusal) {
	var unready []string
	for _, n := range others {
		if n.ControlPlane && n.Serving {
			return "", nil
		} else if n.ControlPlane {
			unready = append(unready, n.Name)
		}
	}
	switch {
	case !target.Serving:
		return "", nil
	case unready == nil:
		return fmt.Sprintf("There is no other control plane, so the API is down while %s is.", target.Name), nil
	}
	return "", &Refusal{
		"another API server to be ready while " + target.Name + " restarts", target.Name + " has the only API server that is ready",
		fmt.Sprintf("bring back %s first, as `rekindle status` explains", strings.Join(unready, " and ")),
	}
}
