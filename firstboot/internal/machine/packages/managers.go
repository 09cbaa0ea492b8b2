package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A manager is an OS's package manager.
type manager interface {
	// has reports whether a package is installed. It uses no network.
	has(ctx context.Context, name string) bool
	install(ctx context.Context, names []string) error
}

func managerOf(kind plan.PackageManager, runner *runner) manager {
	switch kind {
	case plan.Apt:
		return apt{runner}
	case plan.DNF:
		return dnf{runner}
	}
	return nil
}

type apt struct{ *runner }

func (apt) has(ctx context.Context, name string) bool {
	// There is a line for each architecture.
	states, err := host.Run(ctx, "dpkg-query", "--show", `--showformat=${db:Status-Status}\n`, "--", name)
	return err == nil && slices.Contains(strings.Fields(string(states)), "installed")
}

// finish completes an install that a power cut has ended, since apt refuses all work until then. If it fails,
// apt says so too, or mends the cause.
func (a apt) finish(ctx context.Context) {
	_ = a.run(ctx, "dpkg", "--force-confold", "--configure", "--pending")
}

func (a apt) install(ctx context.Context, names []string) error {
	a.finish(ctx)
	// One repository that is down must not keep the node from the packages of another.
	stale := a.run(ctx, "apt-get", "update", "--quiet", "--error-on=any")
	// With confold, a package's own config does not replace one of the user's files.
	err := a.run(ctx, "apt-get", append([]string{
		"install", "--quiet", "--yes", "--no-install-recommends", "--no-remove",
		"--option=DPkg::Lock::Timeout=30", "--option=DPkg::Options::=--force-confold", "--option=APT::Cmd::Pattern-Only=true", "--",
	}, names...)...)
	if err != nil && stale != nil {
		return fmt.Errorf("%w; before that, %w", err, stale)
	}
	return err
}

type dnf struct{ *runner }

// has takes a name, also with a version after it, or one that another package provides, as dnf does.
func (dnf) has(ctx context.Context, name string) bool {
	_, err := host.Run(ctx, "rpm", "--query", "--quiet", "--", name)
	if err != nil {
		_, err = host.Run(ctx, "rpm", "--query", "--quiet", "--whatprovides", "--", name)
	}
	return err == nil
}

func (d dnf) install(ctx context.Context, names []string) error {
	return d.run(ctx, "dnf", append([]string{"install", "--quiet", "--assumeyes", "--refresh", "--setopt=install_weak_deps=False"}, names...)...)
}
