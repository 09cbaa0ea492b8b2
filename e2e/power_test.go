//go:build vm

package e2e

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/testkit/ipmitest"
)

// TestPower has a VM whose only switch is OpenIPMI's simulator, and which netboots only when that says so.
func TestPower(t *testing.T) {
	tools, err := parts.IPMI(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", tools+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("BMC_PASSWORD", ipmitest.Password)
	const uuid = "00112233-4455-6677-8899-aabbccddeeff"
	c := scenario.New(t, `
artifacts: {url: "http://192.0.2.1:8081/artifacts"}
network: {policy: false} # the VM has no image of the enforcer, nor of CoreDNS
kubernetes: {coreDNS: {enabled: false}}
defaults: {bmc: {user: `+ipmitest.User+`, password: "env:BMC_PASSWORD", firmware: bios}}
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: vm, address: 192.0.2.21/24, os: debian, install: {serial: SYSTEM}, bmc: {address: "ipmi://192.0.2.1:6230"}}
`)
	stockArtifacts(c)
	startServe(c, "--pxe", "br0")
	c.Boot("cp-1")
	vm := c.NewVM(lab.VMHardware{Name: "vm", DHCP: true, UUID: uuid, Disks: []lab.VMDisk{{Serial: "SYSTEM"}}})
	obey(c, vm, ipmitest.Start(t, netip.MustParseAddrPort("192.0.2.1:6230"), uuid, func(program string, args ...string) *exec.Cmd {
		return c.Lab.Command(t.Context(), program, args...)
	}))
	c.Joined("cp-1")
	reimage := func(c *scenario.Cluster, texts ...string) {
		c.Ends(c.Background("reimage", "--yes", "--timeout", scenario.VMPatience.String(), "vm"), 0, append(texts, "vm is installed and has joined")...)
		c.VMReady(vm)
	}

	c.Step("a machine that is off with an empty disk becomes Ready from one command", func(c *scenario.Cluster) {
		c.Says("status", "powered-off", "rekindle power vm on")
		reimage(c)
		c.Says("power vm status", "vm is on, and answers")
	})

	c.Step("a BMC that is another node's is left alone", func(c *scenario.Cluster) {
		c.Edit(`nodes: [{name: cp-1, bmc: {address: "ipmi://192.0.2.1:6230"}}, {name: vm, bmc: null}]`)
		c.Refuses("power cp-1 off --yes --force", "its machine is that of vm", "nothing was changed")
		c.Edit(`nodes: [{name: vm, bmc: {address: "ipmi://192.0.2.1:6230"}}, {name: cp-1, bmc: null}]`)
	})

	c.Step("and again after it hangs", func(c *scenario.Cluster) {
		c.ExecVM(vm, "touch /etc/marker; sync")
		c.Must(vm.Hang(c.T.Context()))
		c.Says("status", "on-silent")
		reimage(c, "On and silent")
		c.ExecVM(vm, "test ! -e /etc/marker")
	})

	c.Step("a node that answers is drained, and shuts down in order", func(c *scenario.Cluster) {
		c.Ends(c.Background("power", "vm", "off", "--yes"), 0, "vm: draining", "vm is powered off")
		c.Shows(vm, 1, "Power down")
	})
}

// obey wires a VM to a BMC until the test ends.
func obey(c *scenario.Cluster, vm *lab.VM, bmc *ipmitest.BMC) {
	var wire sync.WaitGroup
	c.T.Cleanup(wire.Wait)
	ctx := c.T.Context()
	wire.Go(func() {
		boot := vm.PowerOn
		for done := 0; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			var err error
			switch orders := bmc.Orders(); {
			case vm.Halted():
				err = errors.Join(vm.PowerOff(), bmc.Halted())
			case done == len(orders):
				continue
			case orders[done] == "boot pxe":
				boot, done = vm.Netboot, done+1
			case orders[done] == "power 1":
				err, boot, done = boot(ctx), vm.PowerOn, done+1
			case orders[done] == "power 0":
				err, done = vm.PowerOff(), done+1
			default:
				err, done = errors.New("the BMC was told: "+orders[done]), done+1
			}
			if err != nil {
				c.T.Error(err)
			}
		}
	})
}
