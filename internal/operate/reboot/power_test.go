package reboot

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/bmc"
	"github.com/rekindle-k8s/rekindle/internal/testkit/redfishtest"
)

// wire gives a machine a BMC, which has it installed when it netboots.
func (b *bench) wire(name string, on bool) *redfishtest.BMC {
	m, fake := b.Machine(name), &redfishtest.BMC{On: on, MAC: mac}
	m.Status.System = &nodeapi.System{}
	m.Reboot = func(order nodeapi.Reboot) {
		if !order.PowerOff {
			b.t.Errorf("%s was told %+v", name, order)
		}
		m.PowerOff()
		go fake.Halt()
	}
	fake.PoweredOn = func(netboot bool) {
		if netboot {
			if _, err := b.Armings.Change(name, func(a *arming.Arming) error {
				return errors.Join(a.Boot("its disk", netip.MustParseAddr("192.0.2.99"), time.Now()), a.Finish(a.Token))
			}); err != nil {
				b.t.Error(err)
			}
		}
		b.Change(func() { m.DialError, m.Status.BootID = nil, "next" })
	}
	cluster, findings := generator.Parse("cluster.yaml", fmt.Appendf(nil, `{apiVersion: rekindle/v1, kind: Cluster, name: demo, kubernetes: {version: "1.37"},
nodes: [{name: %s, os: flatcar, roles: [control-plane, worker], address: 192.0.2.11, mac: %q, bmc: {%s}}]}`, name, mac, fake.Start(b.t).Pinned()))
	if cluster == nil {
		b.t.Fatal(findings)
	}
	b.BMCs = bmc.Of(cluster)
	return fake
}

func (b *bench) expectOrders(fake *redfishtest.BMC, want string) {
	b.t.Helper()
	if got := fmt.Sprint(fake.Orders()); got != want {
		b.t.Errorf("the BMC was told %s; want %s", got, want)
	}
}

func TestReimageBootsAMachineInAnyState(t *testing.T) {
	for state, want := range map[string]string{"off": "[netboot On]", "hung": "[ForceOff netboot On]", "running": "[netboot On]"} {
		t.Run(state, func(t *testing.T) {
			b := newBench(t, three...)
			fake, calls := b.wire("cp-1", state != "off"), []string{"cp-1 reboot"}
			if state != "running" {
				b.Machine("cp-1").PowerOff()
				calls = nil
			}
			b.expect(b.reimage(false, "cp-1"), "start it first")
			b.serve()
			b.expect(b.reimage(false, "cp-1"), "", calls...)
			b.expectOrders(fake, want)
			b.expectArmed()
		})
	}
}

func TestASilentMemberMayStillVote(t *testing.T) {
	b := newBench(t, three...)
	fake, node := b.wire("cp-1", true), b.Machine("cp-1").Node
	b.Machine("cp-1").PowerOff()
	b.Machine("cp-2").PowerOff()
	b.serve()
	b.expect(b.reimage(false, "cp-1"), "have no quorum without it")
	b.expect(b.Power(b.ctx, node, PowerCycle, false), "etcd would lose quorum")
	b.expectOrders(fake, "[]")
	b.expectArmed()
	b.expect(b.Power(b.ctx, node, PowerOff, true), "")
	b.expectOrders(fake, "[ForceOff]")
}

func TestAMemberThatIsOffIsNotWipedWhileEtcdNeedsIt(t *testing.T) {
	b := newBench(t, three...)
	fake := b.wire("cp-1", false)
	b.Machine("cp-1").PowerOff()
	b.Machine("cp-2").PowerOff()
	b.Change(b.Machine("cp-3").LoseQuorum)
	b.serve()
	b.expect(b.reimage(false, "cp-1"), "rekindle power cp-1 on")
	b.expectOrders(fake, "[]")
	b.expectArmed()
}

func TestQuorumIsCheckedAgainBeforeThePowerIsCut(t *testing.T) {
	b := newBench(t, three...)
	fake := b.wire("cp-1", true)
	b.Machine("cp-1").PowerOff()
	b.cues["with no drain"] = b.Machine("cp-2").PowerOff
	b.expect(b.Power(b.ctx, b.Machine("cp-1").Node, PowerOff, false), "etcd would lose quorum")
	b.expectOrders(fake, "[]")
}

func TestAWorkerThatMayOnlyBeOutOfReachIsNotWiped(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	fake := b.wire("w-1", true)
	b.Machine("cp-1").PowerOff()
	b.Machine("w-1").PowerOff()
	b.serve()
	b.expect(b.reimage(false, "w-1"), "--delete-local-data")
	b.expectOrders(fake, "[]")
}

func TestARebootWaitsForAPatch(t *testing.T) {
	b := newBench(t, three...)
	b.Machine("w-1").Status.Patch = nodeapi.Patch{Phase: nodeapi.PatchInstalling, Since: time.Now()}
	b.cues["its patch to end"] = b.interrupt
	b.expect(b.reboot("w-1"), "w-1 was not rebooted")
}

func TestABMCThatIsOffBesideARunningNodeIsAnothers(t *testing.T) {
	b := newBench(t, three...)
	fake := b.wire("w-1", false)
	b.expect(b.Power(b.ctx, b.Machine("w-1").Node, PowerCycle, true), "correct bmc.address")
	b.expectOrders(fake, "[]")
}

func TestOnlyThoseThatNeedItRebootAndWorkersSideBySide(t *testing.T) {
	b := newBench(t, "cp-1", "w-1", "w-2", "w-3", "w-4")
	b.expect(b.Reboot(b.ctx, nil, true), "run `rekindle apply` first")
	var down []*nodeapi.Status
	for _, node := range b.Cluster.Fleet.Nodes {
		m := b.Machine(node.Name)
		b.Change(func() {
			if m.Status.System = (&nodeapi.System{}); node.Name == "w-1" || node.Name == "w-3" {
				m.Status.System.RebootDue = "a kernel"
			}
			// Neither comes back before both are down.
			m.Reboot = func(nodeapi.Reboot) {
				if down = append(down, &m.Status); len(down) == 2 {
					down[0].BootID, down[1].BootID = "next", "next"
					b.Calls = nil
				}
			}
		})
	}
	b.Parallel, b.Timeout = 2, 20*time.Second
	b.expect(b.Reboot(b.ctx, nil, true), "")
	b.expectSaid("Drain and reboot w-1 and w-3, with up to 2 workers at a time?", "w-1 is rebooted", "w-3 is rebooted")
}
