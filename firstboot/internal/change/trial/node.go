package trial

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Node is one run of firstboot, as far as plans go.
type Node struct {
	Store *Store
	// Running is what Store.Begin returned.
	Running *plan.Opened
	Self    plan.Peer
	System  System
	Peers   *peers.Clients
	// Steps returns the node's health.
	Steps func() []nodeapi.Step
	// Keepers returns the other nodes that keep committed plans, in groups that are asked in order.
	Keepers func() [][]plan.Peer
	// Local is this node's own answer, if it is a keeper. founding is true while it founds the cluster.
	Local func(ctx context.Context, owner string) (answer nodeapi.Committed, founding bool, err error)
	// Holders returns where an uploaded file may be.
	Holders func() []artifacts.Holder
	// Has reports whether the machine has an address.
	Has func(netip.Addr) bool
	// Busy returns a refusal while something else has the node out of service.
	Busy func() error
	// Foresee is told the SSH keys of a plan that waits for a blank node, before that decides on its own.
	Foresee func(nodeapi.PlanSSHKeys) error
	// Outdated is called with a plan that the cluster has committed, if that is newer and the node cannot take it.
	Outdated func(context.Context, nodeapi.PlanSSHKeys) error

	outline string
	// heard is true once any node has confirmed that Running is the right plan, which is enough to start
	// etcd. decided is true once a node with quorum has.
	heard, decided atomic.Bool
	// fits is true once Running is known not to be too far behind the cluster.
	fits atomic.Bool
	// mu is held while the state changes.
	mu sync.Mutex
	// behind is what MayJoin last found against Running.
	behind  error
	offer   atomic.Pointer[offer]
	offered live.Signal
}

// offer is a plan that the node prepares for.
type offer struct {
	*plan.Opened
	change   plan.Change
	programs *artifacts.Installer
	// firstboot is nil once the plan's firstboot is at hand.
	firstboot atomic.Pointer[error]
}

func (o *offer) ready() error {
	if err := o.firstboot.Load(); err != nil {
		return *err
	}
	if o.programs == nil {
		return nil
	}
	return o.programs.Need()
}

// Load reads what earlier runs have decided.
func (n *Node) Load() (State, error) {
	state, err := n.Store.State()
	n.outline = n.Running.Plan.Outline(n.Running.Envelope.Firstboot)
	n.decided.Store(state.Why != "")
	n.fits.Store(state.Trial != nil)
	return state, err
}

// Status says which plan the node runs.
func (n *Node) Status() nodeapi.PlanStatus {
	state, _ := n.Store.State() // Begin has mended it
	status := nodeapi.PlanStatus{
		Owner: n.Store.owner(), Good: state.Good, Embedded: n.Store.Embedded.Ref, Why: state.Why, Failure: state.Failure,
		Versions: n.Running.Plan.Versions(), Outline: n.outline, Rotated: n.Running.Plan.Keys.Kinds,
	}
	if state.Trial != nil {
		status.Trial = state.Trial.Plan
		if good, known := n.Store.versionsOf(state.Good); known {
			status.Versions = good
		}
	}
	if o := n.offer.Load(); o != nil {
		err := o.ready()
		status.Offer = nodeapi.OfferStatus{Plan: o.Ref, Change: o.change, Ready: err == nil}
		if waiting, ok := errors.AsType[*steps.Waiting](err); ok {
			status.Offer.Wait = waiting.Wait
		}
	}
	return status
}

// Good returns the sealed plan that the node runs, or would go back to.
func (n *Node) Good() ([]byte, error) {
	state, err := n.Store.State()
	if err != nil {
		return nil, err
	}
	if state.Good == n.Running.Ref {
		return n.Running.Sealed, nil
	}
	good, err := n.Store.Plan(state.Good)
	if err != nil {
		return nil, err
	}
	return good.Sealed, nil
}

// idle returns the state of a node that runs its good plan and is free to try another.
func (n *Node) idle(ctx context.Context) (State, error) {
	state, err := n.Store.State()
	switch {
	case err != nil:
	case state.Why == "":
		err = nodeapi.Errorf(nodeapi.CodeNotYet, "%s has not learnt yet which plan it runs", n.Self.Name)
	case state.Trial != nil:
		err = nodeapi.Errorf(nodeapi.CodeNotYet, "%s is trying plan %d", n.Self.Name, state.Trial.Plan.Serial)
	case state.Good != n.Running.Ref:
		err = nodeapi.Errorf(nodeapi.CodeNotYet, "the firstboot of %s is about to start again", n.Self.Name)
	default:
		var guard units.State
		if guard, err = n.System.State(ctx, plan.TrialUnit); guard.Wanted {
			err = nodeapi.Errorf(nodeapi.CodeNotYet, "the last trial on %s is still ending", n.Self.Name)
		}
	}
	return state, err
}

