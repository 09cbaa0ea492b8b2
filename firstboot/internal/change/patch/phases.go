package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	// patience is the longest that a node gets to be healthy again.
	patience = 10 * time.Minute
	// hold is how long it must then stay so. That is longer than the pause between two checks of a step.
	hold      = 25 * time.Second
	maxDrains = 3
	// drainAgainWithin bounds the drain before a rollback.
	drainAgainWithin = time.Minute
)

// advance does one phase. If ctx ends meanwhile, the phase stays.
func (p *Patcher) advance(ctx context.Context, s state) {
	phase := map[nodeapi.PatchPhase]func(context.Context, *state) (nodeapi.PatchPhase, error){
		nodeapi.PatchChecking: p.check, nodeapi.PatchWaiting: p.await, nodeapi.PatchDraining: p.drain, nodeapi.PatchInstalling: p.install,
		nodeapi.PatchRebooting: p.reboot, nodeapi.PatchVerifying: p.verify,
	}[s.Phase]
	if phase == nil {
		phase = p.end
	}
	next, err := phase(ctx, &s)
	if ctx.Err() != nil {
		return
	}
	if s.Phase = next; err != nil {
		s.Error = err.Error()
	}
	p.save(ctx, s)
}

// bounded ends a wait at the order's timeout, and one before the install also when the window closes.
func (s *state) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	limit, cause := s.Order.Timeout, fmt.Errorf("%s have passed", s.Order.Timeout)
	if left := time.Until(s.Closes); s.ID == "" && (s.Phase == nodeapi.PatchWaiting || s.Phase == nodeapi.PatchDraining && s.Drains == 0 && left < limit) {
		limit, cause = left, errors.New("the window has closed")
	} else if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, cause)
}

// retry repeats a try until it works or ctx ends. An order gives up at a refusal.
func (p *Patcher) retry(ctx context.Context, s *state, what string, try func(context.Context) error) error {
	last := errors.New("there was no answer")
	for began := time.Now(); ctx.Err() == nil; live.Pause(ctx, live.Jitter(min(time.Second+time.Since(began)/20, time.Minute)), nil) {
		err := try(ctx)
		if err == nil || s.ID != "" && nodeapi.IsCode(err, nodeapi.CodeRefused) {
			return err
		}
		if ctx.Err() == nil {
			last = err
			p.wait(nodeapi.Wait{For: what, Error: err.Error()})
		}
	}
	return fmt.Errorf("%w while waiting for %s: %w", context.Cause(ctx), what, last)
}

func (p *Patcher) check(ctx context.Context, s *state) (nodeapi.PatchPhase, error) {
	if s.Order.TurnOnly {
		return nodeapi.PatchWaiting, nil
	}
	p.wait(nodeapi.Wait{For: "its updater to say what there is", Underway: true})
	updates, err := p.Updater.Check(ctx)
	if s.Packages = len(updates.Packages); s.Packages > 0 && p.Updater.Whole() {
		_, s.To, _ = strings.Cut(updates.Packages[0], " ")
	}
	switch {
	case err != nil:
		if s.ID == "" {
			p.recheck = time.Now().Add(recheckAfter)
		}
		return nodeapi.PatchEnding, err
	case !updates.Any() && s.ID == "":
		return nodeapi.PatchEnding, nil
	}
	return nodeapi.PatchWaiting, nil
}

func (p *Patcher) await(ctx context.Context, s *state) (nodeapi.PatchPhase, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	if err := p.retry(ctx, s, "its turn", func(ctx context.Context) error {
		if p.Node.Trying() {
			return errors.New("it is trying a new plan")
		}
		return p.Node.Turn(ctx, nodeapi.Turn{Began: s.Began, Override: s.Order.Override})
	}); err != nil {
		return nodeapi.PatchEnding, err
	}
	system := p.Node.System()
	if s.From = system.OS; s.Order.TurnOnly || s.Packages == 0 && system.RebootDue == "" && s.Harm == "" {
		return nodeapi.PatchEnding, nil
	}
	return nodeapi.PatchDraining, nil
}

