package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/clone"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// cloneState is what the steps of a clone share.
type cloneState struct {
	// quit ends this run of firstboot, and systemd starts the next. All parts hold the resolved plan,
	// so that is how another name or address reaches them.
	quit func()
	// settled is true once the disk holds nothing of another name or address.
	settled atomic.Bool
	// confirmed is when a control plane was last asked for the clone's record.
	confirmed time.Time
}

// resolve turns a pool's plan into this machine's, and leaves any other as it is.
func (c *config) resolve() error {
	if c.plan.Node.Pool == nil {
		return nil
	}
	found, err := clone.Find(c.plan)
	c.plan, c.credentials.Clone = c.plan.Resolve(found.Clone), found.Name
	return err
}

// findClone fails if the machine is no longer who this run of firstboot takes it for.
func (a *agent) findClone() (clone.Finding, error) {
	found, err := clone.Find(a.plan)
	if err == nil && !found.Equal(a.plan.Node.Clone()) {
		slog.Info("starting again, since the machine's addresses have changed", "node", found.Name, "addresses", found.Addresses)
		a.clone.quit()
		err = steps.Wait("firstboot to start again with the machine's new addresses", nil, "")
	}
	return found, err
}

// placeClone comes first in the address step.
func (a *agent) placeClone(ctx context.Context) error {
	pool := a.plan.Node.Pool
	if pool == nil {
		return nil
	}
	found, err := a.findClone()
	if err != nil {
		return err
	}
	if !found.Placed {
		has := "no address"
		if len(found.Has) > 0 {
			has = strings.ReplaceAll(strings.Trim(fmt.Sprint(found.Has), "[]"), " ", ", ")
		}
		return steps.Wait("an address in "+pool.RangesText(), errors.New("the machine has "+has),
			"check its network and the DHCP server, or the ranges of the pool "+pool.Name)
	}
	if a.clone.settled.Load() {
		return nil
	}
	if err := clone.Become(ctx, found.Clone, a.stopKubelet); err != nil {
		return fmt.Errorf("taking the name %s: %w", found.Name, err)
	}
	if err := clone.SetHostname(ctx, a.plan); err != nil {
		a.board.Warn("hostname", fmt.Sprintf("the host name could not be set (%v); the cluster does not mind", err))
	}
	a.clone.settled.Store(true)
	return nil
}

func (a *agent) stopKubelet(ctx context.Context) error {
	return a.units.Kill(ctx, plan.KubeletUnit, plan.KubeProxyUnit)
}

// confirmClone comes first in the enrol step. A clone's certificate outlasts its record: it may have
// been forgotten, or its name may have moved to another machine. It then enrols again.
func (w *worker) confirmClone(ctx context.Context, cluster string) error {
	node := w.plan.Node
	switch {
	case node.Pool == nil:
		return nil
	case !node.Pool.Admits(node.Addresses):
		// It asks all the same, since the denial is how the operator hears of it.
		_, err := w.findClone()
		return err
	case !w.clone.settled.Load():
		return steps.Wait("its address", nil, "")
	case !w.enroller.Enrolled(cluster):
		w.clone.confirmed = time.Now()
		return nil
	}
	every := reachEvery
	if own := w.own.Get().node; own == nil || !approver.Declared(own, w.plan.SignedRecord) {
		every = steady
	}
	// If no control plane can say, it goes on: stopping their firstboot must disturb nothing.
	ready := w.follower.Picture.Get().Ready()
	if time.Since(w.clone.confirmed) < every || len(ready) == 0 {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	enrolment, err := w.peers.Client(ready[rand.N(len(ready))]).Enrolled(call, node.Clone())
	if err != nil {
		slog.Debug("asking for the clone's record", "error", w.peers.Heed(err))
		return nil
	}
	if w.clone.confirmed = time.Now(); enrolment.Recorded {
		return nil
	}
	slog.Info("enrolling again, since the cluster has no record of this clone", "step", nodeapi.StepEnrol)
	return errors.Join(enrol.Forget(), w.stopKubelet(ctx))
}
