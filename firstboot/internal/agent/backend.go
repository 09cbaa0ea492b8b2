package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// backend is the etcd that a control plane runs on.
type backend struct {
	// known is false until etcd has been looked at.
	known   bool
	lineage nodeapi.Lineage
	healthy bool
	// servers are the node's own member, if it has one, and otherwise all voters.
	servers []plan.Peer
}

func memberBackend(state nodeapi.EtcdState, self plan.Peer) backend {
	return backend{known: state.Holds != "", lineage: state.Lineage, healthy: state.Quorum && !state.Learner, servers: []plan.Peer{self}}
}

// followOwnMember keeps the backend of a control plane that is an etcd node too.
func (c *controlPlane) followOwnMember(ctx context.Context) {
	for again := true; again; {
		changed := c.member.Last.Next()
		c.backend.Set(memberBackend(c.member.Last.Get(), c.plan.Node.Peer()))
		again = live.Pause(ctx, time.Hour, changed)
	}
}

// findEtcd is the etcd step of a control plane that runs no member.
func (c *controlPlane) findEtcd(ctx context.Context) error {
	current := c.backend.Get()
	answers := c.peers.AskEtcd(ctx, plan.MergePeers(current.servers, c.follower.Etcd()), nodeapi.EtcdQuery{})
	var states []nodeapi.EtcdState
	var causes []string
	for _, answer := range answers {
		if answer.Err != nil {
			causes = append(causes, fmt.Sprintf("%s does not answer: %v", answer.Peer, answer.Err))
			continue
		}
		states = append(states, answer.State)
		causes = append(causes, fmt.Sprintf("%s holds %s", answer.Peer.Name, answer.State.Holds))
	}
	newest, found := membership.Newest(states)
	if seen := max(current.lineage.Epoch, c.follower.Picture.Get().Lineage.Epoch); found && newest.Epoch < seen {
		found, causes = false, []string{fmt.Sprintf("%s has quorum at epoch %d, and this node has seen epoch %d", newest.Name, newest.Epoch, seen)}
	}
	if !found {
		current.healthy = false
		c.backend.Set(current)
		return steps.Wait("etcd quorum", errors.New(strings.Join(causes, "; ")), "see what the etcd nodes wait for")
	}
	voters := slices.DeleteFunc(slices.Clone(newest.Members), func(m nodeapi.Member) bool { return m.Learner })
	c.backend.Set(backend{known: true, lineage: newest.Lineage, healthy: true, servers: nodeapi.PeersOf(voters)})
	return nil
}

// launch is what the API server was last started with.
type launch struct {
	Lineage nodeapi.Lineage `json:"lineage"`
	Servers []plan.Peer     `json:"servers"`
}

// outdated reports whether an API server must be started anew: its caches belong to another
// cluster, or the members that it knows no longer include a majority, and so not surely a live one.
func (l launch) outdated(b backend) bool {
	if !b.known {
		return false
	}
	unknown := slices.DeleteFunc(slices.Clone(b.servers), func(voter plan.Peer) bool {
		return slices.ContainsFunc(l.Servers, func(p plan.Peer) bool { return p.Address == voter.Address })
	})
	return l.Lineage.Cluster != b.lineage.Cluster || (b.healthy && 2*len(unknown) > len(b.servers))
}
