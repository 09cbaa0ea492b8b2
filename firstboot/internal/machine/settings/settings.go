// Package settings changes, on a running machine, what its config has set up on the first boot: SSH keys, time servers,
// DNS servers and the units of the image. It touches each only when the plan differs in it from an earlier one.
package settings

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// ledger is written before the machine is touched, so that a change can be finished or undone from any point.
type ledger struct {
	// Placed are the settings of which something may be on the machine.
	Placed []plan.Settings `json:"placed"`
	// Enabled holds what each unit was before a change first named it.
	Enabled map[string]bool `json:"enabled,omitempty"`
	// Foreseen holds the SSH keys of plans that the node had yet to take when it was blank, by serial.
	Foreseen map[int][]string `json:"foreseen,omitempty"`
}

// stillValid leaves out the keys of a plan that a later one is known to take away.
func (l ledger) stillValid(running int, keys []string) []string {
	keys = slices.Clone(keys)
	for serial, later := range l.Foreseen {
		if serial > running {
			keys = slices.DeleteFunc(keys, func(line string) bool { return !slices.Contains(later, line) })
		}
	}
	return keys
}

// Settler is one run of firstboot.
type Settler struct {
	plan   *plan.Plan
	serial int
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

// New returns the Settler of the running plan, on a machine whose config holds embedded.
func New(running *plan.Plan, serial int, embedded *plan.Plan) *Settler {
	return &Settler{plan: running, serial: serial, first: embedded.Machine.Settings(), run: host.Run}
}

func (k *Settler) ledgerPath() string { return k.root + plan.StateDir + "/settings.json" }

func (k *Settler) ledger() ledger {
	l, err := durable.Load[ledger](k.ledgerPath())
	if err != nil {
		slog.Warn("only the config's settings are known to be on the machine", "error", err)
	}
	if len(l.Placed) == 0 {
		l.Placed = []plan.Settings{k.first}
	}
	return l
}

// differs reports whether anything that was placed differs from the plan in one setting.
func differs[T any](l ledger, want plan.Settings, pick func(plan.Settings) []T) bool {
	return slices.ContainsFunc(l.Placed, func(s plan.Settings) bool {
		return len(pick(s))+len(pick(want)) > 0 && !reflect.DeepEqual(pick(s), pick(want))
	})
}

// Settle gives the machine the plan's settings. Time servers and units wait until the packages are installed, which may bring them.
func (k *Settler) Settle(ctx context.Context, installed func() bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.settled {
		return nil
	}
	l, want := k.ledger(), k.plan.Machine.Settings()
	want.SSHKeys = l.stillValid(k.serial, want.SSHKeys)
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
	err := durable.Save(k.ledgerPath(), l)
	k.settled = err == nil
	return err
}

// Foresee has Settle leave out the keys that a later plan no longer has, until the node runs that plan.
func (k *Settler) Foresee(later nodeapi.PlanSSHKeys) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	l := k.ledger()
	if _, known := l.Foreseen[later.Serial]; known {
		return nil
	} else if l.Foreseen == nil {
		l.Foreseen = map[int][]string{}
	}
	l.Foreseen[later.Serial], k.settled, k.keyed = later.Lines, false, false
	return durable.Save(k.ledgerPath(), l)
}

// Withdraw takes those keys away at once and lets the others work, on a machine that cannot run the later plan.
func (k *Settler) Withdraw(ctx context.Context, later nodeapi.PlanSSHKeys) error {
	if err := k.Foresee(later); err != nil {
		return err
	}
	return errors.Join(k.Settle(ctx, func() bool { return false }), k.Admit(ctx))
}

// Admit lets SSH keys work, if the machine has the plan's. The caller knows that this is the cluster's plan for it.
func (k *Settler) Admit(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.keyed {
		return nil
	}
	return k.endHold(ctx)
}
