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

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/clone"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// cloneRole is what a clone of a pool adds to the steps. On any other node it does nothing.
type cloneRole struct {
	plan     *plan.Plan
	board    *steps.Board
	units    *units.Manager
	peers    *peers.Clients
	follower *follow.Follower
	enroller *enrol.Enroller
	// quit ends this run of firstboot, and systemd starts the next. All parts hold the resolved plan,
	// so that is how another name or address reaches them.
	quit func()
	// settled is true once the disk holds nothing of another name or address.
	settled atomic.Bool
	// confirmed is when a control plane was last asked for the clone's record.
	confirmed time.Time
	// unanswered is how long that has been in vain.
	unanswered live.Streak
}

// find fails if the machine is no longer who this run of firstboot takes it for.
func (c *cloneRole) find() (clone.Finding, error) {
	found, err := clone.Find(c.plan)
	if err == nil && !found.Equal(c.plan.Node.Clone()) {
		slog.Info("starting again, since the machine's addresses have changed", "node", found.Name, "addresses", found.Addresses)
		c.quit()
		err = steps.Wait("firstboot to start again with the machine's new addresses", nil, "")
	}
	return found, err
}

// place comes first in the address step.
func (c *cloneRole) place(ctx context.Context) error {
	pool := c.plan.Node.Pool
	if pool == nil {
		return nil
	}
	found, err := c.find()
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
	if c.settled.Load() {
		return nil
	}
	if err := clone.Become(ctx, found.Clone, c.stopKubelet); err != nil {
		return fmt.Errorf("taking the name %s: %w", found.Name, err)
	}
	if err := clone.SetHostname(ctx, c.plan); err != nil {
		c.board.Warn("hostname", fmt.Sprintf("the host name could not be set (%v); the cluster does not mind", err))
	}
	c.settled.Store(true)
	return nil
}

func (c *cloneRole) stopKubelet(ctx context.Context) error {
	return c.units.Kill(ctx, plan.KubeletUnit, plan.KubeProxyUnit)
}

// confirm comes first in the enrol step. A clone's certificate outlasts its record: it may have
// been forgotten, or its name may have moved to another machine. It then enrols again.
func (c *cloneRole) confirm(ctx context.Context, cluster string, own *corev1.Node) error {
	node := c.plan.Node
	switch {
	case node.Pool == nil:
		return nil
	case !node.Pool.Admits(node.Addresses):
		// It asks all the same, since the denial is how the operator hears of it.
		_, err := c.find()
		return err
	case !c.settled.Load():
		return steps.Wait("its address", nil, "")
	case !c.enroller.Enrolled(cluster):
		c.confirmed, c.unanswered = time.Now(), live.Streak{}
		c.board.Warn("record", "")
		return nil
	}
	every := reachEvery
	if own == nil || !approver.Declared(own, c.plan.SignedRecord) {
		every = steady
	}
	// If no control plane can say, it goes on: stopping their firstboot must disturb nothing.
	ready := c.follower.Picture.Get().Ready()
	if time.Since(c.confirmed) < every || len(ready) == 0 {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	enrolment, err := c.peers.Client(ready[rand.N(len(ready))]).Enrolled(call, node.Clone())
	c.board.Warn("record", c.unanswered.Warning("no control plane says whether it still has this clone's record", c.peers.Heed(err), time.Minute))
	if err != nil {
		return nil
	}
	if c.confirmed = time.Now(); enrolment.Recorded {
		return nil
	}
	slog.Info("enrolling again, since the cluster has no record of this clone", "step", nodeapi.StepEnrol)
	return errors.Join(enrol.Forget(), c.stopKubelet(ctx))
}
