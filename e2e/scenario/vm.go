package scenario

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// VMPatience is how long one stage may take under emulation.
const VMPatience = 20 * time.Minute

// BootVM makes a VM for the declared node that hw names, and powers it on. The node's entry gives
// the address and DHCP, and the MAC address unless hw has some.
func (c *Cluster) BootVM(hw lab.VMHardware) *lab.VM {
	c.T.Helper()
	vm := c.NewVM(hw)
	c.Logf("boot the VM %s", hw.Name)
	c.Must(vm.PowerOn(c.T.Context()))
	return vm
}

// NewVM is BootVM without the power.
func (c *Cluster) NewVM(hw lab.VMHardware) *lab.VM {
	c.T.Helper()
	n, err := c.Site.Node(hw.Name)
	c.Must(err)
	hw.Address, hw.DHCP = n.Address, hw.DHCP || n.DHCP
	if hw.MACs == nil {
		hw.MACs = []string{n.MAC}
	}
	vm, err := c.Lab.NewVM(c.T.Context(), hw)
	c.Must(err)
	return vm
}

// noCrash ends the test if a VM has hung or died.
func (c *Cluster) noCrash() {
	c.T.Helper()
	for _, vm := range c.Lab.VMs() {
		c.Must(vm.Crash())
	}
}

// System makes or finds a VM's image, such as by parts.Furnished.
func (c *Cluster) System(part func(context.Context) (parts.VMSystem, error)) parts.VMSystem {
	c.T.Helper()
	system, err := part(c.T.Context())
	c.Must(err)
	return system
}

// Prints waits until a script succeeds in a VM, with all of these texts in its output.
func (c *Cluster) Prints(vm *lab.VM, script string, texts ...string) {
	c.T.Helper()
	c.Within(VMPatience, fmt.Sprintf("%s prints %q", vm.Hardware().Name, texts), func(ctx context.Context) error {
		out, err := vm.Exec(ctx, script)
		if err = cmp.Or(err, Contains(out, texts...)); err != nil {
			time.Sleep(2 * time.Second) // each question costs the VM much
		}
		return err
	})
}

// ExecVM is Exec for a VM.
func (c *Cluster) ExecVM(vm *lab.VM, script string) string {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), Patience)
	defer cancel()
	out, err := vm.Exec(ctx, script)
	c.noCrash()
	c.Must(err)
	return strings.TrimSpace(out)
}

// Shows waits until a text has been on a VM's serial console this many times.
func (c *Cluster) Shows(vm *lab.VM, times int, text string) {
	c.T.Helper()
	c.Within(VMPatience, fmt.Sprintf("%s shows %q (%d×)", vm.Hardware().Name, text, times), func(context.Context) error {
		console, err := vm.Console()
		if err == nil && strings.Count(console, text) < times {
			err = fmt.Errorf("its console ends with %q", console[max(0, len(console)-1000):])
		}
		return err
	})
}

// VMReady waits until a VM's node says that it has joined, and Kubernetes calls it Ready under the
// present boot. It returns the Node.
func (c *Cluster) VMReady(vm *lab.VM) (node *corev1.Node) {
	c.T.Helper()
	name, nodes := vm.Hardware().Name, c.Kube().Core.Nodes()
	c.Within(VMPatience, name+" Ready", func(ctx context.Context) (err error) {
		// The VM is asked last, since each question costs it seconds.
		if node, err = nodes.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if err := ready(node); err != nil {
			return err
		}
		boot, err := vm.Exec(ctx, "cat /proc/sys/kernel/random/boot_id")
		if err == nil && node.Status.NodeInfo.BootID != strings.TrimSpace(boot) {
			time.Sleep(2 * time.Second)
			return fmt.Errorf("the Node %s is still that of an earlier boot", name)
		}
		return err
	})
	c.Joined(name)
	return node
}
