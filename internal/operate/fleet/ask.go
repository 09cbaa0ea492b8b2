package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Answer is what one node said, or why it said nothing.
type Answer struct {
	Node  Node
	Reach Reach
	// Err is set if the call failed, and Status if it did not.
	Err    error
	Status nodeapi.Status
	// Offset is how far the node's clock is ahead of ours, give or take Slack.
	Offset, Slack time.Duration
}

// String returns the node's name.
func (a Answer) String() string { return a.Node.Name }

// Answered reports whether Status is set.
func (a Answer) Answered() bool { return a.Reach == Answering }

// Done reports whether the node has done a step.
func (a Answer) Done(name nodeapi.StepName) bool {
	return slices.ContainsFunc(a.Status.Steps, func(s nodeapi.Step) bool { return s.Name == name && s.Done })
}

// Misses reports whether the node has a step, and has not done it.
func (a Answer) Misses(name nodeapi.StepName) bool {
	return slices.ContainsFunc(a.Status.Steps, func(s nodeapi.Step) bool { return s.Name == name && !s.Done })
}

// Removed reports whether the node knows of its own tombstone.
func (a Answer) Removed() bool {
	return slices.ContainsFunc(a.Status.Steps, func(s nodeapi.Step) bool { return s.Name == nodeapi.StepRemoved })
}

// Wait says what the node waits for. It is zero for one that has joined.
func (a Answer) Wait() nodeapi.Wait {
	if a.Gone() {
		return goneWait(a.Node, a.Err)
	}
	if a.Err != nil {
		return waitFor(a.Node, a.Err)
	}
	step, _ := a.Status.Current()
	return step.Wait
}

// Etcd returns what the node holds and sees; it is zero if that is not known.
func (a Answer) Etcd() nodeapi.EtcdState {
	if a.Status.Etcd == nil {
		return nodeapi.EtcdState{}
	}
	return *a.Status.Etcd
}

// Votes reports whether the node is a voting member of a cluster that has quorum.
func (a Answer) Votes() bool { return a.Etcd().Quorum && !a.Etcd().Learner }

// Answers are those of several nodes.
type Answers []Answer

