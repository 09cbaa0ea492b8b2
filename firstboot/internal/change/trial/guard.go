package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const lookEvery = 500 * time.Millisecond

// Guard sees one trial to its end. It is the last good firstboot in a process of its own, so neither
// the new plan nor the new firstboot can keep it from going back.
type Guard struct {
	Store  *Store
	System System
	// Status asks the firstboot that runs the plan.
	Status func(context.Context) (nodeapi.Status, error)
	// Node is the node's name.
	Node string

	// restarts holds each unit's count as last seen, and crashes how often that has risen.
	restarts map[string]uint32
	crashes  map[string]int
}

// Run can be ended at any point, and goes on from there when it is run again.
func (g *Guard) Run(ctx context.Context) error {
	state, err := g.Store.State()
	if err == nil && state.Trial != nil && state.Trial.Failure == nil {
		err = g.watch(ctx, &state)
	}
	if err == nil && state.Trial != nil {
		err = g.Store.withRoom(func() error { return g.goBack(ctx, state) })
	}
	if err != nil {
		return err
	}
	if err := errors.Join(g.Store.release(), g.System.Control(ctx, "start", plan.FirstbootUnit)); err != nil {
		return err
	}
	good, err := g.Store.Plan(state.Good)
	if err == nil && good.Plan != nil {
		err = g.Store.prune(good)
	}
	if err != nil {
		slog.Warn("what earlier plans needed is left on the disk", "error", err)
	}
	return g.System.DismissGuard(ctx, g.Store.program())
}

// watch leaves the state without a trial, or with one that has failed.
func (g *Guard) watch(ctx context.Context, state *State) error {
	t := state.Trial
	boot, err := g.System.BootID()
	if err != nil {
		return err
	}
	rebooted := !slices.Contains(t.Boots, boot)
	if rebooted {
		t.Boots = append(t.Boots, boot)
		if err := g.save(*state); err != nil {
			return err
		}
	}
	g.restarts, g.crashes = map[string]uint32{}, map[string]int{}
	var failure *nodeapi.Failure
	if err := g.launch(ctx, t, rebooted); err != nil {
		failure = &nodeapi.Failure{Rollout: t.Rollout, Plan: t.Plan, Error: err.Error(), Kept: t.Irreversible}
	}
	began, passed := time.Now(), false
	for faulty := began; !passed && failure == nil; {
		if !live.Pause(ctx, lookEvery, nil) {
			return ctx.Err()
		}
		s, crashed := g.look(ctx, state)
		if crashed || t.fault(s) != "" {
			faulty = time.Now()
		}
		if t.LastMember && !t.Irreversible && s.placed && s.status != nil && s.status.Etcd != nil && s.status.Etcd.Running {
			t.Irreversible = true
			if err := g.save(*state); err != nil {
				return err
			}
		}
		s.elapsed, s.healthy = time.Since(began), time.Since(faulty)
		passed, failure = t.verdict(s)
	}
	if ctx.Err() != nil {
		return ctx.Err() // a machine that shuts down says nothing about the plan
	}
	if passed {
		slog.Info("keeping the new plan", "serial", t.Plan.Serial)
		*state = State{Good: t.Plan, Why: fmt.Sprintf("it passed its trial in rollout %d", t.Rollout)}
		return g.save(*state)
	}
	if full := g.Store.fullDisk(); full != nil {
		failure.Error = full.Error() + "; " + failure.Error
	}
	failure.Node = g.Node
	slog.Error("the new plan has failed", "serial", t.Plan.Serial, "unit", failure.Unit, "error", failure.Error, "goingBack", !failure.Kept)
	if t.Failure = failure; failure.Kept {
		*state = State{Good: t.Plan, Why: "it failed its trial after etcd had converted its data, so there was no going back", Failure: *failure}
	}
	return g.save(*state)
}

func (g *Guard) save(state State) error {
	return g.Store.withRoom(func() error { return g.Store.save(state) })
}

