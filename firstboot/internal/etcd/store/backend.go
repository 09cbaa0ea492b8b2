package store

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Backend is the etcd that a control-plane or etcd node uses.
type Backend struct {
	// Known is false until etcd has been looked at.
	Known   bool
	Lineage nodeapi.Lineage
	// Healthy is true while the servers have quorum.
	Healthy bool
	// Servers are the node's own member, if it has one, and otherwise all voters.
	Servers []plan.Peer
}

// Client is a node's one client of etcd. It calls the servers of its Backend, whichever those are.
type Client struct {
	*clientv3.Client
	Backend live.Value[Backend]
}

// Follow keeps the client's endpoints up to date until ctx is done.
func (c *Client) Follow(ctx context.Context) {
	c.Backend.Each(ctx, func() {
		if next := Endpoints(c.Backend.Get().Servers); next != nil && !slices.Equal(next, c.Endpoints()) {
			c.SetEndpoints(next...)
		}
	})
}