// Offer has the node prepare for a plan.
func (n *Node) Offer(ctx context.Context, sealed []byte) error {
	p, err := n.Store.Verify(sealed)
	if err != nil {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "the plan is refused: %v", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, err := n.idle(ctx); err != nil {
		return err
	}
	if p.Ref.Serial <= n.Running.Ref.Serial {
		return nodeapi.Errorf(nodeapi.CodeRefused, "plan %d is not newer than plan %d, which %s runs", p.Ref.Serial, n.Running.Ref.Serial, n.Self.Name)
	}
	if last := n.offer.Load(); last != nil && last.Ref == p.Ref {
		return nil
	}
	o := &offer{Opened: p, change: changeTo(n.Running, p)}
	if o.change.Impossible == nil && o.change.Reimage == nil {
		if p.Plan != nil {
			o.programs = n.Store.Shelf.Stock(p.Plan)
			o.programs.AskHolders(n.Holders)
		}
		if p.Envelope.Firstboot != n.Running.Envelope.Firstboot {
			o.firstboot.Store(new(steps.Wait("the download of firstboot", nil, "")))
		}
	}
	n.offer.Store(o)
	n.offered.Raise()
	return nil
}

// changeTo assumes the most of a plan that this firstboot cannot read.
func changeTo(from, to *plan.Opened) plan.Change {
	if from.Plan != nil && to.Plan != nil {
		return plan.Compare(from.Plan, to.Plan, from.Envelope.Firstboot != to.Envelope.Firstboot)
	}
	change := plan.Change{Drain: true, Snapshot: true}
	if from.Node.User() != to.Node.User() {
		change.Reimage = []string{"identity"}
	}
	for _, unit := range ownUnits {
		if from.Plan != nil && from.Plan.HasUnit(unit) {
			change.Restart = append(change.Restart, unit)
		}
	}
	return change
}

// Prepare downloads what the latest offer needs, until ctx is done. It also sees to it that a trial
// has its guard.
func (n *Node) Prepare(ctx context.Context) {
	if state, err := n.Store.State(); err == nil && state.Trial != nil {
		if err := n.System.Control(ctx, "start", plan.TrialUnit); err != nil {
			slog.Error("starting the trial's guard", "error", err)
		}
	}
	for ctx.Err() == nil {
		next := n.offered.Next()
		current, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		if o := n.offer.Load(); o != nil {
			if o.programs != nil {
				wg.Go(func() { o.programs.Run(current) })
			}
			wg.Go(func() { n.keepFetching(current, o) })
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
		stop()
		wg.Wait()
	}
}

func (n *Node) keepFetching(ctx context.Context, o *offer) {
	for began := time.Now(); o.firstboot.Load() != nil; {
		err := n.fetchFirstboot(ctx, o.Opened)
		if err == nil {
			o.firstboot.Store(nil)
			return
		}
		o.firstboot.Store(&err)
		if !live.Pause(ctx, live.Backoff(10*time.Since(began), 10*time.Second), nil) {
			return
		}
	}
}

// fetchFirstboot leaves both the running firstboot and a plan's in the cache.
func (n *Node) fetchFirstboot(ctx context.Context, p *plan.Opened) error {
	if p.Envelope.Firstboot == n.Running.Envelope.Firstboot {
		return nil
	}
	sources := n.Running.Plan.Sources
	if p.Plan != nil {
		sources = p.Plan.Sources
	}
	// The file that runs, whatever is at its path by now.
	err := copyChecked(n.System.Executable(), n.Store.cached(n.Running), 0o644, n.Running.Envelope.Firstboot)
	if err == nil {
		err = artifacts.Obtain(ctx, p.Envelope.Firstboot, sources, n.Store.Shelf.Cache, n.Holders)
	}
	if err != nil {
		return steps.Wait("the download of firstboot", err, "run `rekindle apply` again, which uploads it, or have artifacts.url serve the artifacts folder that `rekindle generate` wrote")
	}
	return nil
}

// Try begins the trial of the plan that the node is ready for.
func (n *Node) Try(ctx context.Context, order nodeapi.Try) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	state, err := n.idle(ctx)
	o := n.offer.Load()
	switch {
	case state.Good == order.Plan, state.Trial != nil && state.Trial.Plan == order.Plan:
		return nil
	case err != nil:
		return err
	case state.Failure.Plan == order.Plan && state.Failure.Rollout == order.Rollout:
		return nodeapi.Errorf(nodeapi.CodeRefused, "%s has gone back from plan %d", n.Self.Name, order.Plan.Serial)
	case o == nil || o.Ref != order.Plan:
		return nodeapi.Errorf(nodeapi.CodeNotYet, "%s was not offered plan %d", n.Self.Name, order.Plan.Serial)
	case o.change.Impossible != nil || o.change.Reimage != nil:
		return nodeapi.Errorf(nodeapi.CodeRefused, "a running node cannot change its %s", strings.Join(append(o.change.Impossible, o.change.Reimage...), ", "))
	case o.ready() != nil:
		return nodeapi.Errorf(nodeapi.CodeNotYet, "%s is %v", n.Self.Name, o.ready())
	}
	if err := n.Busy(); err != nil {
		return err
	}
	if state.Trial, err = n.newTrial(ctx, order); err != nil {
		return err
	}
	// All that going back needs is on disk before the trial is.
	err = errors.Join(n.Store.Shelf.Keep(ctx, n.Running.Plan), n.Store.keep(o.Opened), n.Store.reserve(n.Running))
	if err == nil {
		err = n.System.PostGuard(ctx, n.Store.program())
	}
	if err == nil {
		err = n.Store.save(state)
	}
	if err != nil {
		return errors.Join(n.Store.fullDisk(), err, n.Store.release())
	}
	slog.Info("trying a new plan", "serial", order.Plan.Serial, "restarts", o.change.Restart)
	if err := n.System.Control(ctx, "start", plan.TrialUnit); err != nil {
		state.Trial = nil
		return errors.Join(err, n.Store.save(state))
	}
	return nil
}

func (n *Node) newTrial(ctx context.Context, order nodeapi.Try) (*Trial, error) {
	boot, err := n.System.BootID()
	t := &Trial{Try: order, Boots: []string{boot}}
	for _, step := range n.Steps() {
		if !step.Done {
			t.Excused = append(t.Excused, step.Name)
		}
	}
	for _, unit := range n.Running.Plan.Units {
		// firstboot evidently runs, though systemd may still count the crashes of the last trial.
		if _, troubled := n.System.Trouble(ctx, unit.Name); troubled && unit.Name != plan.FirstbootUnit {
			t.Troubled = append(t.Troubled, unit.Name)
		}
	}
	return t, err
}