func (p *Patcher) drain(ctx context.Context, s *state) (next nodeapi.PatchPhase, err error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	if s.Boot, err = p.Node.BootID(); err == nil {
		p.wait(nodeapi.Wait{For: "its pods to move"})
		err = p.evict(ctx, s)
	}
	if s.Drains++; err != nil && s.Drains > 1 {
		return s.harmed(fmt.Errorf("the machine booted during the install, which could not be finished: %w", err))
	} else if err != nil {
		return nodeapi.PatchEnding, err
	}
	return nodeapi.PatchInstalling, nil
}

// evict does not wait for pods to stop on a node that its last update has left unable to stop any, since that would
// keep it from the update that mends it. Budgets hold as long as its Node reports.
func (p *Patcher) evict(ctx context.Context, s *state) error {
	waiting := func(obstacle string) { p.wait(nodeapi.Wait{For: obstacle}) }
	crippled := func() bool {
		return slices.ContainsFunc(undone(p.Node.Steps()), func(step nodeapi.Step) bool {
			return step.Name == nodeapi.StepRuntime || step.Name == nodeapi.StepKubelet
		})
	}
	how := Drain{Boot: s.Boot, EvictBare: s.Order.EvictBare}
	if s.Harm != "" && crippled() {
		// Just after a start, no step is done yet.
		brief, cancel := context.WithTimeout(ctx, hold/2)
		defer cancel()
		if p.Node.Drain(brief, how, waiting) == nil {
			return nil
		}
		how.NoWait = crippled()
	}
	return p.Node.Drain(ctx, how, waiting)
}

// Drain says how a node is drained.
type Drain struct {
	// Boot is the one at whose end the cordon is lifted.
	Boot string
	// EvictBare is the consent to evict pods that have no controller.
	EvictBare bool
	// NoWait is true if no kubelet will report that a pod has stopped.
	NoWait bool
}

func (s *state) harmed(err error) (nodeapi.PatchPhase, error) {
	s.Harm = err.Error()
	return nodeapi.PatchEnding, err
}

// booted reports whether the machine has booted since its drain.
func (p *Patcher) booted(s *state) bool {
	boot, err := p.Node.BootID()
	return err == nil && boot != s.Boot
}

func (p *Patcher) install(ctx context.Context, s *state) (nodeapi.PatchPhase, error) {
	switch {
	case !p.booted(s):
	case p.Updater.Whole():
		return nodeapi.PatchRebooting, nil
	case s.Drains >= maxDrains:
		return s.harmed(fmt.Errorf("the machine booted %d times during the install", maxDrains))
	default:
		return nodeapi.PatchDraining, nil // a boot lifts the cordon
	}
	p.wait(nodeapi.Wait{For: "its updates to be installed", Underway: true})
	if err := p.Updater.Install(ctx); err != nil {
		return s.harmed(fmt.Errorf("installing its updates failed: %w", err))
	}
	if p.Node.System().RebootDue == "" {
		return nodeapi.PatchVerifying, nil
	}
	return nodeapi.PatchRebooting, nil
}

func (p *Patcher) reboot(ctx context.Context, s *state) (nodeapi.PatchPhase, error) {
	if s.Rebooted = p.booted(s); s.Rebooted {
		return nodeapi.PatchVerifying, nil
	}
	bounded, cancel := s.bounded(ctx)
	defer cancel()
	if err := p.retry(bounded, s, "the cluster to be able to spare it", func(ctx context.Context) error {
		return p.Node.Turn(ctx, nodeapi.Turn{Began: s.Began})
	}); err != nil {
		return nodeapi.PatchVerifying, fmt.Errorf("it has its updates, and has not rebooted: %w", err)
	}
	if err := p.retry(bounded, s, "its reboot to begin", func(ctx context.Context) error { return p.Node.Reboot(ctx, s.Boot) }); err != nil {
		return nodeapi.PatchVerifying, fmt.Errorf("it has its updates, and has not rebooted: %w", err)
	}
	p.wait(nodeapi.Wait{For: "it to shut down", Remedy: "if this lasts, see its console"})
	<-ctx.Done()
	return s.Phase, nil
}

