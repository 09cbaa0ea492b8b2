package settings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// setUnits leaves a unit that the plan no longer names as it was before a change named it. What it was before the config is not known.
func (k *Settler) setUnits(ctx context.Context, l *ledger, want []plan.Unit) error {
	if l.Enabled == nil {
		l.Enabled = map[string]bool{}
	}
	maps.DeleteFunc(l.Enabled, func(name string, _ bool) bool { return k.plan.HasUnit(name) })
	target := maps.Clone(l.Enabled)
	for _, unit := range want {
		same := func(other plan.Unit) bool { return other.Name == unit.Name && other.Enabled == unit.Enabled }
		if !slices.ContainsFunc(l.Placed, func(s plan.Settings) bool { return !slices.ContainsFunc(s.Units, same) }) {
			delete(target, unit.Name)
			continue
		}
		shown, err := k.run(ctx, "systemctl", "show", "--property=LoadState,UnitFileState", "--", unit.Name)
		if err != nil {
			return err
		}
		states := strings.Fields(string(shown))
		if slices.Contains(states, "LoadState=not-found") || slices.Contains(states, "LoadState=masked") {
			if unit.Enabled {
				return fmt.Errorf("%s is not in the image, or is masked there", unit.Name)
			}
			continue
		}
		// One that is neither, such as a static unit, has nothing to go back to.
		enabled, disabled := slices.Contains(states, "UnitFileState=enabled"), slices.Contains(states, "UnitFileState=disabled")
		if _, known := l.Enabled[unit.Name]; !known && (enabled || disabled) {
			l.Enabled[unit.Name] = enabled
		}
		target[unit.Name] = unit.Enabled
	}
	if err := durable.Save(k.ledgerPath(), *l); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(target)) {
		verb := map[bool]string{true: "enable", false: "disable"}[target[name]]
		if _, err := k.run(ctx, "systemctl", verb, "--now", "--", name); err != nil {
			return err
		}
	}
	maps.DeleteFunc(l.Enabled, func(name string, _ bool) bool {
		return !slices.ContainsFunc(want, func(u plan.Unit) bool { return u.Name == name })
	})
	return nil
}

// tellActive gives systemctl a verb for those of the units that run or are starting.
func (k *Settler) tellActive(ctx context.Context, verb string, units []string) error {
	running, err := k.run(ctx, "systemctl", append([]string{"list-units", "--state=active,activating", "--plain", "--no-legend", "--"}, units...)...)
	for line := range strings.Lines(string(running)) {
		unit, _, _ := strings.Cut(line, " ")
		_, failed := k.run(ctx, "systemctl", verb, "--", unit)
		err = errors.Join(err, failed)
	}
	return err
}
