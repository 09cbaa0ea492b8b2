package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// installs stands in for both package managers. A package is a file, and the repository is up while
// the file "up" is there. TestPackages and TestStockDebian run the real apt.
const installs = `echo "${0##*/} $* proxy=$http_proxy" >>"$DIR/calls"
[ -e "$DIR/up" ] || { echo "E: Failed to fetch $http_proxy/pool"; exit 100; }
[ "$1" = install ] || exit 0
shift
for name; do case $name in -* | virtual) ;; *) : >"$DIR/has-$name" ;; esac; done`

// A system has only scripts on its PATH, so that no test can change this machine.
type system struct {
	*testing.T
	*Installer
	dir string
}

func newSystem(t *testing.T, p plan.Plan) system {
	s := system{T: t, dir: t.TempDir()}
	t.Setenv("PATH", s.dir)
	t.Setenv("DIR", s.dir)
	for name, script := range map[string]string{
		"systemd-run": `shift 4; exec "$@"`, "dpkg": "", "apt-get": installs, "dnf": installs,
		"dpkg-query": `[ -e "$DIR/has-$4" ] && echo installed`,
		"rpm":        `[ -e "$DIR/has-$4" ]`,
		"modprobe":   `[ -e "$DIR/has-extra-` + host.KernelRelease() + `" ] || { echo "Module $2 not found" >&2; exit 1; }`,
	} {
		s.put(name, "#!/bin/sh\n"+script)
	}
	s.Installer = New(&p)
	s.runner.dir = s.dir
	return s
}

func (s system) put(name, content string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o700); err != nil {
		s.Fatal(err)
	}
}

func (s system) calls() string {
	calls, _ := os.ReadFile(filepath.Join(s.dir, "calls")) // there may have been none
	return string(calls)
}

// settle runs a check without the pauses between tries, until it is done or has a cause to name.
func (s system) settle(check func(context.Context) error) string {
	s.mu.Lock()
	s.try.next = time.Time{}
	s.mu.Unlock()
	err := check(s.Context())
	for _, running := s.running(); running; _, running = s.running() {
		time.Sleep(time.Millisecond)
	}
	if err != nil {
		err = check(s.Context())
	}
	if _, named := errors.AsType[*steps.Waiting](err); err != nil && !named {
		s.Fatalf("%v is not a wait", err)
	}
	return fmt.Sprint(err)
}

func (s system) expect(got string, wants ...string) {
	s.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			s.Errorf("want %q in %q", want, got)
		}
	}
}

const done = "<nil>"

func declaring(manager plan.PackageManager, names ...string) (p plan.Plan) {
	p.Host.Packages = plan.Packages{Manager: manager, Declared: names, OfModules: "extra-", OfProgram: map[string]string{"nft": "nftables"}}
	return p
}

func TestPackagesComeOnceTheRepositoryIsUp(t *testing.T) {
	for _, manager := range []plan.PackageManager{plan.Apt, plan.DNF} {
		p := declaring(manager, "open-iscsi", "present")
		p.Sources.Proxy.HTTP = "http://me:hunter2@proxy.test"
		s := newSystem(t, p)
		s.put("has-present", "")
		wait := s.settle(s.Packages)
		if s.expect(wait, "the package open-iscsi", "E: Failed to fetch http://proxy.test/pool", "repositories"); strings.Contains(wait, "hunter2") {
			t.Errorf("the proxy's password is in %q", wait)
		}
		s.put("up", "")
		s.expect(s.settle(s.Packages), done)
		s.expect(s.calls(), " open-iscsi proxy=http://me:hunter2@proxy.test")
		if before := s.calls(); s.settle(s.Packages) != done || s.calls() != before || strings.Contains(before, "present") {
			t.Errorf("it asked for what it has:\n%s", s.calls())
		}
	}
}

func TestAPackageManagerThatHangsIsQuoted(t *testing.T) {
	s := newSystem(t, declaring(plan.DNF, "open-iscsi"))
	s.put("dnf", `#!/bin/sh
echo Waiting for process with pid 7 to finish.
until [ -e "$DIR/has-open-iscsi" ]; do :; done`)
	defer func() {
		s.put("has-open-iscsi", "")
		s.expect(s.settle(s.Packages), done)
	}()
	if wait, _ := errors.AsType[*steps.Waiting](s.Packages(t.Context())); !wait.Underway || wait.Remedy != "" {
		t.Errorf("at first the wait is %+v", wait.Wait)
	}
	c := s.runner.current.Load()
	for ; c == nil || c.lastWords() == ""; c = s.runner.current.Load() {
		time.Sleep(time.Millisecond)
	}
	s.runner.current.Store(&command{name: c.name, began: c.began.Add(-5 * time.Minute), said: c.said})
	s.expect(fmt.Sprint(s.Packages(t.Context())), "dnf install has been running for 5 minutes: Waiting for process with pid 7", "reboot")
}

func TestAModuleIsNamedWithItsPackageAndThenLoaded(t *testing.T) {
	p := declaring(plan.DNF)
	p.Host.Modules = []string{"unheard_of"}
	s := newSystem(t, p)
	s.expect(s.settle(s.Modules), "the kernel module unheard_of, of the package extra-"+host.KernelRelease())
	s.put("up", "")
	s.expect(s.settle(s.Modules), done)

	s.put("modprobe", "#!/bin/sh\necho Key was rejected >&2; exit 1")
	s.expect(s.settle(s.Modules), "Key was rejected", "that package is installed")
}

func TestWhatCannotBeInstalledIsSaid(t *testing.T) {
	for want, change := range map[string]func(*plan.Plan){
		"add nftables to the image":             func(p *plan.Plan) { p.Host.Programs, p.Sources.Offline = []string{"nft"}, true },
		"the program nft":                       func(p *plan.Plan) { p.Host = plan.Host{Programs: []string{"nft"}} },
		"nftables is installed without it":      func(p *plan.Plan) { p.Host.Programs = []string{"nft"} },
		"took virtual for another package, who": func(p *plan.Plan) { p.Host.Packages.Declared = []string{"virtual"} },
	} {
		p := declaring(plan.Apt)
		change(&p)
		s := newSystem(t, p)
		s.put("up", "")
		if s.expect(s.settle(s.Packages), want); p.Sources.Offline && s.calls() != "" {
			t.Errorf("an offline node ran %s", s.calls())
		}
	}
}
