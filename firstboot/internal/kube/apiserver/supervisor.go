// Package apiserver keeps a control plane's API server running on the right etcd, and knows whether it
// is ready.
package apiserver

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// LaunchPath holds the Launch of this boot.
	LaunchPath = plan.RunDir + "/apiserver.json"
	// LeaveFor is how long the balancers and the VIP take to leave an API server that is not ready.
	LeaveFor = 1500 * time.Millisecond
	// unreadyAfter is how many checks must fail in a row before the balancers are told to leave. One
	// slow answer is no reason to cut every node's connections.
	unreadyAfter = 2
)

// Units is systemd, as far as the Supervisor needs it.
type Units interface {
	State(ctx context.Context, unit string) (units.State, error)
	Keep(ctx context.Context, unit string, probe func(context.Context) error) error
	Kill(ctx context.Context, units ...string) error
}

// Config is what a Supervisor needs.
type Config struct {
	Units Units
	Etcd  *live.Value[store.Backend]
	// Probe fails unless the API server is ready.
	Probe func(context.Context) error
	// MayStart fails while the node lacks its plan or the program.
	MayStart func(context.Context) error
	// EnvPath is the file from which the unit takes etcd's addresses.
	EnvPath, LaunchPath string
}

// Launch is what the API server was last started with.
type Launch struct {
	Lineage nodeapi.Lineage `json:"lineage"`
	Servers []plan.Peer     `json:"servers"`
}

// outdated reports whether an API server must be started anew: its caches belong to another
// cluster, or the members that it knows no longer include a majority, and so not surely a live one.
func (l Launch) outdated(b store.Backend) bool {
	if !b.Known {
		return false
	}
	unknown := slices.DeleteFunc(slices.Clone(b.Servers), func(voter plan.Peer) bool {
		return slices.ContainsFunc(l.Servers, func(p plan.Peer) bool { return p.Address == voter.Address })
	})
	return l.Lineage.Cluster != b.Lineage.Cluster || (b.Healthy && 2*len(unknown) > len(b.Servers))
}

// State is how the API server is. Its Launch is zero until it has been started.
type State struct {
	Launch
	Ready bool
}

// Supervisor looks after the API server. Check is called by one goroutine at a time.
type Supervisor struct {
	State live.Value[State]
	// Answered is when the API server last passed a check.
	Answered live.Value[time.Time]
	// Resting, while true, makes it count as not ready, and keeps the Supervisor from starting it.
	Resting atomic.Bool

	config   Config
	failures int
}

// New finds the API server as an earlier run of firstboot left it. It probes that at once, since to
// announce "not ready" would cut every node's connections.
func New(ctx context.Context, config Config) *Supervisor {
	last, err := durable.Load[Launch](config.LaunchPath)
	if err != nil {
		slog.Warn("the API server will be started anew", "error", err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	s := &Supervisor{config: config}
	s.State.Set(State{Launch: last, Ready: last.Lineage.Cluster != "" && config.Probe(ctx) == nil})
	s.Answered.Set(time.Now())
	return s
}

// Check is the API server's step.
func (s *Supervisor) Check(ctx context.Context) error {
	err := s.keep(ctx)
	state := s.State.Get()
	if s.failures++; err == nil {
		s.failures = 0
		s.Answered.Set(time.Now())
	}
	state.Ready = err == nil || (state.Ready && s.failures < unreadyAfter)
	s.State.Set(state)
	return err
}

// keep starts the API server only on healthy etcd. One that runs is left to ride out a loss of quorum.
func (s *Supervisor) keep(ctx context.Context) error {
	if s.Resting.Load() {
		return steps.Wait("its API server to restart for a new certificate", nil, "")
	}
	etcd, current := s.config.Etcd.Get(), s.State.Get().Launch
	if current.outdated(etcd) {
		s.State.Set(State{})
		if err := s.config.Units.Kill(ctx, plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit); err != nil {
			s.State.Set(State{Launch: current})
			return err
		}
	}
	unit, err := s.config.Units.State(ctx, plan.APIServerUnit)
	if err != nil {
		return err
	}
	if !unit.Wanted {
		if !etcd.Healthy {
			return steps.Wait("healthy etcd", nil, "")
		}
		if err := s.config.MayStart(ctx); err != nil {
			return err
		}
		env := plan.EtcdServersVariable + "=" + strings.Join(store.Endpoints(etcd.Servers), ",") + "\n"
		next := Launch{Lineage: etcd.Lineage, Servers: etcd.Servers}
		if err := errors.Join(durable.Write(s.config.EnvPath, 0o644, []byte(env)), durable.Save(s.config.LaunchPath, next)); err != nil {
			return err
		}
		s.State.Set(State{Launch: next})
	}
	return s.config.Units.Keep(ctx, plan.APIServerUnit, s.config.Probe)
}

// Withdraw makes the API server count as not ready until its next check, and reports whether it was.
func (s *Supervisor) Withdraw() bool {
	state := s.State.Get()
	s.State.Set(State{Launch: state.Launch})
	return state.Ready
}

// During does some work, and ends its context when the API server is started with anything else.
func (s *Supervisor) During(ctx context.Context, launch Launch, work func(context.Context)) {
	s.State.While(ctx, func() bool { return reflect.DeepEqual(s.State.Get().Launch, launch) }, work)
}
