package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/patch"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// turnTimeout covers a control plane's own calls to etcd and to other nodes.
const turnTimeout = 30 * time.Second

// patchedNode is the patch.Node of an agent.
type patchedNode struct{ agent *agent }

func (n patchedNode) Steps() []nodeapi.Step { return n.agent.board.Steps() }
func (patchedNode) System() nodeapi.System  { return host.System() }
func (patchedNode) BootID() (string, error) { return host.BootID() }
func (n patchedNode) Trying() bool          { return !n.agent.plans.Status().Trial.IsZero() }

func (n patchedNode) Reboot(ctx context.Context, boot string) error {
	_, err := n.agent.reboot(ctx, nodeapi.Reboot{BootID: boot})
	return err
}

// Turn takes the first real answer.
func (n patchedNode) Turn(ctx context.Context, turn nodeapi.Turn) error {
	err := errors.New("it knows no control plane")
	for _, peer := range n.agent.directory.controlPlanes() {
		call, cancel := context.WithTimeout(ctx, turnTimeout)
		err = n.agent.peers.Client(peer).Turn(call, turn)
		cancel()
		if err == nil || nodeapi.IsCode(err, nodeapi.CodeNotYet) || nodeapi.IsCode(err, nodeapi.CodeRefused) {
			return err
		}
		err = fmt.Errorf("%s: %w", peer, err)
	}
	return err
}

// asKubelet acts on the Node with its own kubelet's rights, which reach its own pods and no others.
func (n patchedNode) asKubelet(boot string, act func(drain.Node) error) error {
	api, err := kube.FromFile(kube.BalancerURL, plan.KubeletCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	return act(drain.Node{API: api, Name: n.agent.plan.Node.Name, Reason: drain.ForReboot(boot)})
}

func (n patchedNode) Drain(ctx context.Context, how patch.Drain, waiting func(string)) error {
	return n.asKubelet(how.Boot, func(node drain.Node) error {
		for err := node.Cordon(ctx); err != nil; err = node.Cordon(ctx) {
			if waiting("its cordon: " + err.Error()); !live.Pause(ctx, often, nil) {
				return fmt.Errorf("%w: %w", context.Cause(ctx), err)
			}
		}
		node.EvictBare, node.Gone = how.EvictBare, how.NoWait
		return node.Evict(ctx, waiting)
	})
}

func (n patchedNode) Uncordon(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	return n.asKubelet("", func(node drain.Node) error { return node.Uncordon(ctx) })
}

func (c *controlPlane) turns() *patch.Turns {
	return &patch.Turns{
		Etcd: c.etcd.Client, Rollout: c.keeper.Rollout,
		Status: func(ctx context.Context, peer plan.Peer) (nodeapi.Status, error) {
			return c.peers.Client(peer).Status(ctx)
		},
		Core: func() (controlPlanes, etcd []plan.Peer) {
			roster := c.roster.Get()
			if len(roster.ControlPlanes) == 0 { // its API server is not ready
				return c.plan.Cluster.ControlPlanes, c.plan.Cluster.Etcd
			}
			return roster.ControlPlanes, roster.Etcd
		},
	}
}

// watchTurns warns while a window would pass with no node patched.
func (c *controlPlane) watchTurns(ctx context.Context) {
	for live.Pause(ctx, seldom, nil) {
		// Without etcd it cannot say, and that step says why.
		if stop, err := c.turns().Stopped(ctx); err == nil {
			c.board.Warn("turns", stop.Advice())
		}
	}
}
