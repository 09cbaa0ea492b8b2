package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// link is one node's probe of another.
type link struct {
	from, to *Node
	nodeapi.Path
}

func linksOf(e Evidence) []link {
	named := byName(e.Nodes)
	var links []link
	for _, from := range e.Nodes {
		for _, path := range from.Exam.Paths {
			if to := named[path.To.Name]; to != nil {
				links = append(links, link{from, to, path})
			}
		}
	}
	return links
}

// alive reports whether anything came back.
func (l link) alive() bool {
	return slices.ContainsFunc(l.Ports, func(p nodeapi.Probe) bool { return p.Outcome != nodeapi.PortSilent })
}

func (l link) lossy() bool { return l.Loss.Dropped > 0 }

// blocked tells a firewall from a program that does not run, whose port refuses too.
func blocked(probe nodeapi.Probe, to *Node) bool {
	return probe.Outcome == nodeapi.PortSilent || probe.Outcome == nodeapi.PortRefused && slices.Contains(to.Exam.Listening, probe.Port)
}

// silentMachines explains each node that gives no status, with the help of what others see of it.
func silentMachines(e Evidence) []finding {
	seen, lossy := map[*Node]bool{}, map[*Node]bool{}
	for _, l := range linksOf(e) {
		seen[l.to], lossy[l.to] = seen[l.to] || l.alive(), lossy[l.to] || l.lossy()
	}
	var found []finding
	for _, n := range where(e.Nodes, func(n *Node) bool { return !n.Answered() }) {
		if n.Reach == fleet.Failing && lossy[n] {
			continue // blockedPaths has it
		}
		found = append(found, silence(n, seen[n]))
	}
	return found
}

func silence(n *Node, seen bool) finding {
	is := func(kind Kind, text, remedy string) finding { return fault(kind, levelMachine, n, text, remedy) }
	const checkAddress = "check the node's address, mac and interface in the cluster file, or its DHCP reservation"
	switch {
	case n.Node.Removed:
		return is(KindRemoved, "it was removed, and is still declared", "delete it from the cluster file, or run `rekindle generate` and reimage it")
	case n.Elsewhere.Answered() && !n.Elsewhere.Done(nodeapi.StepAddress):
		return is(KindAddress, fmt.Sprintf("the machine is up at %s, and does not have its declared address %s", n.Elsewhere.Node.Address, n.Node.Address), checkAddress)
	case n.Elsewhere.Answered():
		return is(KindAddress, fmt.Sprintf("the machine answers at %s, and not at its declared address %s", n.Elsewhere.Node.Address, n.Node.Address),
			"if the cluster file has changed, reimage the machine, or move it and run `rekindle renumber`; otherwise check the link that has the declared address")
	case n.Reach == fleet.Foreign:
		return is(KindOtherCluster, n.Err.Error(), n.Wait().Remedy)
	case n.Reach == fleet.Misplaced:
		return is(KindOtherNode, n.Err.Error(), n.Wait().Remedy)
	case n.Reach == fleet.Refusing:
		return is(KindFirstboot, fmt.Sprintf("the machine is up, and firstboot does not answer on port %d", plan.NodeAPIPort),
			"read the machine's console, which says whether firstboot could be downloaded; if it runs, a firewall rejects the port")
	case n.Reach == fleet.Off && seen:
		return is(KindPort, fmt.Sprintf("other nodes see that the machine is up, and TCP port %d (the node API) is blocked from this computer", plan.NodeAPIPort),
			"open the port to this computer and to the nodes, or run rekindle from the nodes' network")
	case n.Reach == fleet.Off:
		return is(KindOff, "the machine is off, or not on the network: nothing answers at its address",
			"power it on; if it is on, its console says what it waits for")
	case n.Loss.Dropped > 0:
		return is(KindMTU, "the path from this computer drops large packets: "+describeLoss(n.Loss),
			fmt.Sprintf("repair the link, or lower this computer's MTU to %d", n.Loss.Passes))
	default:
		return is(KindFirstboot, "the node API gives no usable answer: "+n.Wait().Error, cmp.Or(n.Wait().Remedy, "read the machine's console"))
	}
}

func describeLoss(loss nodeapi.PacketLoss) string {
	return fmt.Sprintf("%d bytes pass and %d do not, which is less than the MTU", loss.Passes, loss.Dropped)
}

// portUses says what each port is for, and which step is the first to need it.
var portUses = map[uint16]struct {
	name  string
	level level
}{
	plan.NodeAPIPort:    {"the node API", levelNetwork},
	plan.EtcdPeerPort:   {"etcd's peers", levelEtcd},
	plan.EtcdClientPort: {"etcd's clients", levelEtcd},
	plan.APIServerPort:  {"the API server", levelAccess},
	plan.KubeletPort:    {"the kubelet", levelReady},
}

