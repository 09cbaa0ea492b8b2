package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

// removeTimeout covers etcd's demand that members have been connected for five seconds, and an election.
const removeTimeout = 25 * time.Second

// Remove retires another node, as nodeapi.Removal says.
func (m *Member) Remove(ctx context.Context, removal nodeapi.Removal) error {
	tombstone, err := removal.Tombstone.Open(m.world.records.Trust)
	if err != nil {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "%v", err)
	}
	if tombstone.Name == m.node.Self.Name {
		return nodeapi.Errorf(nodeapi.CodeRefused, "a node does not remove itself; ask another etcd node")
	}
	state, err := m.withQuorum(ctx)
	if err != nil {
		return err
	}
	entry, enrolled, err := m.world.records.Entry(ctx, tombstone.Name)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(state.Members, func(member nodeapi.Member) bool {
		return member.Name == tombstone.Name || (member.Name == "" && member.Address == removal.Peer.Address)
	})
	// A member of that name may be the next generation, when a removal is repeated late.
	isMember := i >= 0 && (!enrolled || tombstone.Covers(entry.Record.Identity))
	if isMember {
		leaving := state.Members[i].Peer
		others := slices.DeleteFunc(m.ask(ctx, state), func(n quorum.Node) bool { return n.Address == leaving.Address })
		if _, refusal := quorum.Spare(quorum.Node{Peer: leaving}, append(others, quorum.Node{Peer: state.Peer, Etcd: state}), quorum.Removal); refusal != nil {
			return nodeapi.Errorf(nodeapi.CodeRefused, "%v", refusal)
		}
	}
	if removal.DryRun {
		return nil
	}
	// Once the tombstone is stored the member has to go, whether or not the operator still listens.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	if err := m.world.records.Bury(ctx, peers.Grave{Tombstone: tombstone, Signed: removal.Tombstone}); err != nil {
		return err
	}
	if isMember {
		if err := m.removeMember(ctx, state.Members[i]); err != nil {
			return err
		}
	}
	return m.world.Peers.Tombstones.Add(removal.Tombstone)
}

func (m *Member) removeMember(ctx context.Context, member nodeapi.Member) error {
	for {
		err := m.world.RemoveMember(ctx, m.node.Self, member.ID)
		if err == nil || errors.Is(err, rpctypes.ErrMemberNotFound) {
			return nil
		}
		if !live.Pause(ctx, 200*time.Millisecond, nil) {
			return fmt.Errorf("removing %s from etcd: %w", member.Peer, err)
		}
	}
}