// Where returns the answers that pass a test.
func (as Answers) Where(keep func(Answer) bool) Answers {
	kept := as[:0:0]
	for _, a := range as {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

// Of returns the answer of a node; it is zero if the node was not asked.
func (as Answers) Of(node Node) Answer {
	for i := range as { // an answer is too large to copy for each comparison
		if as[i].Node.Name == node.Name {
			return as[i]
		}
	}
	return Answer{}
}

// ByName returns the answers by their nodes' names.
func (as Answers) ByName() map[string]*Answer {
	named := make(map[string]*Answer, len(as))
	for i := range as {
		named[as[i].Node.Name] = &as[i]
	}
	return named
}

// Nodes returns who was asked.
func (as Answers) Nodes() []Node {
	nodes := make([]Node, len(as))
	for i, a := range as {
		nodes[i] = a.Node
	}
	return nodes
}

// Epoch returns the highest that any of the nodes has seen.
func (as Answers) Epoch() int {
	epoch := 0
	for _, a := range as {
		epoch = max(epoch, a.Status.Epoch, a.Etcd().Epoch)
	}
	return epoch
}

// Voters returns the voting members of the cluster with the highest epoch among those that have
// quorum.
func (as Answers) Voters() Answers {
	voters := as.Where(Answer.Votes)
	if len(voters) == 0 {
		return nil
	}
	newest := slices.MaxFunc(voters, func(a, b Answer) int { return a.Etcd().Epoch - b.Etcd().Epoch })
	return voters.Where(func(a Answer) bool { return a.Etcd().Cluster == newest.Etcd().Cluster })
}

// Survey asks the nodes side by side. Etcd nodes look at their members anew, so a decision can
// rest on the result.
func (f *Fleet) Survey(ctx context.Context, nodes []Node) Answers {
	answers := make(Answers, len(nodes))
	f.Each("Asked", len(nodes), maxCalls, func(i int) { answers[i] = f.ask(ctx, nodes[i], true) })
	return answers
}

func (f *Fleet) ask(ctx context.Context, node Node, observe bool) Answer {
	// The deadline starts once there is a slot, so that a queue is not taken for a dead machine.
	f.slots <- struct{}{}
	defer func() { <-f.slots }()
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()

	client, sent := f.Client(node), time.Now()
	status, err := client.Status(ctx)
	slack := time.Since(sent) / 2
	if err != nil {
		return Answer{Node: node, Reach: reachOf(err), Err: err}
	}
	if observe && status.Has(pki.Etcd) {
		state, err := client.Etcd(ctx, nodeapi.EtcdQuery{})
		if err != nil && status.Etcd != nil {
			// What it holds is still known. What it saw earlier proves nothing.
			state = *status.Etcd
			state.Quorum, state.Leader, state.Error = false, false, err.Error()
		}
		if state.Holds != "" {
			status.Etcd = &state
		}
	}
	return Answer{Node: node, Reach: Answering, Status: status, Offset: status.Time.Sub(sent.Add(slack)), Slack: slack}
}

// DescribeOffset says how one clock stands to another. A slow call blurs the seconds, so a large
// offset leaves them out.
func DescribeOffset(offset time.Duration) string {
	size := offset.Abs().Round(time.Second)
	if size > 10*time.Minute {
		size = size.Round(time.Minute)
	}
	if offset < 0 {
		return size.String() + " behind"
	}
	return size.String() + " ahead of"
}

// Serves reports whether the node has a ready API server.
func (a Answer) Serves() bool { return a.Done(nodeapi.StepAPIServer) && !a.Removed() }

// Spare decides, by these answers, whether the cluster can do without a node. See quorum.Spare.
func (as Answers) Spare(node Node, absence quorum.Absence) (cost string, err error) {
	if target := as.Of(node); !target.Answered() {
		return "", Explain(node, target.Err)
	}
	return as.SpareUnheard(node, absence)
}

// SpareUnheard is Spare for a node that need not answer. Its etcd member may be voting all the same.
func (as Answers) SpareUnheard(node Node, absence quorum.Absence) (cost string, err error) {
	seen := func(a Answer) quorum.Node {
		stays := !a.Node.Removed && !a.Node.Undeclared
		return quorum.Node{Peer: a.Node.Peer(), Etcd: a.Etcd(), ControlPlane: a.Node.Has(pki.ControlPlane) && stays, Serving: a.Serves()}
	}
	var others []quorum.Node
	for _, a := range as.Where(func(a Answer) bool { return a.Node.Name != node.Name }) {
		others = append(others, seen(a))
	}
	cost, refusal := quorum.Spare(seen(as.Of(node)), others, absence)
	if refusal != nil {
		return "", refusal
	}
	return cost, nil
}

// EtcdStates returns those of the nodes that know what they hold.
func (as Answers) EtcdStates() (states []nodeapi.EtcdState) {
	for _, a := range as {
		if state := a.Etcd(); state.Holds != "" {
			states = append(states, state)
		}
	}
	return states
}

// Survivor returns the best of the nodes to recover from. See quorum.Survivor.
func (as Answers) Survivor() (nodeapi.EtcdState, bool) { return quorum.Survivor(as.EtcdStates()) }

// Renumbered returns the nodes that answer with their etcd data at another address than the members' own list has.
func (as Answers) Renumbered() Answers {
	return as.Where(func(a Answer) bool {
		s := a.Etcd()
		return s.Holds == nodeapi.HoldsData && slices.ContainsFunc(s.Members, func(m nodeapi.Member) bool {
			return m.ID == s.MemberID && m.Name == a.Node.Name && m.Address != a.Node.Address
		})
	})
}
