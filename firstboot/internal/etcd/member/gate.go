package member

import (
	"context"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// gated is a world in which the rule observes and decides as ever, since a founding needs that, but
// neither joins nor starts etcd before Config.MayRun allows it.
type gated struct{ *world }

func (g gated) StartEtcd(ctx context.Context, boot membership.Boot) error {
	if err := g.MayRun(ctx); err != nil {
		return err
	}
	return g.world.StartEtcd(ctx, boot)
}

func (g gated) RemoveMember(ctx context.Context, via plan.Peer, id uint64) error {
	if err := g.MayRun(ctx); err != nil {
		return err
	}
	return g.world.RemoveMember(ctx, via, id)
}

func (g gated) AddLearner(ctx context.Context, via plan.Peer) (uint64, []nodeapi.Member, error) {
	if err := g.MayRun(ctx); err != nil {
		return 0, nil, err
	}
	return g.world.AddLearner(ctx, via)
}

// Holds says what is on the disk: Holds, Lineage and Decision. Unlike State, it never waits for etcd.
func (m *Member) Holds() (nodeapi.EtcdState, error) {
	if err := m.needDisk(); err != nil {
		return nodeapi.EtcdState{}, err
	}
	disk, err := m.world.Load()
	state := nodeapi.EtcdState{Holds: nodeapi.HoldsNothing}
	if err != nil || disk.CA != m.node.CA || disk.Lineage.Cluster == "" || disk.Ran && !disk.HasWAL {
		return state, err
	}
	if state.Holds, state.Lineage, state.Decision = nodeapi.HoldsDecision, disk.Lineage, disk.Decision; disk.HasWAL {
		state.Holds = nodeapi.HoldsData
	}
	return state, nil
}
