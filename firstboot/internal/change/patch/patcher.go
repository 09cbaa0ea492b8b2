package patch

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// StatePath is where a node keeps its latest patch.
const StatePath = plan.StateDir + "/patch.json"

const (
	// windowTimeout is the Timeout of a patch that nobody has ordered.
	windowTimeout = 30 * time.Minute
	// recheckAfter is the pause in a window after the updater has failed to say what there is.
	recheckAfter = 5 * time.Minute
	lookEvery    = 10 * time.Second
	stageEvery   = 12 * time.Hour
)

// Updater is the OS's own.
type Updater interface {
	Check(context.Context) (nodeapi.Updates, error)
	Install(context.Context) error
	// Overdue returns an error while one of its commands is slow.
	Overdue() error
	// Whole reports whether the OS is replaced whole. Only then can it RollBack.
	Whole() bool
	RollBack(context.Context) error
	// NeedsStaging reports whether nothing but Check would ever fetch an update.
	NeedsStaging() bool
}

// Node is the rest of the node, and its way to the cluster.
type Node interface {
	Steps() []nodeapi.Step
	System() nodeapi.System
	BootID() (string, error)
	// Trying reports whether a plan is on trial.
	Trying() bool
	Turn(context.Context, nodeapi.Turn) error
	// Drain cordons the Node, evicts its pods, and calls waiting with each obstacle.
	Drain(ctx context.Context, how Drain, waiting func(string)) error
	Uncordon(context.Context) error
	// Reboot returns nil once the machine is on its way down.
	Reboot(ctx context.Context, boot string) error
}

// state is what a node keeps on its disk.
type state struct {
	nodeapi.Patch
	Order nodeapi.PatchOrder `json:"order"`
	// Ordered is the ID of the last order that it has begun, which may be sent once more.
	Ordered string `json:"ordered,omitempty"`
	// Opened and Closes are those of the last window in which it has begun.
	Opened time.Time `json:"opened,omitzero"`
	Closes time.Time `json:"closes,omitzero"`
	// Boot is the one that it was drained in, and Drains how often that has begun.
	Boot   string `json:"boot,omitempty"`
	Drains int    `json:"drains,omitempty"`
	// Excused are the steps that were not done before, and From is the OS that it ran then. To is the release that replaces that.
	Excused []nodeapi.StepName `json:"excused,omitempty"`
	From    string             `json:"from,omitempty"`
	To      string             `json:"to,omitempty"`
}

func (s state) active() bool { return s.Phase != "" && s.Phase != nodeapi.PatchEnded }

// yields reports whether an order may take the place of what the node is doing.
func (s state) yields() bool {
	return !s.Phase.Disruptive() && (s.Phase != nodeapi.PatchEnding || s.Harm != "")
}

// Patcher is a node's side.
type Patcher struct {
	// Path is that of its state.
	Path string
	// Window is nil if there is none.
	Window  *plan.Window
	Updater Updater
	Node    Node
	// Warn sets or clears a warning in the node's status.
	Warn func(topic, text string)

	state live.Value[state]
	// order is the latest, which is new while its ID is not the state's Ordered.
	order live.Value[nodeapi.PatchOrder]
	// recheck is the earliest time for another check in the same window.
	recheck time.Time
}

// Load reads what an earlier run has left. Without that, the cluster still remembers a turn.
func (p *Patcher) Load() {
	s, err := durable.Load[state](p.Path)
	if err != nil {
		slog.Warn("forgetting the last patch", "error", err)
	}
	p.state.Set(s)
}

// Status says how the latest patch is going.
func (p *Patcher) Status() nodeapi.Patch {
	status := p.state.Get().Patch
	if err := p.Updater.Overdue(); err != nil && (status.Phase == nodeapi.PatchChecking || status.Phase == nodeapi.PatchInstalling) {
		status.Wait.Error, status.Wait.Remedy = err.Error(), "if it hangs, `rekindle reboot` may end it after half an hour, and the node then goes on"
	}
	return status
}

// Busy returns a refusal for whoever would disturb a patch.
func (p *Patcher) Busy() error {
	if phase := p.state.Get().Phase; phase.Disruptive() {
		return nodeapi.Errorf(nodeapi.CodeNotYet, "it is patching its OS, and is now %s", phase)
	}
	return nil
}

// Updates says what a patch would do.
func (p *Patcher) Updates(ctx context.Context) (nodeapi.Updates, error) {
	if err := p.Busy(); err != nil {
		return nodeapi.Updates{}, err
	}
	return p.Updater.Check(ctx)
}

