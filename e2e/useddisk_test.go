//go:build vm

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

// The VM's disks are vda, which holds a live system at first, vdb to install to, and vdc to keep.
const (
	fillOther = `
		printf 'label: gpt\n,64M,lvm\n,64M,raid\n' | sfdisk --quiet /dev/vdc
		udevadm settle
		vgcreate --quiet kept /dev/vdc1
		lvcreate --quiet --name data --size 16M kept
		echo kept-volume >/dev/kept/data`
	// The mirror's other half is on vdc, and a volume group lies on the mirror.
	fillSystem = `
		printf 'label: gpt\n,64M,lvm\n,64M,raid\n' | sfdisk --quiet /dev/vdb
		udevadm settle
		vgcreate --quiet old /dev/vdb1
		lvcreate --quiet --name root --size 16M old
		mdadm --quiet --create /dev/md9 --run --level 1 --assume-clean --raid-devices 2 /dev/vdb2 /dev/vdc2
		vgcreate --quiet mirrored /dev/md9
		lvcreate --quiet --name data --size 16M mirrored
		echo kept-mirror >/dev/mirrored/data
		udevadm settle; sync`
	// Like both real installers, this one needs the kernel to read the partition table again.
	strictInstaller = `#!/bin/sh -e
		blockdev --rereadpt "$1"
		printf 'label: gpt\n,8M,uefi\n' | sfdisk --quiet "$1"`
	// The firmware then knows the network and its own shell, which never returns.
	forgetDisks = `
		entry() { efibootmgr | sed -n "s/^Boot\(....\)\*.*$1.*/\1/p"; }
		efibootmgr --quiet --bootorder "$(entry PXEv4),$(entry Shell)"`
)

func TestUsedDisk(t *testing.T) {
	c := scenario.New(t, `
network: {policy: false} # the VMs have no image of the enforcer
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: used, address: 192.0.2.21/24, os: debian, install: {serial: SYSTEM}}
`)
	system := c.System(parts.Furnished)
	vm := c.BootVM(lab.VMHardware{
		Name: "used", DHCP: true, UEFI: true, OwnBootOrder: true,
		Disks: []lab.VMDisk{{Serial: "LIVE", System: system}, {Serial: "SYSTEM"}, {Serial: "OTHER"}},
	})
	fetchOwnImage(c, system)
	c.Prints(vm, "ip route", "default via")
	c.ExecVM(vm, fillOther+fillSystem)

	c.Step("the script for Flatcar and Fedora CoreOS frees that disk alone", func(c *scenario.Cluster) {
		const installer = "/usr/local/bin/installer"
		c.ExecVM(vm, putFile(installer, strictInstaller))
		c.Prints(vm, "! "+installer+" /dev/vdb", "busy")
		c.Must(scenario.Contains(runLiveScript(c, vm, installer), `"state":"done"`, installer+" has written /dev/vdb"))
		if got := c.ExecVM(vm, "udevadm settle; lsblk -nro TYPE /dev/vdb; head -1 /dev/kept/data; efibootmgr | grep -c Rekindle"); got != "disk\npart\nkept-volume\n1" {
			c.T.Errorf("the disk, the other's volume and the count of boot entries are %q", got)
		}
	})

	c.Step("it installs by a dracut initrd, and boots from its disk", func(c *scenario.Cluster) {
		c.ExecVM(vm, "blkdiscard -fz /dev/vdb; blkdiscard -fz /dev/vdc2"+fillSystem+forgetDisks)
		c.Must(vm.Replace(c.T.Context(), 0, ""))
		startServe(c, "--pxe", "br0", "--listen", ":8081")
		c.Rekindle("reimage", "--yes", "used")
		c.Must(vm.PowerOn(c.T.Context()))
		c.Boot("cp-1")
		c.Shows(vm, 1, "rekindle: installed on /dev/vdb")
		c.VMReady(vm)
		booted := c.ExecVM(vm, `efibootmgr | grep "^Boot$(efibootmgr | sed -n 's/^BootCurrent: //p')"; efibootmgr | grep -c Rekindle`)
		c.Must(scenario.Contains(booted, "* Rekindle", "\n1"))

		c.Check("the other disk's volumes are whole", func(c *scenario.Cluster) {
			c.Prints(vm, "mdadm --incremental --run --scan; vgchange --quiet -ay; head -qn1 /dev/kept/data /dev/mirrored/data", "kept-volume", "kept-mirror")
		})

		c.Check("reimage drains no node whose install disk is missing", func(c *scenario.Cluster) {
			c.Edit("nodes: [{name: used, install: {serial: GONE}}]")
			c.Generate()
			c.Refuses("reimage --yes used", "no disk has the serial GONE", "serial SYSTEM", "nothing was changed")
			node, err := c.Kube().Core.Nodes().Get(c.T.Context(), "used", metav1.GetOptions{})
			if c.Must(err); node.Spec.Unschedulable {
				c.T.Error("it is cordoned")
			}
		})
	})
}

