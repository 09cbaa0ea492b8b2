package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

// findEtcd is the etcd step of a control plane that runs no member.
func (c *controlPlane) findEtcd(ctx context.Context) error {
	current := c.etcd.Backend.Get()
	answers := c.peers.AskEtcd(ctx, plan.MergePeers(current.Servers, c.follower.Etcd()), nodeapi.EtcdQuery{})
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
	if seen := max(current.Lineage.Epoch, c.follower.Picture.Get().Lineage.Epoch); found && newest.Epoch < seen {
		found, causes = false, []string{fmt.Sprintf("%s has quorum at epoch %d, and this node has seen epoch %d", newest.Name, newest.Epoch, seen)}
	}
	if !found {
		current.Healthy = false
		c.etcd.Backend.Set(current)
		return steps.Wait("etcd quorum", errors.New(strings.Join(causes, "; ")), "see what the etcd nodes wait for")
	}
	c.etcd.Backend.Set(store.Backend{Known: true, Lineage: newest.Lineage, Healthy: true, Servers: quorum.Voters(newest)})
	return nil
}
