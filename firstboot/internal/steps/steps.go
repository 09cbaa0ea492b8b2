// Package steps keeps a node's health as an ordered list of named conditions. Each is a loop that
// makes its condition true, keeps it so, and says what it waits for in between.
package steps

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const firstRetry = 20 * time.Millisecond

// Waiting is the error of a check that can say what it waits for.
type Waiting struct{ nodeapi.Wait }

func (w *Waiting) Error() string { return w.String() }

// Wait returns a Waiting. The cause may be nil and the remedy empty. A cause that has a remedy of its own knows better.
func Wait(what string, cause error, remedy string) error {
	w := &Waiting{nodeapi.Wait{For: what, Remedy: remedy}}
	if inner, ok := errors.AsType[*Waiting](cause); ok && inner.Remedy != "" {
		w.Wait.Error, w.Remedy = strings.Replace(cause.Error(), "; "+inner.Remedy, "", 1), inner.Remedy
	} else if cause != nil {
		w.Wait.Error = cause.Error()
	}
	return w
}

// Step is one condition.
type Step struct {
	Name nodeapi.StepName
	// For is what the step waits for, when its check's error does not say.
	For string
	// After are the steps that must have been done once before the first check.
	After []nodeapi.StepName
	// Check does what is missing, and returns nil if the condition holds.
	Check func(context.Context) error
	// Every is the pause between checks while the condition holds.
	Every time.Duration
	// Wake, if set, cuts a pause short.
	Wake *live.Signal
}

// Board holds the state of all steps.
type Board struct {
	// Changed is raised when a step becomes done or undone.
	Changed live.Signal

	mu       sync.Mutex
	steps    []nodeapi.Step
	logged   map[nodeapi.StepName]logEntry
	warnings map[string]string
}

type logEntry struct {
	wait nodeapi.Wait
	at   time.Time
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	return &Board{logged: map[nodeapi.StepName]logEntry{}, warnings: map[string]string{}}
}

// List puts steps on the board. All are listed before any is kept.
func (b *Board) List(steps []Step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, step := range steps {
		b.steps = append(b.steps, nodeapi.Step{Name: step.Name, Wait: nodeapi.Wait{For: step.For}, Since: time.Now()})
	}
}

// Keep runs a step until ctx is done.
func (b *Board) Keep(ctx context.Context, step Step) {
	if !b.Await(ctx, step.After...) || ctx.Err() != nil {
		return
	}
	failingSince := time.Now()
	b.begin(step.Name, failingSince)
	for booting := true; ; {
		var wake <-chan struct{}
		if step.Wake != nil {
			wake = step.Wake.Next()
		}
		err := step.Check(ctx)
		if ctx.Err() != nil {
			return
		}
		b.record(step, err)
		pause := step.Every
		if err != nil {
			pause = live.Backoff(time.Since(failingSince), time.Second)
		}
		// In a boot, most waits are for a program that has just been started, and are over in a moment.
		if booting = booting && err != nil; booting {
			pause = min(pause, live.Jitter(firstRetry+time.Since(failingSince)/4))
		}
		if !live.Pause(ctx, pause, wake) {
			return
		}
		if err == nil {
			failingSince = time.Now()
		}
	}
}

// Await returns true once each of the steps that the node has was done, or false if ctx ends first.
func (b *Board) Await(ctx context.Context, names ...nodeapi.StepName) bool {
	return b.Changed.Until(ctx, func() bool {
		return !slices.ContainsFunc(b.Steps(), func(s nodeapi.Step) bool { return s.FirstDone.IsZero() && slices.Contains(names, s.Name) })
	})
}

// Steps returns all steps, in order.
func (b *Board) Steps() []nodeapi.Step {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.steps)
}

// Done reports whether a step is done now.
func (b *Board) Done(name nodeapi.StepName) bool {
	return slices.ContainsFunc(b.Steps(), func(s nodeapi.Step) bool { return s.Name == name && s.Done })
}

func (b *Board) state(name nodeapi.StepName) *nodeapi.Step {
	return &b.steps[slices.IndexFunc(b.steps, func(s nodeapi.Step) bool { return s.Name == name })]
}

func (b *Board) record(step Step, err error) {
	var wait nodeapi.Wait
	if waiting, ok := errors.AsType[*Waiting](err); ok {
		wait = waiting.Wait
	} else if err != nil {
		wait = nodeapi.Wait{For: step.For, Error: err.Error()}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	state := b.state(step.Name)
	now, done := time.Now(), err == nil
	account(state, now)
	state.Wait = wait
	if !done {
		b.logWait(step.Name, wait, now)
	}
	if state.Done == done {
		return
	}
	state.Done, state.Since = done, now
	if done {
		if state.FirstDone.IsZero() {
			state.FirstDone = now
		}
		delete(b.logged, step.Name)
		slog.Info("done", "step", step.Name)
		if !slices.ContainsFunc(b.steps, func(s nodeapi.Step) bool { return !s.Done }) {
			slog.Info("joined")
		}
	}
	b.Changed.Raise()
}

// logWait keeps the current wait on the console without flooding it.
func (b *Board) logWait(name nodeapi.StepName, wait nodeapi.Wait, now time.Time) {
	last := b.logged[name]
	age := now.Sub(last.at)
	if wait.For != last.wait.For || (wait != last.wait && age > 5*time.Second) || age > time.Minute {
		b.logged[name] = logEntry{wait, now}
		slog.Info(wait.String(), "step", name)
	}
}

// Warn sets the warning on a topic, or clears it if the text is empty.
func (b *Board) Warn(topic, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if text == "" {
		delete(b.warnings, topic)
		return
	}
	if _, known := b.warnings[topic]; !known {
		slog.Warn(text)
	}
	b.warnings[topic] = text
}

// Warnings returns the current warnings, sorted.
func (b *Board) Warnings() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Values(b.warnings))
}
