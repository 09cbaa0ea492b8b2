// Package settings changes, on a running machine, what its config has set up on the first boot: SSH keys, time servers,
// DNS servers and the units of the image. It touches each only when the plan differs in it from an earlier one.
package settings

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// ledger is written before the machine is touched, so that a change can be finished or undone from any point.
type ledger struct {
	// Placed are the settings of which something may be on the machine.
	Placed []plan.Settings `json:"placed"`
	// Enabled holds what each unit was before a change first named it.
	Enabled map[string]bool `json:"enabled,omitempty"`
}

// Keeper is one run of firstboot.
type Keeper struct {
	plan *plan.Plan
	// first are the settings of the config.
	first plan.Settings
	// root goes before every path, and run runs a program. Tests replace them.
	root string
	run  func(ctx context.Context, program string, args ...string) ([]byte, error)

	mu      sync.Mutex
	settled bool
	// keyed is true once the machine has the plan's SSH keys.
	keyed bool
}

// New returns the keeper of the running plan, on a machine whose config holds embedded.
func New(running, embedded *plan.Plan) *Keeper {
	return &Keeper{plan: running, first: embedded.Machine.Settings(), run: host.Run}
}

func (k *Keeper) ledgerPath() string { return k.root + plan.StateDir + "/settings.json" }

// differs reports whether anything that was placed differs from the plan in one setting.
func differs[T any](l ledger, want plan.Settings, pick func(plan.Settings) []T) bool {
	return slices.ContainsFunc(l.Placed, func(s plan.Settings) bool {
		return len(pick(s))+len(pick(want)) > 0 && !reflect.DeepEqual(pick(s), pick(want))
	})
}

// Settle gives the machine the plan's settings. Time servers and units wait until the packages are installed, which may bring them.
func (k *Keeper) Settle(ctx context.Context, installed func() bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.settled {
		return nil
	}
	want := k.plan.Machine.Settings()
	l, err := durable.Load[ledger](k.ledgerPath())
	if err != nil {
		slog.Warn("only the config's settings are known to be on the machine", "error", err)
	}
	if len(l.Placed) == 0 {
		l.Placed = []plan.Settings{k.first}
	}
	keys, dns := differs(l, want, func(s plan.Settings) []string { return s.SSHKeys }), differs(l, want, func(s plan.Settings) []netip.Addr { return s.DNS })
	ntp, units := differs(l, want, func(s plan.Settings) []string { return s.NTP }), differs(l, want, func(s plan.Settings) []plan.Unit { return s.Units })
	k.keyed = k.keyed || !keys
	if k.settled = !keys && !dns && !ntp && !units; k.settled {
		return nil
	}
	earlier := l.Placed
	if !slices.ContainsFunc(l.Placed, func(s plan.Settings) bool { return reflect.DeepEqual(s, want) }) {
		l.Placed = append(slices.Clone(l.Placed), want)
	}
	if err := durable.Save(k.ledgerPath(), l); err != nil {
		return err
	}
	if keys {
		if err := k.setKeys(ctx, earlier, want.SSHKeys); err != nil {
			return steps.Wait("its SSH keys to change", err, "")
		}
		k.keyed = true
	}
	if dns {
		if err := k.setDNS(ctx, want.DNS); err != nil {
			return steps.Wait("its DNS servers to change", err, "")
		}
	}
	if (ntp || units) && !installed() {
		return steps.Wait("its packages", nil, "")
	}
	if units {
		if err := k.setUnits(ctx, &l, want.Units); err != nil {
			return steps.Wait("the units of its image", err, "check the names in units")
		}
	}
	if ntp {
		if err := k.setTime(ctx, earlier, want.NTP); err != nil {
			return steps.Wait("its time servers to change", err, "")
		}
	}
	l.Placed = []plan.Settings{want}
	err = durable.Save(k.ledgerPath(), l)
	k.settled = err == nil
	return err
}

// Withdraw takes away the keys that a later plan no longer has, on a machine that cannot run that plan.
func (k *Keeper) Withdraw(ctx context.Context, later *plan.Plan) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	kept := slices.DeleteFunc(slices.Clone(k.first.SSHKeys), func(line string) bool { return !slices.Contains(later.Machine.SSHKeys, line) })
	if len(kept) < len(k.first.SSHKeys) {
		if err := k.setKeys(ctx, []plan.Settings{k.first}, kept); err != nil {
			return err
		}
	}
	return k.endHold(ctx)
}

// Admit lets SSH keys work, if the machine has the plan's. The caller knows that this is the cluster's plan for it.
func (k *Keeper) Admit(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.keyed {
		return nil
	}
	return k.endHold(ctx)
}
