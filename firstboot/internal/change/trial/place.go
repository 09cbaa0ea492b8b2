package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// ownUnits are those that firstboot's steps start, each before those that need it. A change only
// stops them, so that none starts before its certificates, its program and its etcd are there.
var ownUnits = []string{
	plan.EtcdUnit, plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit,
	plan.BalancerUnit, plan.ContainerdUnit, plan.KubeletUnit, plan.KubeProxyUnit,
}

// ledger is what has been put on the machine, in terms that outlast a plan's format. It is written
// before the machine is touched, so that a change can be finished or undone from any point.
type ledger struct {
	Plan plan.Ref `json:"plan"`
	// Done is true once nothing of another plan is left, on disk or running.
	Done bool `json:"done,omitempty"`
	// Files and Units may be on the machine.
	Files []string `json:"files"`
	Units []string `json:"units"`
	// Restart are the units that the latest change affects.
	Restart []string `json:"restart,omitempty"`
	// Sysctls holds the value that each had before a change first set it.
	Sysctls map[string]string `json:"sysctls,omitempty"`
}

func (s *Store) ledgerPath() string { return filepath.Join(s.Dir, "placed.json") }

func (l *ledger) add(p *plan.Plan) {
	for _, file := range p.Files {
		l.Files = append(l.Files, file.Path)
	}
	for _, unit := range p.Units {
		l.Units = append(l.Units, unit.Name)
	}
	l.Files, l.Units = union(l.Files), union(l.Units)
}

func (l *ledger) paths() []string {
	paths := slices.Clone(l.Files)
	for _, unit := range l.Units {
		paths = append(paths, plan.Unit{Name: unit}.Path())
	}
	return paths
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(others, item) })
}

// ledger starts from the embedded plan, which the config has put in place.
func (s *Store) ledger() ledger {
	l, err := durable.Load[ledger](s.ledgerPath())
	if err != nil || l.Plan.IsZero() {
		l = ledger{Plan: s.Embedded.Ref, Done: err == nil}
		l.add(s.Embedded.Plan)
	}
	return l
}

// placement is one move to a plan.
type placement struct {
	*Store
	system System
	to     *plan.Opened
	// leave is called before the API server is stopped.
	leave func(context.Context)
	// hurry spares a control plane that has failed its graceful end.
	hurry bool
}

// Place finishes the move to the running plan, if there is one. leave is called before the API server
// is stopped.
func (n *Node) Place(ctx context.Context, leave func(context.Context)) error {
	anew, err := placement{Store: n.Store, system: n.System, to: n.Running, leave: leave}.run(ctx)
	if err == nil && anew {
		return startAnew(ctx, n.System)
	}
	return err
}

// run reports whether firstboot's own unit has changed.
func (p placement) run(ctx context.Context) (anew bool, err error) {
	l := p.ledger()
	if l.Plan == p.to.Ref && l.Done {
		return false, nil
	}
	if l.Plan != p.to.Ref {
		if l, err = p.open(l); err != nil {
			return false, err
		}
	}
	var final ledger
	final.add(p.to.Plan)
	droppedUnits, dropped := without(l.Units, final.Units), without(l.paths(), final.paths())

	if err := p.stop(ctx, l.Restart); err != nil {
		return false, err
	}
	for _, unit := range without(droppedUnits, ownUnits) {
		p.control(ctx, unit, "stop", "disable")
	}
	for _, path := range dropped {
		if err := p.system.RemoveFile(path); err != nil {
			return false, fmt.Errorf("removing %s, which the plan has dropped: %w", path, err)
		}
	}
	written, err := p.system.WriteFiles(ctx, p.to.Plan)
	if err := errors.Join(err, p.system.Reload(ctx)); err != nil {
		return false, err
	}
	p.restoreSysctls(l.Sysctls)
	for _, name := range without(l.Restart, slices.Concat(ownUnits, droppedUnits)) {
		p.restartOther(ctx, name)
	}
	if ctx.Err() != nil {
		return false, ctx.Err() // a unit may have been passed over
	}
	l.Files, l.Units, l.Done = final.Files, final.Units, true
	anew = slices.ContainsFunc(append(written, dropped...), func(path string) bool {
		return strings.HasPrefix(path, plan.Unit{Name: plan.FirstbootUnit}.Path())
	})
	if err := durable.Save(p.ledgerPath(), l); err != nil {
		return false, err
	}
	for _, path := range dropped {
		if err := p.system.DropOriginal(path); err != nil {
			slog.Warn("a second link to a file is left", "error", err)
		}
	}
	return anew, nil
}

