package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube/apiserver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	renewalLockTTL = 20 * time.Second
	// backWithin bounds the wait for what was restarted. If it is not back then, its step says why.
	backWithin = 2 * time.Minute
)

// renewals restarts some of a node's programs whenever they would outlive their certificates.
type renewals struct {
	plan  *plan.Plan
	board *steps.Board
	units *units.Manager
}

func (r renewals) follow(ctx context.Context, name string, uses map[string]string, restart func(context.Context, certs.Due) error) {
	watch := certs.RenewalWatch{Uses: uses, StatePath: plan.RunDir + "/" + name + "-certificates.json", Started: r.units.Started}
	every := min(time.Minute, r.plan.Cluster.CertLifetime/60)
	var blind live.Streak
	for again := true; again; {
		due, err := watch.Look(ctx, time.Now())
		pause, warning := every, blind.Warning("it cannot tell whether the "+name+" certificates in use are about to end", err, every)
		if due.Units != nil {
			if err = restart(ctx, due); err != nil {
				pause = min(pause, often)
				warning = fmt.Sprintf("%s must restart for a new certificate before %s: %v", programs(due), due.Until.UTC().Format(time.RFC3339), err)
			}
		}
		if ctx.Err() == nil {
			r.board.Warn(name+" renewal", warning)
		}
		again = live.Pause(ctx, pause, nil)
	}
}

func programs(due certs.Due) string {
	return strings.ReplaceAll(strings.Join(due.Units, ", "), ".service", "")
}

// renewProxy takes no lock, since kube-proxy's rules stay while it restarts.
func (w *worker) renewProxy(ctx context.Context) {
	if !w.plan.HasUnit(plan.KubeProxyUnit) {
		return
	}
	renewals{w.plan, w.board, w.units}.follow(ctx, "proxy", certs.ProxyUses, func(ctx context.Context, due certs.Due) error {
		slog.Info("restarting for a new certificate", "programs", programs(due))
		return w.units.Restart(ctx, due.Units...)
	})
}

func (c *controlPlane) renew(ctx context.Context) {
	renewals{c.plan, c.board, c.units}.follow(ctx, "control-plane", certs.ControlPlaneUses, c.restartForRenewal)
}

func (c *controlPlane) restartForRenewal(ctx context.Context, due certs.Due) error {
	release, obstacle := c.lockRestarts(ctx)
	defer release()
	lock := certs.LockBlocked
	if taken, ok := errors.AsType[*store.TakenError](obstacle); ok && taken.Holder.Job == store.Renewal {
		lock = certs.LockComing
	} else if obstacle == nil {
		lock = certs.LockHeld
	}
	if !certs.MayRestart(due.Window, c.company(), lock, time.Now()) {
		if obstacle == nil {
			obstacle = errors.New("no other API server is ready")
		}
		return fmt.Errorf("%w; it restarts in time regardless", obstacle)
	}
	slog.Info("restarting for a new certificate", "programs", programs(due), "locked", obstacle == nil)
	var err error
	if slices.Contains(due.Units, plan.APIServerUnit) {
		err = c.restartAPIServer(ctx)
	} else {
		err = c.units.Restart(ctx, due.Units...)
	}
	if err != nil {
		return err
	}
	back := awaitFor(ctx, backWithin, &c.board.Changed, func() bool {
		return c.board.Done(nodeapi.StepAPIServer) && c.board.Done(nodeapi.StepControllers)
	})
	slog.Info("restarted for a new certificate", "healthy", back)
	return nil
}

// lockRestarts keeps the lock, if it gets it, until release is called.
func (c *controlPlane) lockRestarts(ctx context.Context) (release func(), err error) {
	lock := store.Lock{Etcd: c.etcd.Client, Key: store.RestartKey, Holder: store.Holder{Job: store.Renewal, Node: c.plan.Node.Name}, TTL: renewalLockTTL}
	if err := lock.Take(ctx); err != nil {
		return func() {}, err
	}
	holding, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for live.Pause(holding, renewalLockTTL/4, nil) {
			_ = lock.Take(holding) // a restart that has begun goes on without it
		}
	})
	return func() {
		stop()
		wg.Wait()
		_ = lock.Release(ctx) // or it runs out
	}, nil
}

func (c *controlPlane) company() (company certs.Company) {
	picture := c.follower.Picture.Get()
	ready, self := picture.Ready(), c.plan.Node.Peer().Address
	for _, source := range picture.Sources {
		if source.Peer.Address == self {
			continue
		}
		company.Others++
		if source.Peer.Address.Less(self) {
			company.Rank++
		}
		if slices.Contains(ready, source.Peer) {
			company.Ready++
		}
	}
	return company
}

// restartAPIServer sends its clients elsewhere first. The controllers would lose their election
// without it and crash, so they are stopped, and their step starts them once it is ready.
func (c *controlPlane) restartAPIServer(ctx context.Context) error {
	c.server.Resting.Store(true)
	defer c.server.Resting.Store(false)
	awaitFor(ctx, steady, &c.board.Changed, func() bool {
		return !c.board.Done(nodeapi.StepAPIServer) && !c.board.Done(nodeapi.StepControllers)
	})
	if !live.Pause(ctx, apiserver.LeaveFor, nil) {
		return ctx.Err()
	}
	if err := c.units.Stop(ctx, plan.ControllerManagerUnit, plan.SchedulerUnit); err != nil {
		return err
	}
	return c.units.Restart(ctx, plan.APIServerUnit)
}

// awaitFor reports whether a condition came to hold in time.
func awaitFor(ctx context.Context, limit time.Duration, changed *live.Signal, holds func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return changed.Until(ctx, holds)
}
