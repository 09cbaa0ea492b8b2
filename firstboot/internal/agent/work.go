package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

var kubernetesUnits = []string{plan.KubeletUnit, plan.KubeProxyUnit, plan.SchedulerUnit, plan.ControllerManagerUnit, plan.APIServerUnit, plan.BalancerUnit}

// work runs the steps and the jobs. Once the node has a tombstone, it stops all that it has started,
// and only the membership rule goes on, since that knows when etcd may stop.
func (a *agent) work(ctx context.Context) {
	var lasting, working sync.WaitGroup
	defer close(a.wiping.idle)
	defer lasting.Wait()
	workCtx, retire := context.WithCancel(ctx)
	if a.removed() {
		retire()
	}
	for _, step := range a.steps {
		if step.Name == nodeapi.StepEtcd && a.member != nil {
			lasting.Go(func() { a.board.Keep(ctx, step) })
		} else {
			working.Go(func() { a.board.Keep(workCtx, step) })
		}
	}
	for _, run := range a.jobs {
		working.Go(func() { run(workCtx) })
	}
	a.peers.Tombstones.Changed.Until(ctx, a.removed)
	retire()
	working.Wait()
	for ctx.Err() == nil {
		slog.Warn(membership.Removed(a.plan.Node.Name).String())
		if err := a.units.Kill(ctx, kubernetesUnits...); err != nil {
			slog.Error("stopping the removed node's units", "error", err)
		}
		live.Pause(ctx, time.Minute, nil)
	}
}

func (a *agent) removed() bool {
	_, removed := a.peers.Tombstones.Of(a.plan.Node.Identity)
	_, poolRemoved := a.peers.Tombstones.Of(a.plan.Node.Owner())
	return removed || poolRemoved
}

// relay is the job of raising one signal whenever another is.
func relay(from, to *live.Signal) job {
	return func(ctx context.Context) { from.Each(ctx, to.Raise) }
}

// after lists the steps that another needs.
func after(names ...nodeapi.StepName) []nodeapi.StepName { return names }
