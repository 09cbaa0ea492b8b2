package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube/apiserver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/vip"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// silentFor is how long an API server may leave its check unanswered and keep the VIP. Two checks
// that time out would take too long.
const silentFor = 5 * time.Second

var errNotServing = errors.New("its API server is not ready")

func newVIP(p *plan.Plan, server *apiserver.Supervisor) *vip.Candidate {
	if !p.VIP.IsValid() {
		return nil
	}
	return &vip.Candidate{
		Address: p.VIP, Self: p.Node.Peer().String(), Link: vip.Beside(p.Node.Addresses, p.VIP), Wake: &server.State.Signal,
		Ready: func() error {
			if !server.State.Get().Ready || time.Since(server.Answered.Get()) > silentFor {
				return errNotServing
			}
			return nil
		},
	}
}

// keepVIP stands for election in the etcd that the node's API server runs on.
func (c *controlPlane) keepVIP(ctx context.Context) {
	for again := true; again; {
		changed := c.server.State.Next()
		if on := c.server.State.Get().Launch; len(on.Servers) > 0 {
			c.standForVIP(ctx, on)
		}
		c.vip.Report(errNotServing)
		again = live.Pause(ctx, steady, changed)
	}
}

func (c *controlPlane) standForVIP(ctx context.Context, on apiserver.Launch) {
	leases := vip.InEtcd(c.etcd.Client, c.plan.VIP)
	c.server.During(ctx, on, func(ctx context.Context) { c.vip.Run(ctx, leases) })
	// Only a firstboot that may be back in a moment leaves the address where it is.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), often)
	defer cancel()
	if ctx.Err() == nil || c.removed() || c.units.ShuttingDown(last) {
		if err := c.vip.Resign(last, leases); err != nil {
			slog.Info("the VIP's lease is left to run out", "error", err)
		}
	}
}
