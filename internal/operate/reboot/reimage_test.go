package reboot

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const mac = "52:54:00:00:00:01"

func (b *bench) reimage(hasEtcdDisk bool, names ...string) error {
	var installs []netboot.Install
	for _, name := range names {
		install := netboot.Install{Node: name, System: "debian 12", Target: "its disk", MACs: []string{mac}}
		if hasEtcdDisk {
			install.EtcdDisk.Serial = "ETCD"
		}
		installs = append(installs, install)
	}
	return b.Reimage(b.ctx, installs, time.Hour)
}

func (b *bench) serve() {
	stop, err := b.Armings.Serve()
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(stop)
}

// netboots has machines install when they reboot, as the only ones armed.
func (b *bench) netboots(names ...string) {
	for _, name := range names {
		m := b.Machine(name)
		m.Reboot = func(order nodeapi.Reboot) {
			b.expectArmed(name)
			_, err := b.Armings.Change(name, func(a *arming.Arming) error {
				return errors.Join(a.Boot("its disk", netip.MustParseAddr("192.0.2.99"), time.Now()), a.Finish(a.Token))
			})
			if err != nil || !slices.Equal(order.NetbootFrom, []string{mac}) {
				b.t.Errorf("%s was told to netboot from %q: %v", name, order.NetbootFrom, err)
			}
			m.Status.BootID = "installed"
		}
	}
}

func (b *bench) expectArmed(want ...string) {
	b.t.Helper()
	all, err := b.Armings.All()
	maps.DeleteFunc(all, func(_ string, a arming.Arming) bool { return !a.Pending(time.Now()) })
	if armed := slices.Sorted(maps.Keys(all)); err != nil || !slices.Equal(armed, want) {
		b.t.Errorf("%q are armed, and the error is %v; want %q", armed, err, want)
	}
}

func TestAFirstInstallOnlyArms(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.Machine("cp-1").PowerOff()
	b.Machine("w-1").PowerOff()
	b.expect(b.reimage(false, "cp-1", "w-1"), "")
	b.expectArmed("cp-1", "w-1")
	b.expectSaid("w-1: debian 12 replaces all that is on its disk.", "If there is any on cp-1, it is lost.", "Start `rekindle serve`")

	b.expect(b.Cancel(b.Cluster.Fleet.Nodes[1:]), "")
	b.expectArmed("cp-1")
}

func TestRunningNodesAreArmedOneAtATime(t *testing.T) {
	b := newBench(t, three...)
	b.serve()
	b.netboots(three...)
	b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	b.expect(b.reimage(false, three...), "", "cp-2 reboot", "cp-3 reboot", "cp-1 reboot", "cordon w-1", "w-1 reboot")
	b.expectArmed()
}

func TestWhatAReimageRefuses(t *testing.T) {
	for name, test := range map[string]struct {
		nodes    []string
		etcdDisk bool
		arrange  func(*bench)
		refusal  string
	}{
		"the only copy of the data":         {nodes: []string{"cp-1"}, refusal: "last node known to hold"},
		"not so on a disk of its own":       {nodes: []string{"cp-1"}, etcdDisk: true, arrange: func(b *bench) { b.Machine("cp-1").Status.EtcdDisk.Serial = "ETCD" }},
		"an etcdDisk that is only declared": {nodes: []string{"cp-1"}, etcdDisk: true, refusal: "last node known to hold"},
		"an etcdDisk that has changed": {
			nodes: []string{"cp-1"}, etcdDisk: true, refusal: "last node known to hold",
			arrange: func(b *bench) { b.Machine("cp-1").Status.EtcdDisk.Serial = "OLD" },
		},
		"one of two, who cannot rejoin": {nodes: []string{"cp-1", "cp-2"}, refusal: "would break quorum"},
		"the second of three":           {nodes: three, arrange: func(b *bench) { b.Machine("cp-3").PowerOff() }, refusal: "would break quorum"},
		"not a blank one":               {nodes: []string{"cp-1"}, arrange: func(b *bench) { b.Machine("cp-1").Wipe() }},
		"one that cannot say what it holds": {
			nodes: []string{"cp-1"}, refusal: "does not know yet", arrange: func(b *bench) {
				b.Machine("cp-1").Wipe()
				b.Machine("cp-1").Status.Etcd.Holds = ""
			},
		},
		"what the user declines": {nodes: three, refusal: "declined", arrange: func(b *bench) {
			b.Confirm = func(string) error { return errors.New("declined") }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, test.nodes...)
			b.serve()
			b.netboots("cp-1")
			if test.arrange != nil {
				test.arrange(b)
			}
			if err := b.reimage(test.etcdDisk, "cp-1"); test.refusal == "" {
				b.expect(err, "", "cp-1 reboot")
			} else {
				b.expect(err, test.refusal)
			}
			b.expectArmed()
		})
	}
}

