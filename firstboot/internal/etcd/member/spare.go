package member

import (
	"context"
	"log/slog"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

// ask returns the other members of a state, and the other etcd nodes that this one has heard of.
func (m *Member) ask(ctx context.Context, own nodeapi.EtcdState) (nodes []quorum.Node) {
	others := slices.DeleteFunc(plan.MergePeers(nodeapi.PeersOf(own.Members), m.Asked.Get()), func(p plan.Peer) bool { return p.Address == own.Address })
	for _, answer := range m.world.Ask(ctx, others) {
		nodes = append(nodes, quorum.Node{Peer: answer.Peer, Etcd: answer.State})
	}
	return nodes
}

// Spare returns an error unless etcd can do without this member. The operator has asked the same rule
// before, but another member may have failed since, or another operator may be at work.
//
// Only a member that has quorum has any to lose. Between two clusters that both have quorum, the choice
// is the operator's.
func (m *Member) Spare(ctx context.Context, absence quorum.Absence) error {
	own, err := m.State(ctx)
	if err != nil {
		slog.Warn("going by the operator's check of etcd's quorum alone", "error", err)
		return nil
	}
	if !own.Quorum || len(own.Members) == 1 {
		return nil
	}
	others := m.ask(ctx, own)
	if slices.ContainsFunc(others, func(n quorum.Node) bool { return n.Etcd.Quorum && n.Etcd.Cluster != own.Cluster }) {
		return nil
	}
	return spare(own, others, absence)
}

func spare(own nodeapi.EtcdState, others []quorum.Node, absence quorum.Absence) error {
	if _, refusal := quorum.Spare(quorum.Node{Peer: own.Peer, Etcd: own}, others, absence); refusal != nil {
		return refusal
	}
	return nil
}

// SpareData returns an error unless the others show that this member's data can go. It leaves nothing to whoever asks.
func (m *Member) SpareData(ctx context.Context) error {
	own, err := m.State(ctx)
	if err != nil {
		return err
	}
	return spare(own, m.ask(ctx, own), quorum.Reset)
}
