// Package packages gives a node what it needs of its OS: kernel modules, programs and the packages in
// the cluster file. What the image lacks is installed from the OS's repositories, in the background and
// again after each failure, so that the node can always say what it waits for.
package packages

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// longestPause between two tries spares a repository that a whole fleet is waiting for.
const longestPause = 30 * time.Second

// Installer installs for one plan.
type Installer struct {
	// Changed is raised when a try has ended.
	Changed live.Signal

	host    plan.Host
	offline bool
	// manager is nil on an OS that installs nothing.
	manager manager
	runner  *runner

	mu  sync.Mutex
	try try
}

// A try is the latest run of the package manager.
type try struct {
	names   []string
	running bool
	// err is that of the last run for these names that has ended.
	err error
	// began is when the first run for these names did, and next is when another may.
	began, next time.Time
}

// New returns the installer of a plan.
func New(p *plan.Plan) *Installer {
	r := newRunner(p.Sources.Proxy, plan.RunDir)
	return &Installer{host: p.Host, offline: p.Sources.Offline, manager: managerOf(p.Host.Packages.Manager, r), runner: r}
}

// Modules loads the plan's kernel modules.
func (in *Installer) Modules(ctx context.Context) error {
	for _, module := range in.host.Modules {
		cause := host.LoadModule(ctx, module)
		if cause == nil {
			continue
		}
		what := "the kernel module " + module
		if in.manager == nil {
			return steps.Wait(what, cause, "boot an image whose kernel has it")
		}
		name := in.host.Packages.OfModules + host.KernelRelease()
		what += ", of the package " + name
		if _, running := in.running(); !running && in.manager.has(ctx, name) {
			return steps.Wait(what, cause, "that package is installed, so install it again, or boot a kernel that has the module")
		}
		return in.install(ctx, what, "if the repositories no longer have that kernel's package, use a newer image", name)
	}
	return nil
}

// Packages sees to the plan's programs and the declared packages.
func (in *Installer) Packages(ctx context.Context) error {
	// A package counts only once the package manager has ended.
	missing, running := in.running()
	if !running {
		var err error
		if missing, err = in.missing(ctx); err != nil || len(missing) == 0 {
			return err
		}
	}
	what := "the package "
	if len(missing) > 1 {
		what = "the packages "
	}
	return in.install(ctx, what+strings.Join(missing, ", "), "also check the names in packages", missing...)
}

func (in *Installer) missing(ctx context.Context) (names []string, err error) {
	for _, program := range in.host.Programs {
		switch name := in.host.Packages.OfProgram[program]; {
		case host.HasProgram(program):
		case in.manager == nil:
			return nil, steps.Wait("the program "+program, nil, "the OS image lacks it: add its package to the image")
		case in.manager.has(ctx, name):
			return nil, steps.Wait("the program "+program, nil, "its package "+name+" is installed without it, so install that again")
		default:
			names = append(names, name)
		}
	}
	for _, name := range in.host.Packages.Declared {
		if !in.manager.has(ctx, name) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (in *Installer) running() (names []string, running bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.try.names, in.try.running
}

// install starts the package manager if it is time to, and returns the wait for it.
func (in *Installer) install(ctx context.Context, what, hint string, names ...string) error {
	if in.offline {
		return steps.Wait(what, errors.New("an offline node asks no repository"),
			"add "+strings.Join(names, " and ")+" to the image or template")
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.try.running && !slices.Equal(in.try.names, names) {
		in.try = try{names: names, began: time.Now()}
	}
	if !in.try.running && time.Now().After(in.try.next) {
		in.try.running = true
		go in.run(ctx, names)
	}
	wait := nodeapi.Wait{For: what, Underway: in.try.running}
	if err := in.runner.overdue(); err != nil {
		wait.Error, wait.Remedy = err.Error(), "if it hangs, reboot the node, which then goes on with the install"
	} else if in.try.err != nil {
		wait.Error, wait.Remedy = in.try.err.Error(), "check that the node reaches its package repositories, or set proxy; "+hint
	}
	return &steps.Waiting{Wait: wait}
}

func (in *Installer) run(ctx context.Context, names []string) {
	slog.Info("installing packages", "names", strings.Join(names, " "))
	err := in.manager.install(ctx, names)
	for _, name := range names {
		if err == nil && !in.manager.has(ctx, name) {
			err = fmt.Errorf("the package manager took %s for another package, whose own name is needed", name)
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.try.running, in.try.err = false, err
	in.try.next = time.Now().Add(live.Jitter(min(longestPause, 2*time.Second+time.Since(in.try.began)/2)))
	in.Changed.Raise()
}