// Order begins a patch, as soon as the one before has ended.
func (p *Patcher) Order(order nodeapi.PatchOrder) error {
	if order.ID == "" {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "the order has no ID")
	}
	if order.ID != p.state.Get().Ordered {
		if err := p.Busy(); err != nil {
			return err
		}
	}
	p.order.Set(order)
	return nil
}

// Run does all the work, until ctx is done.
func (p *Patcher) Run(ctx context.Context) {
	// A fleet that was powered on together does not ask together.
	stage := time.Now().Add(time.Hour + rand.N(time.Hour))
	for ctx.Err() == nil {
		ordered := p.order.Next()
		s, order := p.state.Get(), p.order.Get()
		p.Warn("patch", p.warning(s))
		switch {
		case p.superseded(s):
			p.save(ctx, p.begin(s, order))
		case s.active():
			p.order.While(ctx, func() bool { return !p.superseded(s) }, func(ctx context.Context) { p.advance(ctx, s) })
		case p.windowOpens(&s):
			p.save(ctx, p.begin(s, nodeapi.PatchOrder{Timeout: windowTimeout}))
		case time.Now().After(stage) && s.Harm == "" && p.Updater.NeedsStaging():
			stage = time.Now().Add(stageEvery)
			p.Warn("staging", "")
			if _, err := p.Updater.Check(ctx); err != nil {
				p.Warn("staging", "it could not stage its OS's updates: "+err.Error())
			}
		default:
			live.Pause(ctx, lookEvery, ordered)
		}
	}
}

func (p *Patcher) superseded(s state) bool {
	id := p.order.Get().ID
	return id != "" && id != s.Ordered && s.yields()
}

// windowOpens notes the window in the state, if the node is to begin in it now.
func (p *Patcher) windowOpens(s *state) bool {
	if p.Window == nil {
		return false
	}
	opened, closes, err := p.Window.At(time.Now())
	if err != nil {
		p.Warn("window", "it does not patch itself: "+err.Error())
		return false
	}
	again := !p.recheck.IsZero() && time.Now().After(p.recheck)
	if opened.IsZero() || opened.Equal(s.Opened) && !again || s.Harm != "" || len(undone(p.Node.Steps())) > 0 || p.Node.Trying() {
		return false
	}
	s.Opened, s.Closes = opened, closes
	return true
}

func (p *Patcher) begin(last state, order nodeapi.PatchOrder) state {
	p.recheck = time.Time{}
	s := state{
		Patch: nodeapi.Patch{ID: order.ID, Phase: nodeapi.PatchChecking, Harm: last.Harm, Began: time.Now()}, Order: order, Ordered: cmp.Or(order.ID, last.Ordered),
		Opened: last.Opened, Closes: last.Closes,
	}
	if s.LastOrder = last.LastOrder; last.ID != "" && !last.active() {
		s.LastOrder = &last.Patch
		s.LastOrder.LastOrder = nil
	}
	// A node that an update has broken must not pass for being as well as before.
	if s.Excused = last.Excused; last.Harm == "" {
		s.Excused = nil
		for _, step := range undone(p.Node.Steps()) {
			s.Excused = append(s.Excused, step.Name)
		}
	}
	return s
}

func undone(steps []nodeapi.Step) []nodeapi.Step {
	return slices.DeleteFunc(steps, func(s nodeapi.Step) bool { return s.Done })
}

func (p *Patcher) warning(s state) string {
	switch {
	case s.Harm != "":
		return "it takes no more updates, since " + s.Harm + "; mend the cause, and name it to `rekindle patch`"
	case s.Error != "" && s.ID == "" && p.Window != nil:
		return "it was not patched in its last window: " + s.Error
	}
	return ""
}

// save goes on without the disk only where that is harmless, so that a full one does not keep a turn from ending.
func (p *Patcher) save(ctx context.Context, s state) {
	s.Wait, s.Since = nodeapi.Wait{}, time.Now()
	for err := durable.Save(p.Path, s); err != nil; err = durable.Save(p.Path, s) {
		if !s.Phase.Disruptive() {
			slog.Warn("the state of a patch is not on the disk", "error", err)
			break
		}
		if s.Phase == nodeapi.PatchDraining {
			s.Phase, s.Error = nodeapi.PatchEnding, err.Error()
			continue
		}
		if p.wait(nodeapi.Wait{For: "its state to be written", Error: err.Error()}); !live.Pause(ctx, lookEvery, nil) {
			return
		}
	}
	slog.Info("patching", "phase", s.Phase, "error", s.Error)
	p.state.Set(s)
}

func (p *Patcher) wait(wait nodeapi.Wait) {
	s := p.state.Get()
	s.Wait = wait
	p.state.Set(s)
}
