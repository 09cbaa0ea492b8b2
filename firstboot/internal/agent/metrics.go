package agent

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/examine"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/metrics"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// serveMetrics only warns if it cannot, since the node works without them.
func (a *agent) serveMetrics(ctx context.Context) {
	logins := &metrics.Logins{Review: func(ctx context.Context, token string) error {
		api, err := kube.FromFile(kube.BalancerURL, plan.KubeletCertPath)
		if err != nil {
			return err
		}
		defer api.Close()
		return api.MayGet(ctx, token, metrics.Path)
	}}
	for again := true; again; again = live.Pause(ctx, steady, nil) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(plan.MetricsPort))
		if err == nil {
			a.board.Warn("metrics", "")
			err = metrics.Serve(ctx, listener, plan.KubeletServingCertPath, metrics.Handler(logins, a.facts))
		}
		if ctx.Err() == nil {
			a.board.Warn("metrics", "it cannot serve its metrics: "+err.Error())
		}
	}
}

func (a *agent) facts(ctx context.Context) metrics.Facts {
	facts := metrics.Facts{Status: a.status(), Certificates: examine.Certificates(a.plan), Snapshots: a.plan.Snapshots}
	if a.policy.known.Get().Exist {
		facts.Policy = a.policy.state().State
	}
	if a.controlPlane != nil {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		rollout, _ := a.keeper.Rollout(ctx) // without quorum it is left out, and the failing step says why
		facts.Rollout = rollout.State
	}
	return facts
}