// fetchOwnImage declares a system as the node's own, with its dracut initrd, and fetches it.
func fetchOwnImage(c *scenario.Cluster, system parts.VMSystem) {
	c.T.Helper()
	c.Lab.Artifacts.Add(string(system))
	for key, path := range map[string]string{"disk": system.Image(), "kernel": system.Kernel(), "initrd": system.Dracut()} {
		c.Edit(fmt.Sprintf("nodes: [{name: used, image: {%s: {url: %q, sha256: %q}}}]", key, lab.ArtifactsURL+"/"+filepath.Base(path), digestOf(c, path)))
	}
	// The host's iPXE stands in for upstream's archive.
	const pack = `mkdir -p "$1" ipxeboot/x86_64; cp /usr/lib/ipxe/snponly.efi ipxeboot/x86_64/; tar -czf "$1/ipxeboot.tar.gz" ipxeboot`
	cmd := exec.CommandContext(c.T.Context(), "sh", "-ec", pack, "sh", "github.com/ipxe/ipxe/releases/download/v2.0.0")
	cmd.Dir = c.T.TempDir()
	c.Must(cmd.Run())
	c.Lab.Artifacts.Add(cmd.Dir)
	c.Bundle(c.Images())
	c.Generate()
}

func digestOf(c *scenario.Cluster, path string) string {
	c.T.Helper()
	content, err := os.ReadFile(path)
	c.Must(err)
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

func putFile(path, content string) string {
	return fmt.Sprintf("echo %s | base64 -d | install -D /dev/stdin %s\n", base64.StdEncoding.EncodeToString([]byte(content)), path)
}

// runLiveScript runs install.sh in a VM as its unit would, and returns what it has reported.
func runLiveScript(c *scenario.Cluster, vm *lab.VM, installer string) string {
	c.T.Helper()
	var mu sync.Mutex
	var reports strings.Builder
	listener, err := c.Lab.Listen(8090)
	c.Must(err)
	c.Serve(listener, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.Copy(&reports, r.Body) // a report that is cut off fails the test
	}))
	checkout, err := parts.Checkout()
	c.Must(err)
	script, err := os.ReadFile(filepath.Join(checkout, "internal", "deliver", "netboot", "install.sh"))
	c.Must(err)
	firstboot := lab.ArtifactsURL + "/sha256/" + digestOf(c, filepath.Join(checkout, "bin", "firstboot-linux-amd64"))
	c.ExecVM(vm, putFile("/opt/live/install.sh", string(script))+
		putFile("/opt/live/installation.json", `{"format": 1, "disk": {"serial": "SYSTEM"}}`)+
		"REKINDLE_REPORT=http://192.0.2.1:8090 REKINDLE_BIN=/opt/bin REKINDLE_FIRSTBOOT="+firstboot+" /opt/live/install.sh "+installer)
	mu.Lock()
	defer mu.Unlock()
	return reports.String()
}
