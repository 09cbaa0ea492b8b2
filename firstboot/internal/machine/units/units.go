// Package units starts and stops systemd units, and says why one is not healthy in the words of the
// program that it runs.
package units

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// settleTime is how long a unit that has crashed must stay up before it counts as healthy.
const settleTime = 10 * time.Second

// Manager talks to systemd. It is safe for concurrent use.
type Manager struct {
	// node is the node's name, for remedies.
	node     string
	redactor *strings.Replacer

	mu       sync.Mutex
	conn     *dbus.Conn
	failures map[string]*failure
	tails    sync.Map // a unit's name to its tail
}

// New returns a manager that quotes no password of the plan from a unit's log.
func New(p *plan.Plan) *Manager { return &Manager{node: p.Node.Name, redactor: p.Redactor()} }

// connection uses systemd's own socket, which is there before the system bus is.
func (m *Manager) connection(ctx context.Context) (*dbus.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil && m.conn.Connected() {
		return m.conn, nil
	}
	if m.conn != nil {
		m.conn.Close()
	}
	var err error
	if m.conn, err = dbus.NewSystemdConnectionContext(context.WithoutCancel(ctx)); err != nil {
		return nil, fmt.Errorf("connecting to systemd: %w", err)
	}
	return m.conn, nil
}

// State is what systemd knows of a unit.
type State struct {
	// Wanted is true if it runs or systemd is about to start it again.
	Wanted  bool
	Running bool
	// Failed is true if it has ended badly, and systemd will not start it again.
	Failed bool
	// Crashed is true if it has ended by itself since it was last started on purpose.
	Crashed  bool
	Restarts uint32
	Up       time.Duration
}

// State asks systemd about a unit.
func (m *Manager) State(ctx context.Context, unit string) (State, error) {
	conn, err := m.connection(ctx)
	if err != nil {
		return State{}, err
	}
	name, err := subState(ctx, conn, unit)
	if err != nil {
		return State{}, fmt.Errorf("asking systemd about %s: %w", unit, err)
	}
	if name == "dead" || name == "failed" {
		return State{Failed: name == "failed"}, nil
	}
	restarts, err := conn.GetServicePropertyContext(ctx, unit, "NRestarts")
	if err != nil {
		return State{}, fmt.Errorf("asking systemd about %s: %w", unit, err)
	}
	count, _ := restarts.Value.Value().(uint32)
	state := State{Wanted: true, Restarts: count, Running: name == "running", Crashed: count > 0 || strings.HasPrefix(name, "auto-restart")}
	if state.Running && state.Crashed {
		started, err := conn.GetServicePropertyContext(ctx, unit, "ExecMainStartTimestamp")
		if err != nil {
			return State{}, fmt.Errorf("asking systemd about %s: %w", unit, err)
		}
		micros, _ := started.Value.Value().(uint64)
		state.Up = time.Since(time.UnixMicro(int64(micros))).Abs()
	}
	return state, nil
}

// polled are the units that are asked about many times a second before they start.
var polled = []string{plan.EtcdUnit, plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit}

// subState asks for a polled unit by listing it. Asking for a property has systemd read a stopped
// unit's files, announce it and drop it again, but unlike a list it also knows a unit by an alias.
func subState(ctx context.Context, conn *dbus.Conn, unit string) (string, error) {
	if slices.Contains(polled, unit) {
		loaded, err := conn.ListUnitsByPatternsContext(ctx, []string{}, []string{unit})
		if len(loaded) == 0 {
			return "dead", err
		}
		return loaded[0].SubState, err
	}
	property, err := conn.GetUnitPropertyContext(ctx, unit, "SubState")
	if err != nil {
		return "", err
	}
	name, _ := property.Value.Value().(string)
	return name, nil
}

// Start starts a unit unless it is wanted already. It does not wait.
func (m *Manager) Start(ctx context.Context, unit string) (State, error) {
	state, err := m.State(ctx, unit)
	if err != nil || state.Wanted {
		return state, err
	}
	conn, err := m.connection(ctx)
	if err != nil {
		return state, err
	}
	if _, err := conn.StartUnitContext(ctx, unit, "replace", nil); err != nil {
		return state, fmt.Errorf("starting %s: %w", unit, err)
	}
	return state, nil
}

// Stop returns once the units have stopped.
func (m *Manager) Stop(ctx context.Context, units ...string) error {
	return m.each(ctx, "stopping", units, (*dbus.Conn).StopUnitContext)
}

// Kill stops the units without their graceful shutdown, for which an API server whose etcd is
// gone takes a minute.
func (m *Manager) Kill(ctx context.Context, units ...string) error {
	return m.each(ctx, "stopping", units, func(conn *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error) {
		id, err := conn.StopUnitContext(ctx, unit, mode, result)
		// This fails only if the process has gone already.
		_ = conn.KillUnitWithTarget(ctx, unit, dbus.Main, int32(syscall.SIGKILL))
		return id, err
	})
}

// Restart restarts those of the units that run.
func (m *Manager) Restart(ctx context.Context, units ...string) error {
	return m.each(ctx, "restarting", units, (*dbus.Conn).TryRestartUnitContext)
}

type jobFunc func(*dbus.Conn, context.Context, string, string, chan<- string) (int, error)

func (m *Manager) each(ctx context.Context, doing string, units []string, job jobFunc) error {
	conn, err := m.connection(ctx)
	if err != nil {
		return err
	}
	// The result is lost if systemd drops the connection meanwhile, so the wait needs an end.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	results := map[string]chan string{}
	for _, unit := range units {
		if state, err := m.State(ctx, unit); err != nil {
			return err
		} else if !state.Wanted {
			m.Forget(unit)
			continue
		}
		results[unit] = make(chan string, 1)
		if _, err := job(conn, ctx, unit, "replace", results[unit]); err != nil {
			return fmt.Errorf("%s %s: %w", doing, unit, err)
		}
	}
	for unit, result := range results {
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s %s: %w", doing, unit, ctx.Err())
		case outcome := <-result:
			if outcome != "done" {
				return fmt.Errorf("%s %s: systemd's job ended as %q", doing, unit, outcome)
			}
		}
		m.Forget(unit)
	}
	return nil
}

// Reload makes systemd read the unit files again.
func (m *Manager) Reload(ctx context.Context) error {
	conn, err := m.connection(ctx)
	if err != nil {
		return err
	}
	return conn.ReloadContext(ctx)
}

// Keep starts a unit, and returns nil if it runs, passes the probe and is not in a crash loop.
func (m *Manager) Keep(ctx context.Context, unit string, probe func(context.Context) error) error {
	state, err := m.Start(ctx, unit)
	if err != nil {
		return err
	}
	name := strings.TrimSuffix(unit, ".service")
	if state.Running {
		err = probe(ctx)
		if err == nil && (!state.Crashed || state.Up >= settleTime) {
			m.Forget(unit)
			return nil
		}
	}
	remedy := fmt.Sprintf("see `rekindle logs %s %s`", m.node, name)
	switch {
	case state.Crashed && (err == nil || state.Up < 3*settleTime):
		return steps.Wait(name+" to stay up", errors.New(m.Failure(ctx, unit).String()), remedy)
	case !state.Running:
		return steps.Wait(name+" to start", nil, "")
	}
	return steps.Wait(name+" to become healthy", err, "if this lasts, "+remedy)
}
