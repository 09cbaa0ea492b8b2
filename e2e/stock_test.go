//go:build vm

package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// TestStockDebian boots images that have the packages of Debian's cloud images, and no others.
func TestStockDebian(t *testing.T) {
	t.Run("13 is a whole cluster from its seed", stockFromSeed)
	t.Run("12 joins behind a proxy", stockBehindProxy)
}

func stockFromSeed(t *testing.T) {
	// What the lab turns off for its containers stays on.
	c := scenario.New(t, `
kubernetes: {kubeProxy: null}
defaults: {containerd: null, kubelet: null}
nodes:
  - {name: solo, roles: [control-plane, worker], address: 192.0.2.11/24, os: debian, platform: qemu, units: `+lab.WatcherUnits+`}
`)
	c.Bundle(c.Images())
	c.Edit("artifacts: {url: null, seed: all, offline: true}")
	c.Generate()
	c.Must(c.Lab.Artifacts.Stop())
	vm := c.BootVM(lab.VMHardware{
		Name: "solo", OwnTime: true,
		Disks: []lab.VMDisk{{System: c.System(parts.Debian13.System)}}, Seed: filepath.Join(c.Site.Config("solo"), "seed.iso"),
	})
	c.VMReady(vm)
	isStock(c, vm, "13")

	c.Step("a pod reaches a Service by name", func(c *scenario.Cluster) {
		c.Deploy("web", 1, "")
		c.Reaches("web", "web")
	})
	c.Check("AppArmor confines it", func(c *scenario.Cluster) {
		c.Prints(vm, "cat /proc/$(pidof -s workload)/attr/current", "cri-containerd.apparmor.d (enforce)")
	})
}

func stockBehindProxy(t *testing.T) {
	c := scenario.New(t, `
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - name: w-1
    address: 192.0.2.21/24
    os: debian
    platform: qemu
    packages: [lab-tool]
    files: [{path: /etc/apt/sources.list.d/lab.list, content: "deb [trusted=yes] http://packages.lab.invalid ./"}]
    units: `+lab.WatcherUnits)
	c.Bundle(c.Images())
	// Only the proxy knows these names.
	proxy := c.Proxy(map[string]string{"artifacts.lab.invalid": "192.0.2.1:8080", "packages.lab.invalid": scenario.RepositoryAddress})
	c.Edit(`{proxy: {http: ` + strconv.Quote(scenario.ProxyURL) + `}, artifacts: {url: "http://artifacts.lab.invalid/artifacts"}}`)
	c.Generate()
	repository, system := c.Repository("lab-library", "lab-tool"), c.System(parts.Debian12.System)
	repository.Down.Store(true)
	c.Boot("cp-1")
	c.Joined("cp-1")
	c.Lab.Artifacts.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	vm := c.BootVM(lab.VMHardware{Name: "w-1", Disks: []lab.VMDisk{{System: system}}, Seed: configDisk(c, "w-1")})
	shown := func(c *scenario.Cluster, text string) {
		c.T.Helper()
		c.Shows(vm, 1, text)
		c.Prints(vm, "cat /dev/vcs1", text)
	}

	c.Step("its waits are on the serial port and the screen", func(c *scenario.Cluster) {
		shown(c, "rekindle: waiting for firstboot")
		c.Lab.Artifacts.Intercept(nil)
		shown(c, "waiting for the package lab-tool")
	})

	c.Step("it gets its package once the repository is up", func(c *scenario.Cluster) {
		c.Waits("w-1", nodeapi.StepPackages, "lab-tool", "503", "package repositories")
		repository.Down.Store(false)
		c.VMReady(vm)
		c.Prints(vm, "lab-tool; lab-library", "this is lab-tool", "this is lab-library")
		if proxy.Asked()["packages.lab.invalid"] == 0 {
			c.T.Error("the proxy was not asked for it")
		}
		isStock(c, vm, "12")
		if journal, err := vm.Journal(); err != nil || strings.Contains(journal, "node:p") {
			c.T.Errorf("the journal has the proxy's password (%v)", err)
		}
	})

	c.Check("its pod is reached, also on a host port", func(c *scenario.Cluster) {
		c.Deploy("front", 1, "cp-1")
		c.Deploy("back", 1, "w-1")
		c.Reaches("front", "back")
		c.HostPortAnswers("back", "w-1")
	})

	c.Check("a missing module is named with its package", func(c *scenario.Cluster) {
		release := c.ExecVM(vm, `mv "$(modinfo --filename br_netfilter)" /root/; rmmod br_netfilter; systemctl restart rekindle-firstboot; uname -r`)
		c.Waits("w-1", nodeapi.StepHost, "the kernel module br_netfilter", "linux-image-"+release, "install it again")
		c.ExecVM(vm, `mv /root/br_netfilter.ko "/lib/modules/$(uname -r)/kernel/net/bridge/"`)
		c.Joined("w-1")
	})
}

// isStock requires that a node runs on what the image brought, and that nothing has failed on it.
func isStock(c *scenario.Cluster, vm *lab.VM, release string) {
	c.T.Helper()
	c.Must(scenario.Contains(c.ExecVM(vm, `
		grep VERSION_ID /etc/os-release
		echo "nft=$(command -v nft || echo none) cgroups=$(stat -fc %T /sys/fs/cgroup) apparmor=$(cat /sys/module/apparmor/parameters/enabled)"
		echo "failed=[$(systemctl list-units --failed --no-legend)]"`),
		`VERSION_ID="`+release+`"`, "nft=none cgroups=cgroup2fs apparmor=Y", "failed=[]"))
}

// configDisk returns a disk with a node's config and nothing else, as a hypervisor makes them.
func configDisk(c *scenario.Cluster, name string) string {
	c.T.Helper()
	disk := filepath.Join(c.Site.Dir, name+".img")
	const script = `mformat -C -f 2880 -v CIDATA -i "$1" ::; mcopy -i "$1" "$2"/* ::`
	if out, err := exec.CommandContext(c.T.Context(), "sh", "-ec", script, "sh", disk, c.Site.Config(name)).CombinedOutput(); err != nil {
		c.T.Fatalf("making the disk: %v\n%s", err, out)
	}
	return disk
}
