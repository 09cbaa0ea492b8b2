package packages

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Updater brings an OS up to date by its own means.
type Updater struct {
	kind    plan.Updater
	offline bool
	runner  *runner
}

// NewUpdater returns that of a plan.
func NewUpdater(p *plan.Plan) *Updater {
	return &Updater{kind: p.Host.Updater, offline: p.Sources.Offline, runner: newRunner(p.Sources.Proxy, plan.RunDir)}
}

// Whole reports whether the OS is replaced whole, at a reboot, and can go back.
func (u *Updater) Whole() bool { return u.kind == plan.UpdateEngine || u.kind == plan.RPMOSTree }

// NeedsStaging reports whether nothing but Check would ever fetch an update.
func (u *Updater) NeedsStaging() bool {
	return u.kind == plan.RPMOSTree && !u.offline && host.HasProgram(string(u.kind))
}

// Overdue returns an error while a command is slow.
func (u *Updater) Overdue() error { return u.runner.overdue() }

// Check asks for the newest releases. A system that is replaced whole has them staged afterwards.
func (u *Updater) Check(ctx context.Context) (updates nodeapi.Updates, err error) {
	switch {
	case u.offline:
		err = errors.New("with artifacts.offline it asks nobody for updates; reimage it from a newer image")
	case u.kind == plan.Updater(plan.Apt):
		updates, err = apt{u.runner}.updates(ctx)
	case u.kind == plan.Updater(plan.DNF):
		updates.Packages, err = dnf{u.runner}.updates(ctx)
	case u.kind == plan.UpdateEngine:
		updates.Packages, err = updateEngine{u.runner}.stage(ctx)
	case u.kind == plan.RPMOSTree:
		updates.Packages, err = ostree{u.runner}.stage(ctx)
	default:
		err = errors.New("its plan names no updater; run `rekindle apply` first")
	}
	updates.RebootDue = host.RebootDue()
	return updates, err
}

// Install installs what Check has found. It can be repeated.
func (u *Updater) Install(ctx context.Context) error {
	switch plan.PackageManager(u.kind) {
	case plan.Apt:
		apt{u.runner}.finish(ctx)
		// The lock may be held by the same command from before a restart of firstboot, or by the OS's own timer.
		return u.runner.run(ctx, "apt-get", append(slices.Clone(aptUpgrade), "--yes", "--option=DPkg::Lock::Timeout=1800", "--option=DPkg::Options::=--force-confold")...)
	case plan.DNF:
		return u.runner.run(ctx, "dnf", "upgrade", "--quiet", "--assumeyes", everyRepository)
	}
	return nil
}

// RollBack has the next boot be that of the release before, on a system that is replaced whole.
func (u *Updater) RollBack(ctx context.Context) error {
	if u.kind == plan.RPMOSTree {
		return u.runner.run(ctx, "rpm-ostree", "rollback")
	}
	return updateEngine{u.runner}.rollBack(ctx)
}

// aptUpgrade brings a new kernel, which has a new name, and removes nothing.
var aptUpgrade = []string{"upgrade", "--quiet", "--with-new-pkgs", "--no-install-recommends"}

var (
	aptInstalls = regexp.MustCompile(`(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+) `)
	aptHolds    = regexp.MustCompile(`(?m)^[0-9]+ upgraded, .* and ([0-9]+) not upgraded\.$`)
	dnfUpgrades = regexp.MustCompile(`(?m)^upgrade (\S+) (\S+)$`)
)

func (a apt) updates(ctx context.Context) (updates nodeapi.Updates, err error) {
	// With a repository down, nobody could say that the node is up to date.
	if err := a.run(ctx, "apt-get", "update", "--quiet", "--error-on=any"); err != nil {
		return updates, err
	}
	output, err := a.output(ctx, "apt-get", append(slices.Clone(aptUpgrade), "--simulate")...)
	if err != nil {
		return updates, err
	}
	held := aptHolds.FindStringSubmatch(output)
	if held == nil {
		return updates, fmt.Errorf("apt-get did not say what it would upgrade: %s", lastWords(output))
	}
	updates.Packages = listed(aptInstalls, output)
	updates.Held, err = strconv.Atoi(held[1])
	return updates, err
}

// everyRepository makes one that is down an error.
const everyRepository = "--setopt=*.skip_if_unavailable=False"

func (d dnf) updates(ctx context.Context) ([]string, error) {
	output, err := d.output(ctx, "dnf", "repoquery", "--quiet", "--assumeyes", "--refresh", everyRepository, "--upgrades", "--latest-limit=1", `--queryformat=upgrade %{name} %{evr}\n`)
	return listed(dnfUpgrades, output), err
}

// listed returns each name and version that a pattern finds.
func listed(pattern *regexp.Regexp, output string) (packages []string) {
	for _, match := range pattern.FindAllStringSubmatch(output, -1) {
		packages = append(packages, match[1]+" "+match[2])
	}
	slices.Sort(packages)
	return slices.Compact(packages)
}
