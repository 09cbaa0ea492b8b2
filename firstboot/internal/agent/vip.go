package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/vip"
)

// silentFor is how long an API server may leave its check unanswered and keep the VIP. Two checks
// that time out would take too long.
const silentFor = 5 * time.Second

var errNotServing = errors.New("its API server is not ready")

func (c *controlPlane) newVIP() *vip.Candidate {
	if !c.plan.VIP.IsValid() {
		return nil
	}
	return &vip.Candidate{
		Address: c.plan.VIP, Self: c.plan.Node.Peer().String(), Link: vip.Beside(c.plan.Node.Addresses, c.plan.VIP),
		Wake: &c.serving.Signal,
		Ready: func() error {
			if !c.serving.Get().ready || time.Since(c.answered.Get()) > silentFor {
				return errNotServing
			}
			return nil
		},
	}
}

// keepVIP stands for election in the etcd that the node's API server runs on.
func (c *controlPlane) keepVIP(ctx context.Context) {
	for again := true; again; {
		changed := c.serving.Next()
		err := errNotServing
		if on := c.serving.Get().launch; len(on.Servers) > 0 {
			err = c.standForVIP(ctx, on)
		}
		c.vip.Report(err)
		again = live.Pause(ctx, steady, changed)
	}
}

func (c *controlPlane) standForVIP(ctx context.Context, on launch) error {
	etcd, err := dialEtcd(c.plan, on.Servers)
	if err != nil {
		return fmt.Errorf("making an etcd client: %w", err)
	}
	defer etcd.Close()
	store := vip.InEtcd(etcd, c.plan.VIP)

	standing, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { c.vip.Run(standing, store) })
	for changed := c.serving.Next(); reflect.DeepEqual(c.serving.Get().launch, on) && live.Pause(ctx, time.Hour, changed); {
		changed = c.serving.Next()
	}
	stop()
	wg.Wait()

	// Only a firstboot that may be back in a moment leaves the address where it is.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), often)
	defer cancel()
	if ctx.Err() == nil || c.removed() || c.units.ShuttingDown(last) {
		if err := c.vip.Resign(last, store); err != nil {
			slog.Info("the VIP's lease is left to run out", "error", err)
		}
	}
	return errNotServing
}