func TestNoMachineIsRebootedUnlessServeRuns(t *testing.T) {
	b := newBench(t, three...)
	b.expect(b.reimage(false, "w-1"), "start it first")
	b.expectArmed()
}

// Each would be wiped by whatever next reboots it.
func TestNoRunningMachineIsLeftArmed(t *testing.T) {
	t.Run("it boots from its disk", func(t *testing.T) {
		b := newBench(t, three...)
		b.serve()
		b.expect(b.reimage(false, "w-1"), "put the network first in its boot order", "w-1 reboot")
		b.expectArmed()
	})
	t.Run("it comes up while the question is open", func(t *testing.T) {
		b := newBench(t, three...)
		b.Machine("w-1").PowerOff()
		b.cues["Reimage w-1?"] = func() { b.Machine("w-1").DialError = nil }
		b.expect(b.reimage(false, "w-1"), "w-1 came up meanwhile")
		b.expectArmed()
	})
	t.Run("it is no longer declared", func(t *testing.T) {
		b := newBench(t, three...)
		b.expect(b.Armings.Put("w-9", arming.New("its disk", time.Now().Add(time.Hour))), "")
		b.expect(b.CancelAll(), "")
		b.expectSaid("w-9 is disarmed.")
		b.expectArmed()
	})
	t.Run("it refuses to reboot", func(t *testing.T) {
		b := newBench(t, three...)
		b.serve()
		b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
		b.Machine("w-1").Before = func(route nodeapi.Route) *nodeapi.Error {
			if route == nodeapi.RouteReboot.Route() {
				return &nodeapi.Error{Code: nodeapi.CodeFailed, Message: "systemd says no"}
			}
			return nil
		}
		b.expect(b.reimage(false, "w-1"), "systemd says no", "cordon w-1", "uncordon w-1")
		b.expectArmed()
	})
}

func TestAFailedInstallIsReportedInTheInstallersWords(t *testing.T) {
	b := newBench(t, three...)
	b.serve()
	m := b.Machine("w-1")
	m.Reboot = func(nodeapi.Reboot) {
		m.PowerOff()
		if _, err := b.Armings.Change("w-1", func(a *arming.Arming) error { return a.Fail(a.Token, "two disks have serial X") }); err != nil {
			t.Error(err)
		}
	}
	b.expect(b.reimage(false, "w-1"), "two disks have serial X", "w-1 reboot")
	b.expectArmed("w-1")
}

func TestArmingDuringAnInstallIsWarnedOf(t *testing.T) {
	b := newBench(t, "cp-1")
	b.Machine("cp-1").PowerOff()
	started := arming.New("its disk", time.Now().Add(time.Hour))
	started.Address = netip.MustParseAddr("192.0.2.99")
	b.expect(b.Armings.Put("cp-1", started), "")
	b.expect(b.reimage(true, "cp-1"), "")
	b.expectSaid("installed a second time", "Any etcd data of cp-1 is kept only if")
}

func TestNobodyIsToldToPowerOnAMachineThatIsBooting(t *testing.T) {
	b := newBench(t, three...)
	b.serve()
	b.netboots("w-1")
	m := b.Machine("w-1")
	install := m.Reboot
	m.Reboot = func(order nodeapi.Reboot) {
		install(order)
		m.PowerOff()
	}
	b.cues["waiting for it to boot"] = b.interrupt
	err := b.reimage(false, "w-1")
	b.expect(err, "see its console", "w-1 reboot")
	if strings.Contains(err.Error(), "power it on") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingInstallDiskIsFoundBeforeAnyNodeIsDrained(t *testing.T) {
	b := newBench(t, three...)
	b.serve()
	b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	b.Machine("w-1").InstallDisk.Refusal = "no disk has the serial S1"
	b.expect(b.reimage(false, three...), "cannot reimage w-1: no disk has the serial S1; nothing was changed")
	b.expectArmed()
}

func TestANodeThatCannotCheckItsDiskIsStillRepaired(t *testing.T) {
	b := newBench(t, three...)
	b.serve()
	b.netboots("cp-2")
	b.Machine("cp-2").Before = func(route nodeapi.Route) *nodeapi.Error {
		if route == nodeapi.RouteInstallDisk.Route() {
			return &nodeapi.Error{Code: nodeapi.CodeFailed, Message: "sysfs is gone"}
		}
		return nil
	}
	b.expect(b.reimage(false, "cp-2"), "", "cp-2 reboot")
	b.expectSaid("warning: cp-2 could not check its install disk")
}
