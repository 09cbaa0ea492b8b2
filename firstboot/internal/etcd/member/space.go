package member

import (
	"context"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const spaceEvery = 5 * time.Second

func (m *Member) newDefragmenter() *Defragmenter {
	return &Defragmenter{Etcd: m.world.client, Others: m.otherMembers, Free: func() (uint64, error) {
		free, _, err := diskSpace(plan.EtcdDir)
		return free, err
	}}
}

func (m *Member) otherMembers(ctx context.Context) []nodeapi.EtcdState {
	others := slices.DeleteFunc(nodeapi.PeersOf(m.Last.Get().Members), func(p plan.Peer) bool { return p.Address == m.node.Self.Address })
	var states []nodeapi.EtcdState
	for _, answer := range m.world.Peers.AskEtcd(ctx, others, nodeapi.EtcdQuery{}) {
		states = append(states, answer.State)
	}
	return states
}

// Space asks the member how full its database is.
func (m *Member) Space(ctx context.Context) (nodeapi.EtcdSpace, error) {
	return m.defragmenter.Measure(ctx)
}

// KeepSpace keeps the member under its quota until ctx is done. The uneven pauses settle which of
// two members that have given way to each other goes first.
func (m *Member) KeepSpace(ctx context.Context) {
	for failures := 0; live.Pause(ctx, live.Jitter(spaceEvery), nil); {
		var err error
		if m.Last.Get().Quorum {
			err = m.defragmenter.Round(ctx)
		}
		// One failure is most likely a member that has just stopped, which its step says.
		if failures++; err == nil {
			failures = 0
			m.world.Warn("etcd-space", "")
		} else if failures > 1 {
			m.world.Warn("etcd-space", "etcd cannot be kept under its quota: "+err.Error())
		}
	}
}
