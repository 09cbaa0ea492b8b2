package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// A unit that names a file without saying so in Reads would go on running with the old one.
func TestUnitsReadAllThatTheirTextNames(t *testing.T) {
	f := file{
		kubernetes: "apiServer: {args: {admission-control-config-file: /etc/admission.yaml}}",
		top:        "proxy: {https: 'http://192.0.2.2:3128'}",
		defaults: `files: [{path: /etc/admission.yaml, content: "kubeConfigFile: /etc/webhook.conf"}, {path: /etc/webhook.conf, content: x},
			{path: /var/lib/kubelet/config.json, content: x}, {path: /etc/containerd/conf.d/gpu.toml, content: x}],
			units: [{name: hook.service, content: "[Service]\nExecStart=/bin/cat /etc/webhook.conf"}]`,
	}
	f.defaults = strings.ReplaceAll(f.defaults, "\n\t\t\t", " ")
	for _, name := range []string{"cp", "db", "w"} {
		declared, scanned := f.plan(t, name).Plan, f.plan(t, name).Plan
		for i, unit := range scanned.Units {
			if unit.Name != plan.FirstbootUnit && unit.Name != plan.FetchUnit {
				scanned.Units[i].Reads = plan.PathsIn(unit.Content)
			}
		}
		scanned.ResolveReads()
		for i, unit := range declared.Units {
			if want := scanned.Units[i].Reads; !slices.Equal(unit.Reads, want) {
				t.Errorf("%s on %s reads %v, and its text names %v", unit.Name, name, unit.Reads, want)
			}
			if (unit.Name == plan.APIServerUnit || unit.Name == "hook.service") && !slices.Contains(unit.Reads, "/etc/webhook.conf") {
				t.Errorf("%s reads only %v", unit.Name, unit.Reads)
			}
		}
	}
}

func TestEveryProgramOfEveryReleaseHasItsVersion(t *testing.T) {
	for minor := profiles.OldestMinor; minor <= profiles.NewestMinor; minor++ {
		for _, name := range []string{"cp", "db"} {
			for _, a := range (file{version: fmt.Sprint("1.", minor)}).plan(t, name).Plan.Artifacts {
				if !strings.Contains(a.URL, "/v"+a.Version.String()+"/") {
					t.Errorf("%s is given as release %s", a.URL, a.Version)
				}
			}
		}
	}
}

func TestThePlanListsThePasswordsInItsFiles(t *testing.T) {
	t.Setenv("REGISTRY_PASSWORD", "of a registry")
	p := file{
		top: "registries: {registry.example.com: {username: me, password: 'env:REGISTRY_PASSWORD'}}",
		defaults: `containerd: "plugins.'a.b.c.d' = {hosts = [{password = 'inline'}]}", ` +
			`files: [{path: /etc/mine.toml, content: "password = 'in a file'"}]`,
	}.plan(t, "w").Plan
	if want := []string{"in a file", "inline", "of a registry"}; !slices.Equal(p.Passwords, want) {
		t.Errorf("got %q, want %q", p.Passwords, want)
	}
}
