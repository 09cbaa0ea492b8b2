package settings

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	leaver   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB leaver"
	newcomer = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC newcomer"
	byHand   = "# added by hand\nssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMD other\n"
)

// machine is a folder, with a systemd that has one enabled unit.
type machine struct {
	*testing.T
	root     string
	embedded plan.Machine
	switched []string
}

func newMachine(t *testing.T, embedded plan.Machine, files map[string]string) *machine {
	m := &machine{T: t, root: t.TempDir(), embedded: embedded}
	for path, text := range files {
		if err := durable.Write(m.root+path, 0o600, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func (m *machine) run(_ context.Context, program string, args ...string) ([]byte, error) {
	switch {
	case program == "getent":
		return fmt.Appendf(nil, "root:x:%d:%d::/root:/bin/sh\nadmin:x:%[1]d:%[2]d::/home/admin:/bin/sh\nnobody:x:9:9::/nowhere:/bin/sh\n", os.Getuid(), os.Getgid()), nil
	case args[0] == "show" && args[3] == "a.service":
		return []byte("LoadState=loaded\nUnitFileState=enabled\n"), nil
	case args[0] == "show":
		return []byte("LoadState=not-found\nUnitFileState=\n"), nil
	case args[0] != "list-units":
		m.switched = append(m.switched, args[0]+" "+args[len(args)-1])
	}
	return nil, nil
}

func (m *machine) settler(running plan.Machine) *Settler {
	k := New(&plan.Plan{Machine: running, Host: plan.Host{TimePool: "pool.test"}}, 1, &plan.Plan{Machine: m.embedded})
	k.root, k.run = m.root, m.run
	return k
}

func (m *machine) settle(running plan.Machine) {
	m.Helper()
	if err := m.settler(running).Settle(m.Context(), func() bool { return true }); err != nil {
		m.Fatal(err)
	}
}

func (m *machine) holds(path, want string) {
	m.Helper()
	if got, _ := os.ReadFile(m.root + path); string(got) != want {
		m.Errorf("%s holds\n%s\nwant\n%s", path, got, want)
	}
}

func keyed(t *testing.T) *machine {
	return newMachine(t, plan.Machine{SSHKeys: []string{leaver}}, map[string]string{
		"/etc/cloud/cloud.cfg":                "system_info: {default_user: {name: debian}}",
		"/etc/cloud/cloud.cfg.d/01_cloud.cfg": "system_info: {default_user: {name: admin}}",
		plan.SSHHoldPath:                      "held",
		"/home/admin/.ssh/authorized_keys":    leaver + "\n" + byHand,
		"/root/.ssh/authorized_keys":          `no-port-forwarding,command="echo 'Please log in as \"admin\"'" ` + leaver + "\n",
	})
}

func TestAKeyLeavesEveryAccountAndOthersStay(t *testing.T) {
	m := keyed(t)
	m.settle(plan.Machine{SSHKeys: []string{newcomer}})
	m.holds("/home/admin/.ssh/authorized_keys", byHand+newcomer+"\n")
	m.holds("/root/.ssh/authorized_keys", "")
	narrowed := `from="192.0.2.0/24" ` + newcomer
	m.settle(plan.Machine{SSHKeys: []string{narrowed}})
	m.holds("/home/admin/.ssh/authorized_keys", byHand+narrowed+"\n")
	m.settle(m.embedded)
	m.holds("/home/admin/.ssh/authorized_keys", byHand+leaver+"\n")
}

func TestAChangeThatFailsHalfWayIsUndone(t *testing.T) {
	m := keyed(t)
	err := m.settler(plan.Machine{SSHKeys: []string{newcomer}, ImageUnits: []plan.Unit{{Name: "typo.service", Enabled: true}}}).Settle(t.Context(), func() bool { return true })
	if err == nil || !strings.Contains(err.Error(), "typo.service is not in the image") {
		t.Errorf("got %v", err)
	}
	m.settle(m.embedded)
	m.holds("/home/admin/.ssh/authorized_keys", byHand+leaver+"\n")
}

func TestAnOldConfigThatCannotJoinLosesItsKeyToo(t *testing.T) {
	m := keyed(t)
	if err := m.settler(m.embedded).Withdraw(t.Context(), nodeapi.PlanSSHKeys{Serial: 2, Lines: []string{newcomer}}); err != nil {
		t.Fatal(err)
	}
	m.holds("/home/admin/.ssh/authorized_keys", byHand)
	m.holds(plan.SSHHoldPath, "")
}

func TestAKeyThatAWaitingPlanTakesAwayIsNotPlaced(t *testing.T) {
	m := keyed(t)
	k := m.settler(m.embedded)
	if err := errors.Join(k.Settle(t.Context(), nil), k.Foresee(nodeapi.PlanSSHKeys{Serial: 2, Lines: []string{newcomer}}), k.Admit(t.Context())); err != nil {
		t.Fatal(err)
	}
	m.holds(plan.SSHHoldPath, "held")
	committed := plan.Machine{SSHKeys: []string{leaver, newcomer}}
	m.settle(committed)
	m.holds("/home/admin/.ssh/authorized_keys", byHand+newcomer+"\n")

	k = m.settler(committed)
	k.serial = 3
	if err := k.Settle(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	m.holds("/home/admin/.ssh/authorized_keys", byHand+newcomer+"\n"+leaver+"\n")
}

func TestNoKeyWorksBeforeTheOldOnesAreGone(t *testing.T) {
	m := keyed(t)
	k := m.settler(plan.Machine{})
	for _, want := range []string{"held", ""} {
		if err := errors.Join(k.Admit(t.Context()), k.Settle(t.Context(), func() bool { return true })); err != nil {
			t.Fatal(err)
		}
		m.holds(plan.SSHHoldPath, want)
	}
}

func TestALinkInAHomeLeadsNowhere(t *testing.T) {
	m := keyed(t)
	if err := os.Symlink(m.root+"/etc/cloud/cloud.cfg", m.root+"/home/admin/.ssh/authorized_keys.partial"); err != nil {
		t.Fatal(err)
	}
	m.settle(plan.Machine{})
	m.holds("/etc/cloud/cloud.cfg", "system_info: {default_user: {name: debian}}")
	m.holds("/home/admin/.ssh/authorized_keys", byHand)
}

func TestAUnitThatIsNoLongerNamedIsAsBefore(t *testing.T) {
	m := newMachine(t, plan.Machine{ImageUnits: []plan.Unit{{Name: "first.service", Enabled: true}}}, nil)
	m.settle(m.embedded)
	m.settle(plan.Machine{ImageUnits: []plan.Unit{{Name: "a.service"}, {Name: "absent.service"}, m.embedded.ImageUnits[0]}})
	m.settle(m.embedded)
	m.settle(plan.Machine{})
	if got := fmt.Sprint(m.switched); got != "[disable a.service enable a.service]" {
		t.Errorf("got %s", got)
	}
}

func TestTimeServersComeAndGo(t *testing.T) {
	const images = "pool own.test iburst\nmakestep 1 3\n"
	m := newMachine(t, plan.Machine{}, map[string]string{"/etc/chrony.conf": images})
	m.settle(plan.Machine{NTP: []string{"a.test"}})
	m.settle(plan.Machine{NTP: []string{"b.test"}})
	m.holds("/etc/chrony.conf", setAside+images+"server b.test iburst\n")
	m.holds(timesyncdDir+"rekindle.conf", "[Time]\nNTP=b.test\n")
	m.settle(plan.Machine{})
	m.holds("/etc/chrony.conf", images)

	m = newMachine(t, plan.Machine{NTP: []string{"a.test"}}, map[string]string{"/etc/chrony.conf": "server a.test iburst\n", timesyncdDir + "cloud-init.conf": "NTP=a.test"})
	m.settle(plan.Machine{})
	m.holds("/etc/chrony.conf", "pool pool.test iburst\n")
	m.holds(timesyncdDir+"cloud-init.conf", "")
}
