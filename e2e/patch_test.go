//go:build vm

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/operate/reboot"
)

// TestPatch updates three Debian nodes from the lab's repository. The VM is the one with a kernel of its own.
func TestPatch(t *testing.T) {
	kernel, err := parts.NewerKernel(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c := scenario.New(t, `
network: {policy: false} # the VM has no image of the enforcer, nor of CoreDNS
kubernetes: {coreDNS: {enabled: false}}
defaults: {os: debian, packages: [lab-app], files: [`+labSources+`]}
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: fragile, address: 192.0.2.21/24, files: [{path: /etc/fragile, content: ""}]}
  - {name: vm, address: 192.0.2.31/24, platform: qemu, packages: [lab-app, lab-kernel]}
`)
	repository := c.Repository("lab-app", "lab-kernel")
	vm := c.BootVM(lab.VMHardware{Name: "vm", Disks: []lab.VMDisk{{System: c.System(parts.Furnished)}}, Seed: configDisk(c, "vm")})
	c.Boot("cp-1", "fragile")
	c.VMReady(vm)
	c.Joined()
	const breaking = "/usr/lib/systemd/system/containerd.service"
	const version = "cat /var/lib/lab-app.configured"

	c.Step("a repository that is down is not taken for no updates", func(c *scenario.Cluster) {
		repository.Down.Store(true)
		c.Refuses("patch --dry-run cp-1", "503", "not known to be up to date: cp-1")
		repository.Down.Store(false)
	})

	c.Step("each node gets a newer package, and the VM a newer kernel and a reboot", func(c *scenario.Cluster) {
		name, err := exec.CommandContext(c.T.Context(), "dpkg-deb", "--field", kernel, "Package").Output()
		c.Must(err)
		release := strings.TrimPrefix(strings.TrimSpace(string(name)), "linux-image-")
		c.Publish(repository, scenario.Package{Name: "lab-app", Version: 2})
		c.Publish(repository, scenario.Package{Name: "lab-kernel", Version: 2, Depends: "linux-image-" + release}, kernel)
		c.Must(scenario.Contains(c.Rekindle("patch", "--dry-run", "fragile"), "fragile: lab-app 2"))
		c.Exec("fragile", version+" | grep -x 1")
		pod := c.Deploy("web", 1, "fragile")[0]

		var report reboot.PatchReport
		c.Must(json.Unmarshal([]byte(c.Ends(c.Background("patch", "--yes", "--json"), 0).Stdout), &report))
		for _, n := range report.Nodes {
			if n.Outcome != reboot.Patched || n.Rebooted != (n.Name == "vm") {
				c.T.Errorf("the report has %+v", *n)
			}
		}
		if node := c.VMReady(vm); node.Status.NodeInfo.KernelVersion != release || node.Spec.Unschedulable || c.ExecVM(vm, version) != "2" {
			c.T.Errorf("the VM runs %s, and has %+v", node.Status.NodeInfo.KernelVersion, node.Spec)
		}
		if c.Running("web", 1)[0].UID == pod.UID {
			c.T.Error("the pod was not evicted")
		}
		c.Must(scenario.Contains(c.Rekindle("status", "--wide"), "Debian GNU/Linux 12", release))
		c.Must(scenario.Contains(c.Rekindle("reboot", "--if-needed"), "No node that answers needs a reboot"))
	})

	c.Step("an update that breaks a node stops the run there, also when it is run again", func(c *scenario.Cluster) {
		c.Publish(repository, scenario.Package{Name: "lab-app", Version: 3, Script: "[ ! -e /etc/fragile ] || { mkdir -p " + breaking + ".d; printf '[Service]\\nExecStartPre=false' >" + breaking + ".d/broken.conf; systemctl daemon-reload; systemctl stop containerd; }"})
		for range 2 {
			c.Ends(c.Background("patch", "--yes", "--timeout", "30s"), 1, "fragile: it was not healthy within 30s of its update", "containerd", "not touched: vm")
		}
		c.Refuses("doctor", "fragile")
		c.Says("status", "fragile: warning: it takes no more updates")
	})

	c.Step("a window leaves the rest alone until that node is well, and then needs no command", func(c *scenario.Cluster) {
		c.Exec("fragile", "rm -r "+breaking+".d; systemctl daemon-reload")
		c.Joined()
		c.Edit(windowFromNow())
		c.Apply(0)
		c.Eventually("the VM is refused its turn", func(ctx context.Context) error {
			status, err := c.Status(ctx, "vm")
			return errors.Join(err, scenario.Contains(status.Patch.Wait.Error, "patching has stopped at fragile"))
		})
		if got := c.ExecVM(vm, version); got != "2" {
			c.T.Errorf("the VM has version %s", got)
		}
		c.Ends(c.Background("patch", "--yes", "fragile"), 0, "fragile is patched and healthy")
		c.Prints(vm, version, "3")
		c.Eventually("no Node is cordoned", func(ctx context.Context) error {
			cordoned, err := c.TryKubectl(ctx, "get", "nodes", "--field-selector=spec.unschedulable=true", "-o", "name")
			if err == nil && strings.Contains(cordoned, "node/") {
				err = fmt.Errorf("these are: %s", cordoned)
			}
			return err
		})
	})
}