func (g *Guard) launch(ctx context.Context, t *Trial, rebooted bool) error {
	if rebooted {
		return nil // firstboot reads the state when it starts
	}
	p, err := g.Store.Plan(t.Plan)
	if err != nil {
		return err
	}
	if _, err := g.Store.handOver(ctx, p); err != nil {
		return err
	}
	return g.System.Control(ctx, "restart", plan.FirstbootUnit)
}

// look also reports whether a unit has crashed since the last look.
func (g *Guard) look(ctx context.Context, state *State) (s sight, crashed bool) {
	t, l := state.Trial, g.Store.ledger()
	s.placed, s.restarted = l.Plan == t.Plan && l.Done, len(l.Restart) > 0
	call, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if status, err := g.Status(call); err != nil {
		s.silence = err.Error()
	} else {
		s.status = &status
	}
	watched := []string{plan.FirstbootUnit}
	if s.placed {
		// etcd comes first, and so on: a unit often crashes only because one before it has.
		watched = slices.Concat(watched, without(ownUnits, without(ownUnits, l.Units)), without(l.Restart, ownUnits))
	}
	for _, unit := range without(watched, t.Troubled) {
		now, err := g.System.State(ctx, unit)
		if err != nil {
			continue // not a service
		}
		if last, seen := g.restarts[unit]; seen && now.Restarts > last {
			g.crashes[unit] += int(now.Restarts - last)
			crashed = true
		}
		if now.Wanted { // between two runs a unit shows no count
			g.restarts[unit] = now.Restarts
		}
		// A step starts its unit again, so only other units have failed for good.
		ended := now.Failed && !slices.Contains(ownUnits, unit) && slices.Contains(l.Units, unit)
		if s.crashing == "" && (g.crashes[unit] >= maxCrashes || ended) {
			s.crashing, s.lastWords = unit, g.System.Failure(ctx, unit).String()
		}
	}
	return s, crashed
}

func (g *Guard) goBack(ctx context.Context, state State) error {
	good, err := g.Store.Plan(state.Good)
	if err != nil {
		return err
	}
	if err := g.System.Stop(ctx, plan.FirstbootUnit); err != nil {
		return err
	}
	changed, err := g.Store.handOver(ctx, good)
	if tried, unknown := g.Store.Plan(state.Trial.Plan); err == nil && !changed && unknown == nil && tried.Envelope.Firstboot != good.Envelope.Firstboot {
		err = g.Store.install(ctx, good) // an earlier try may have got no further than the settings
	}
	if err := errors.Join(err, g.Store.Shelf.Use(ctx, good.Plan)); err != nil {
		return err
	}
	if _, err := (placement{Store: g.Store, system: g.System, to: good, hurry: true}).run(ctx); err != nil {
		return err
	}
	if err := g.System.SetSysctls(good.Plan.Host.Sysctls); err != nil {
		slog.Warn("firstboot will set the sysctls", "error", err)
	}
	if len(state.Trial.Boots) == 1 {
		g.resume(ctx, good.Plan, state.Trial)
	}
	state.Failure, state.Trial = *state.Trial.Failure, nil
	slog.Info("went back", "serial", good.Ref.Serial)
	return g.Store.save(state)
}

// resume starts what ran before the trial and needs no certificate of firstboot's. The steps would
// start the kubelet only once they reach an API server. After a boot they must, since they first
// write what it reads in /run.
func (g *Guard) resume(ctx context.Context, p *plan.Plan, t *Trial) {
	if slices.Contains(t.Excused, nodeapi.StepKubelet) {
		return
	}
	for _, unit := range []string{plan.BalancerUnit, plan.ContainerdUnit, plan.KubeletUnit, plan.KubeProxyUnit} {
		if !p.HasUnit(unit) || !slices.Contains(g.Store.ledger().Restart, unit) {
			continue
		}
		if err := g.System.Control(ctx, "start", unit); err != nil {
			slog.Warn("firstboot will start a unit", "unit", unit, "error", err)
		}
	}
}