// open notes the move before it begins.
func (p placement) open(l ledger) (ledger, error) {
	from, err := p.Plan(l.Plan)
	if err == nil && from.Plan != nil && l.Done {
		l.Restart = nil // the comparison says all
	}
	if err == nil {
		l.Restart = union(l.Restart, changeTo(from, p.to).Restart)
	} else {
		l.Restart = union(l.Restart, ownUnits)
	}
	l.Plan, l.Done = p.to.Ref, false
	before := l.paths()
	l.add(p.to.Plan)
	for _, path := range without(l.paths(), before) {
		if err := p.system.SaveOriginal(path); err != nil {
			return l, fmt.Errorf("keeping %s, which the plan replaces: %w", path, err)
		}
	}
	if l.Sysctls == nil {
		l.Sysctls = map[string]string{}
	}
	for name := range p.to.Plan.Host.Sysctls {
		if _, known := l.Sysctls[name]; !known {
			if value, err := p.system.Sysctl(name); err == nil {
				l.Sysctls[name] = value
			}
		}
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return l, err
	}
	return l, durable.Save(p.ledgerPath(), l)
}

func (p placement) stop(ctx context.Context, restart []string) error {
	among := func(units ...string) []string { return without(units, without(units, restart)) }
	controllers := among(plan.ControllerManagerUnit, plan.SchedulerUnit)
	server := among(plan.APIServerUnit)
	if len(among(plan.APIServerUnit, plan.EtcdUnit)) > 0 && p.to.Plan.HasUnit(plan.APIServerUnit) && p.leave != nil {
		p.leave(ctx)
	}
	stop := p.system.Stop
	if p.hurry {
		stop = p.system.Kill
	}
	if err := errors.Join(stop(ctx, controllers...), stop(ctx, server...)); err != nil {
		return err
	}
	return p.system.Stop(ctx, among(plan.EtcdUnit, plan.KubeletUnit, plan.KubeProxyUnit, plan.ContainerdUnit, plan.BalancerUnit)...)
}

// restoreSysctls gives those that the plan no longer sets their earlier values.
func (p placement) restoreSysctls(before map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, set := p.to.Plan.Host.Sysctls[name]; !set {
			if err := p.system.SetSysctls(map[string]string{name: before[name]}); err != nil {
				slog.Warn("a sysctl keeps its value until the next boot", "error", err)
			}
			delete(before, name)
		}
	}
}

// restartOther restarts a unit of the user's or of the OS image.
func (p placement) restartOther(ctx context.Context, name string) {
	i := slices.IndexFunc(p.to.Plan.Units, func(u plan.Unit) bool { return u.Name == name })
	switch {
	case name == plan.TrustUnit:
		p.control(ctx, name, "restart")
	case i < 0:
		p.control(ctx, name, "try-restart")
	case p.to.Plan.Units[i].Enabled:
		p.control(ctx, name, "reenable", "restart")
	default:
		p.control(ctx, name, "disable", "try-restart")
	}
}

// control goes on after a refusal, as of a template, which cannot be started. A unit that fails is
// found by the guard.
func (p placement) control(ctx context.Context, unit string, verbs ...string) {
	for _, verb := range verbs {
		if err := p.system.Control(ctx, verb, unit); err != nil {
			slog.Warn("systemd did not "+verb+" a unit", "unit", unit, "error", err)
		}
	}
}
