package packages

import (
	"fmt"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func (s system) updater(kind plan.Updater) *Updater { return &Updater{kind: kind, runner: s.runner} }

func TestWhatEachUpdaterFinds(t *testing.T) {
	engine := func(checked, op, version string) string {
		return `printf 'LAST_CHECKED_TIME=` + checked + `\nPROGRESS=0.000000\nCURRENT_OP=UPDATE_STATUS_` + op + `\nNEW_VERSION=` + version + `\nNEW_SIZE=0\n'; `
	}
	const later, deployments = "9999999999", `[ $1 = upgrade ] || echo '{"deployments": [`
	for _, test := range []struct {
		kind                  plan.Updater
		program, script, want string
	}{
		{"apt", "apt-get", `printf '1 upgraded, 1 newly installed, 0 to remove and 2 not upgraded.\nInst b [1] (1:2 Debian [all])\nInst a (3 Debian [all])\n'`, "[a 3 b 1:2] 2 <nil>"},
		{"apt", "apt-get", `[ $1 != update ] || { echo 'E: Failed to fetch'; exit 100; }`, "Failed to fetch"},
		{"apt", "apt-get", "echo", "did not say"},
		{"dnf", "dnf", `printf 'a warning\nupgrade kernel 5.14-1\n\n'`, "[kernel 5.14-1] 0 <nil>"},
		{plan.UpdateEngine, "update_engine_client", engine(later, "DOWNLOADING", "2.0.0") + engine(later, "UPDATED_NEED_REBOOT", "2.0.0"), "[flatcar 2.0.0] 0 <nil>"},
		{plan.UpdateEngine, "update_engine_client", engine(later, "IDLE", "0.0.0"), "[] 0 <nil>"},
		{plan.UpdateEngine, "update_engine_client", engine("5", "IDLE", "0.0.0"), "no answer from its server"},
		{plan.UpdateEngine, "update_engine_client", engine(later, "DOWNLOADING", "2.0.0") + engine(later, "IDLE", "0.0.0"), "could not install 2.0.0"},
		{plan.RPMOSTree, "rpm-ostree", deployments + `{"version": "44.2"}, {"booted": true}]}'`, "[fedora-coreos 44.2] 0 <nil>"},
		{plan.RPMOSTree, "rpm-ostree", deployments + `{"booted": true}, {"version": "43.1"}]}'`, "[] 0 <nil>"},
	} {
		s := newSystem(t, plan.Plan{})
		s.put(test.program, "#!/bin/sh\n"+test.script)
		updates, err := s.updater(test.kind).Check(t.Context())
		s.expect(fmt.Sprint(updates.Packages, updates.Held, err), test.want)
	}
}

func TestFlatcarGoesBackToItsOtherPartition(t *testing.T) {
	s := newSystem(t, plan.Plan{})
	s.put("rootdev", "#!/bin/sh\necho /dev/sda3")
	s.put("systemctl", "#!/bin/sh\necho $* >>$DIR/calls")
	s.put("cgpt", "#!/bin/sh\necho /dev/sda3; echo /dev/sda4; [ $1 = find ] || echo $* >>$DIR/calls")
	s.expect(fmt.Sprint(s.updater(plan.UpdateEngine).RollBack(t.Context()), " ", s.calls()), "<nil> stop update-engine.service\nprioritize /dev/sda4\n")
}
