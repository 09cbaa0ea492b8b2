package store

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Members returns etcd's list, sorted by address.
func Members(list []*etcdserverpb.Member) []nodeapi.Member {
	var members []nodeapi.Member
	for _, m := range list {
		member := nodeapi.Member{Peer: plan.Peer{Name: m.Name}, ID: m.ID, Learner: m.IsLearner}
		if len(m.PeerURLs) > 0 {
			if parsed, err := url.Parse(m.PeerURLs[0]); err == nil {
				member.Address, _ = netip.ParseAddr(parsed.Hostname())
			}
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b nodeapi.Member) int { return a.Address.Compare(b.Address) })
	return members
}

// Listens reports whether an etcd process listens on an address's peer port.
func Listens(ctx context.Context, address netip.Addr) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", netip.AddrPortFrom(address, plan.EtcdPeerPort).String())
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