func (p *Patcher) verify(ctx context.Context, s *state) (nodeapi.PatchPhase, error) {
	replaced := p.Updater.Whole() && s.Rebooted && s.Packages > 0
	// With layered packages, an update may keep the number of its release.
	if replaced && p.Node.System().OS == s.From && !strings.Contains(s.From, s.To) {
		return s.harmed(errors.New("its new release did not boot, and it is back on " + s.From))
	}
	limit := min(cmp.Or(s.Order.Timeout, patience), patience)
	for began, faulty := time.Now(), time.Now(); time.Since(faulty) < hold; {
		lost := slices.DeleteFunc(undone(p.Node.Steps()), func(step nodeapi.Step) bool { return slices.Contains(s.Excused, step.Name) })
		wait := nodeapi.Wait{For: "it to stay healthy"}
		if len(lost) > 0 {
			wait, faulty = lost[0].Wait, time.Now()
		}
		if len(lost) > 0 && time.Since(began) > limit {
			return p.goBack(ctx, s, replaced, fmt.Errorf("it was not healthy within %s of its update: %s", limit, wait))
		}
		if p.wait(wait); !live.Pause(ctx, time.Second, nil) {
			return s.Phase, nil
		}
	}
	s.Harm = ""
	return nodeapi.PatchEnding, nil
}

func (p *Patcher) goBack(ctx context.Context, s *state, replaced bool, harm error) (nodeapi.PatchPhase, error) {
	if !replaced {
		return s.harmed(harm)
	}
	if p.drainAgain(ctx, *s, harm); ctx.Err() != nil {
		return s.Phase, nil
	}
	// The harm is noted first, so that no restart goes back a second time, which would be forward again.
	next, _ := s.harmed(fmt.Errorf("%w; it goes back to %s with a reboot", harm, s.From))
	s.Phase, s.Error = next, s.Harm
	p.save(ctx, *s)
	if err := p.Updater.RollBack(ctx); err != nil {
		return s.harmed(fmt.Errorf("%w; going back to %s failed: %w", harm, s.From, err))
	}
	bounded, cancel := s.bounded(ctx)
	defer cancel()
	if err := p.retry(bounded, s, "its reboot to begin", func(ctx context.Context) error {
		boot, err := p.Node.BootID()
		if err != nil {
			return err
		}
		return p.Node.Reboot(ctx, boot)
	}); err != nil {
		return s.harmed(fmt.Errorf("%s, which is still due: %w", s.Harm, err))
	}
	return next, nil
}

// drainAgain moves the pods that have come since the boot. A node that cannot do so must go back all the same.
func (p *Patcher) drainAgain(ctx context.Context, s state, harm error) {
	ctx, cancel := context.WithTimeout(ctx, drainAgainWithin)
	defer cancel()
	boot, err := p.Node.BootID()
	if err == nil {
		s.Boot, s.Harm = boot, harm.Error()
		err = p.evict(ctx, &s)
	}
	if err != nil {
		slog.Warn("going back without a whole drain", "error", err)
	}
}

func (p *Patcher) end(ctx context.Context, s *state) (nodeapi.PatchPhase, error) {
	var cordoned error
	if s.Boot != "" && s.Harm == "" {
		bounded, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%s have passed", patience))
		defer cancel()
		cordoned = p.retry(bounded, s, "its cordon to be lifted", p.Node.Uncordon)
	}
	return nodeapi.PatchEnded, errors.Join(cordoned, p.retry(ctx, s, "a control plane to hear of the end", func(ctx context.Context) error {
		return p.Node.Turn(ctx, nodeapi.Turn{Began: s.Began, End: true, Harm: s.Harm, Succeeded: s.Error == ""})
	}))
}
