package member

import (
	"context"
	"log/slog"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// listing returns the entry of the node's member, and a node with quorum in its cluster that lists it.
func listing(o membership.Observation) (entry nodeapi.Member, via plan.Peer, found bool) {
	for _, answer := range append([]membership.Answer{{State: o.Self}}, o.Peers...) {
		s := answer.State
		i := slices.IndexFunc(s.Members, func(m nodeapi.Member) bool { return m.ID == o.Self.MemberID })
		if answer.Err == nil && s.Quorum && s.Cluster == o.Self.Cluster && i >= 0 {
			return s.Members[i], s.Peer, true
		}
	}
	return entry, via, false
}

// keepAddress tells the cluster of a member that has moved with its data. The others would go on calling
// the old address, and a reimaged machine there would take the entry for its own.
func (m *Member) keepAddress(ctx context.Context, out membership.Outcome) error {
	self := m.node.Self
	entry, via, found := listing(out.Observation)
	if !found || entry.Address == self.Address || out.Action.Verb != membership.Run || out.Tombstoned {
		return nil
	}
	if err := m.world.MayRun(ctx); err != nil {
		return err
	}
	slog.Info("etcd: giving the member its new address", "was", entry.Address)
	return m.world.through(ctx, via, func(ctx context.Context, cluster clientv3.Cluster) error {
		_, err := cluster.MemberUpdate(ctx, entry.ID, []string{self.URL(plan.EtcdPeerPort)})
		return err
	})
}
