package certs

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// This file finds the programs that would outlive a certificate although its file was
// replaced, and says when they may restart.
//
// etcd and its clients read their files at each handshake, and Kubernetes' servers and the front
// proxy watch theirs. That leaves the clients of the API and of the kubelet. They read theirs again
// within ReloadWithin, but the far end checks the connection's certificate at every request.

// An API server calls itself with a certificate that it makes at its start, and never renews.
const (
	loopbackLife   = 3 * 365 * 24 * time.Hour
	loopbackNotice = 90 * 24 * time.Hour
)

// The client certificates, by the unit that uses each.
var (
	ControlPlaneUses = map[string]string{
		plan.APIServerUnit:         plan.APIServerKubeletCertPath,
		plan.ControllerManagerUnit: plan.ControllerManagerCertPath,
		plan.SchedulerUnit:         plan.SchedulerCertPath,
	}
	ProxyUses = map[string]string{plan.KubeProxyUnit: plan.KubeletCertPath}
)

// Window is the time from when a restart is of use until a certificate expires for lack of it.
type Window struct{ From, Until time.Time }

func (w Window) at(share float64) time.Time {
	return w.From.Add(time.Duration(float64(w.Until.Sub(w.From)) * share))
}

// Due is the units that must restart, and the window of the most urgent.
type Due struct {
	Units []string
	Window
}

// RenewalWatch follows which certificate each of some units runs with.
type RenewalWatch struct {
	// Uses has the certificate's path for each unit.
	Uses map[string]string
	// StatePath keeps what is known across a restart of firstboot, since the old file is gone then.
	StatePath string
	// Started returns the zero time for a unit that does not run.
	Started func(ctx context.Context, unit string) (time.Time, error)
}

// Look returns what is due now.
func (w RenewalWatch) Look(ctx context.Context, now time.Time) (due Due, err error) {
	// Without the state, a program is at worst refused until it reads its file again.
	before, _ := durable.Load[map[string]time.Time](w.StatePath)
	expiries := map[string]time.Time{}
	for _, unit := range slices.Sorted(maps.Keys(w.Uses)) {
		current, found := read(w.Uses[unit])
		if !found {
			expiries[unit] = before[unit] // a step is about to replace it
			continue
		}
		started, err := w.Started(ctx, unit)
		if err != nil {
			return Due{}, err
		}
		expiries[unit] = inUse(before[unit], current, started, now)
		if window, must := mustRestart(unit, expiries[unit], current, started, now); must {
			if due.Units == nil || window.Until.Before(due.Until) {
				due.Window = window
			}
			due.Units = append(due.Units, unit)
		}
	}
	if maps.EqualFunc(before, expiries, time.Time.Equal) {
		return due, nil
	}
	return due, durable.Save(w.StatePath, expiries)
}

type file struct{ written, expires time.Time }

func read(path string) (file, bool) {
	// In this order, a file that is replaced meanwhile does not pass for an old one.
	cert, err := Load(path)
	if err != nil {
		return file{}, false
	}
	info, err := os.Stat(path)
	if err != nil {
		return file{}, false
	}
	return file{written: info.ModTime(), expires: cert.Leaf.NotAfter}, true
}

// inUse returns when the oldest certificate expires that a unit may still run with.
func inUse(before time.Time, current file, started, now time.Time) time.Time {
	if before.IsZero() || started.IsZero() || started.After(current.written) || now.Sub(current.written) > ReloadWithin {
		return current.expires
	}
	return before
}

func mustRestart(unit string, expires time.Time, current file, started, now time.Time) (Window, bool) {
	loopback := Window{From: started.Add(loopbackLife - loopbackNotice), Until: started.Add(loopbackLife)}
	switch {
	case started.IsZero():
	case expires.Before(current.expires) && expires.Before(current.written.Add(ReloadWithin)):
		return Window{From: current.written, Until: expires}, true
	case unit == plan.APIServerUnit && now.After(loopback.From):
		return loopback, true
	}
	return Window{}, false
}

// Company is the control planes, as one of them sees them.
type Company struct {
	// Rank is its place among them, from zero.
	Rank int
	// Others is how many there are beside it, and Ready how many of those have a ready API server.
	Others, Ready int
}

// LockState is what came of asking for the lock.
type LockState int

// A lock that another node's renewal has is LockComing. One that cannot be had for any other reason, as
// behind a change that has stalled, is LockBlocked.
const (
	LockBlocked LockState = iota
	LockComing
	LockHeld
)

// MayRestart is the rule for a control plane. A lock that does not come must not cost a certificate:
// from the middle of the window they go by rank instead.
func MayRestart(w Window, c Company, lock LockState, now time.Time) bool {
	switch {
	case lock == LockHeld && (c.Ready > 0 || c.Others == 0):
		return true
	case lock == LockBlocked && c.Ready == c.Others && now.After(w.at(0.5+0.4*float64(c.Rank)/float64(c.Others+1))):
		return true
	}
	return !now.Before(w.at(0.9))
}