func blockedPaths(e Evidence) []finding {
	var cut, lossy, betweenWorkers []link
	closed := map[uint16][]link{}
	for _, l := range linksOf(e) {
		if l.lossy() {
			lossy = append(lossy, l)
		}
		shut := slices.DeleteFunc(slices.Clone(l.Ports), func(p nodeapi.Probe) bool { return !blocked(p, l.to) })
		switch {
		case !l.to.Answered() || len(shut) == 0:
		case !l.from.core() && !l.to.core():
			betweenWorkers = append(betweenWorkers, l)
		case !l.alive():
			cut = append(cut, l)
		default:
			for _, probe := range shut {
				closed[probe.Port] = append(closed[probe.Port], l)
			}
		}
	}
	var found []finding
	for _, b := range blame(cut) {
		found = append(found, b.finding(KindCutOff, levelNetwork, "no connection gets through "+b.directions(), "check the routes and firewalls between these machines"))
		betweenWorkers = slices.DeleteFunc(betweenWorkers, b.involves)
	}
	for _, b := range blame(lossy) {
		loss := slices.MinFunc(b.links, func(x, y link) int { return x.Loss.Passes - y.Loss.Passes }).Loss
		found = append(found, b.finding(KindMTU, levelNetwork, "large packets are dropped "+b.directions()+": "+describeLoss(loss),
			fmt.Sprintf("raise the MTU of the switch or tunnel on the way, or set mtu: %d for the nodes", loss.Passes)))
	}
	for _, port := range slices.Sorted(maps.Keys(closed)) {
		for _, b := range blame(closed[port]) {
			found = append(found, b.finding(KindPort, portUses[port].level, fmt.Sprintf("TCP port %d (%s) is blocked %s", port, portUses[port].name, b.directions()),
				fmt.Sprintf("open TCP port %d in the machines' firewalls and in those between them", port)))
		}
	}
	if len(betweenWorkers) > 0 {
		f := finding{level: levelNetwork, Cause: Cause{
			Kind: KindCutOff, Warning: true, Text: fmt.Sprintf("other workers cannot connect to port %d, so the path between their pods is untested", plan.NodeAPIPort),
			Remedy: "nothing, if a firewall is meant to stop that and lets the pods' traffic through",
		}}
		for _, l := range betweenWorkers {
			f.Nodes = append(f.Nodes, l.to.Name())
		}
		f.Nodes = slices.Compact(slices.Sorted(slices.Values(f.Nodes)))
		found = append(found, f)
	}
	return found
}

// culprit is a node, and the broken links that begin or end at it.
type culprit struct {
	node  *Node
	links []link
}

// blame puts broken links down to few nodes: first the one that is part of the most. Of two that
// are part of as many, it takes the one that is called.
func blame(links []link) []culprit {
	var order []*Node
	touching, score := map[*Node][]link{}, map[*Node]int{}
	for _, l := range links {
		for _, n := range []*Node{l.to, l.from} {
			if touching[n] == nil {
				order = append(order, n)
			}
			touching[n] = append(touching[n], l)
		}
		score[l.to], score[l.from] = score[l.to]+3, score[l.from]+2
	}
	slices.SortStableFunc(order, func(a, b *Node) int { return score[b] - score[a] })
	var culprits []culprit
	blamed := map[*Node]bool{}
	for _, n := range order {
		if left := slices.DeleteFunc(touching[n], func(l link) bool { return blamed[l.from] || blamed[l.to] }); len(left) > 0 {
			culprits, blamed[n] = append(culprits, culprit{n, left}), true
		}
	}
	return culprits
}

func (c culprit) involves(l link) bool { return l.from == c.node || l.to == c.node }

func (c culprit) ends() (callers, called []string) {
	for _, l := range c.links {
		if l.to == c.node {
			callers = append(callers, l.from.Name())
		} else {
			called = append(called, l.to.Name())
		}
	}
	return callers, called
}

func (c culprit) directions() string {
	callers, called := c.ends()
	if slices.Equal(callers, called) {
		return "between it and " + list(callers)
	}
	var ways []string
	if callers != nil {
		ways = append(ways, "from "+list(callers)+" to it")
	}
	if called != nil {
		ways = append(ways, "from it to "+list(called))
	}
	return strings.Join(ways, ", and ")
}

func (c culprit) finding(kind Kind, at level, text, remedy string) finding {
	f := fault(kind, at, c.node, text, remedy)
	// Nodes wait for those that they call, and for a control plane to call them.
	if callers, called := c.ends(); at == levelReady {
		f.alsoHolds = called
	} else if c.node.core() {
		f.alsoHolds = callers
	}
	return f
}
