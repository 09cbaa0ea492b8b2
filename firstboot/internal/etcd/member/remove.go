package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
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
		if err := quorumWithout(state.Members[i], state.Members, m.world.Ask(ctx, nodeapi.PeersOf(state.Members))); err != nil {
			return err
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

// quorumWithout refuses unless a majority of the remaining voters is healthy.
func quorumWithout(leaving nodeapi.Member, members []nodeapi.Member, answers []membership.Answer) error {
	var voters int
	var unhealthy []string
	for _, member := range members {
		if member.Learner || member.ID == leaving.ID {
			continue
		}
		voters++
		if !slices.ContainsFunc(answers, func(a membership.Answer) bool { return a.State.Quorum && a.State.MemberID == member.ID }) {
			unhealthy = append(unhealthy, member.String())
		}
	}
	if healthy := voters - len(unhealthy); healthy <= voters/2 && !leaving.Learner {
		return nodeapi.Errorf(nodeapi.CodeRefused, "removing %s would break quorum: only %d of the %d other voters are healthy; first repair or remove %s",
			leaving.Peer, healthy, voters, strings.Join(unhealthy, ", "))
	}
	return nil
}
