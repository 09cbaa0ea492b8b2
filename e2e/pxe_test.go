//go:build vm

package e2e

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
)

// Every download comes from rekindle serve, and none from the lab's own server.
const pxeCluster = `
artifacts: {url: "http://192.0.2.1:8081/artifacts"}
network: {policy: false} # the VMs have no image of the enforcer
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - name: bios
    address: 192.0.2.21/24
    os: debian
    install: {serial: SYSTEM}
    disks: [{serial: DATA, mount: /var/lib/data}]
  - {name: uefi, address: 192.0.2.22/24, os: debian, install: {serial: TWIN}}
`

const (
	installerStarted = "rekindle: the installer has started"
	installed        = "rekindle: installed on /dev/vda"
)

func TestPXE(t *testing.T) {
	c := scenario.New(t, pxeCluster)
	stockArtifacts(c)
	served := startServe(c, "--pxe", "br0")
	c.Rekindle("reimage", "--yes", "bios", "uefi")
	c.Boot("cp-1")
	bios := c.BootVM(lab.VMHardware{Name: "bios", DHCP: true, Netboot: true, Disks: []lab.VMDisk{{Serial: "SYSTEM"}, {Serial: "DATA"}}})
	uefi := c.BootVM(lab.VMHardware{Name: "uefi", DHCP: true, Netboot: true, UEFI: true, Disks: []lab.VMDisk{{Serial: "TWIN", System: c.System(parts.Furnished)}, {Serial: "TWIN"}}})

	c.Check("UEFI reaches the installer, which refuses an ambiguous disk", func(c *scenario.Cluster) {
		defer func() { c.Must(uefi.PowerOff()) }()
		c.Shows(uefi, 1, installerStarted)
		c.Eventually("serve tells why", served("install failed: more than one disk has the serial TWIN"))

		c.Rekindle("reimage", "--cancel", "uefi")
		c.Must(uefi.PowerOff())
		c.Must(uefi.PowerOn(c.T.Context()))
		c.Eventually("it is sent to its disk", served("uefi: booting from disk"))
		c.Shows(uefi, 1, "Welcome to")
	})

	c.Step("an empty machine installs, and joins from its disk", func(c *scenario.Cluster) {
		c.Shows(bios, 1, installed)
		c.Eventually("serve has followed it", served("installing: writing the image", "installed, and no longer armed"))
		c.Eventually("it is sent to its disk", served("bios: booting from disk"))
		c.VMReady(bios)
		size, err := strconv.Atoi(c.ExecVM(bios, "findmnt --bytes --noheadings --output SIZE /"))
		c.Must(err)
		if size < 7<<30 {
			c.T.Errorf("the root has %d bytes, and has not grown over its disk", size)
		}
	})

	c.Step("reimage wipes the system and keeps the data", func(c *scenario.Cluster) {
		c.ExecVM(bios, "mountpoint /var/lib/data; echo kept >/var/lib/data/marker; touch /etc/marker")
		reimage := c.Background("reimage", "--yes", "--timeout", scenario.VMPatience.String(), "bios")
		c.Shows(bios, 2, installerStarted)
		node, err := c.Kube().Core.Nodes().Get(c.T.Context(), "bios", metav1.GetOptions{})
		c.Must(err)
		if !node.Spec.Unschedulable {
			c.T.Error("the node is not cordoned while it is installed")
		}
		c.Shows(bios, 2, installed)
		if result := reimage.Wait(); result.Exit != 0 {
			c.T.Fatalf("reimage: exit status %d\n%s", result.Exit, result)
		}
		if c.VMReady(bios).Spec.Unschedulable {
			c.T.Error("the node is still cordoned")
		}
		if got := c.ExecVM(bios, "test ! -e /etc/marker; cat /var/lib/data/marker"); got != "kept" {
			c.T.Errorf("the data disk holds %q", got)
		}
	})

	c.Step("a wipe leaves neither the data nor the config that the installer wrote", func(c *scenario.Cluster) {
		const seedBytes = "tr -d '\\0' </dev/disk/by-partlabel/cidata | wc -c"
		if c.ExecVM(bios, seedBytes) == "0" {
			c.T.Fatal("the seed is empty before the wipe")
		}
		c.Rekindle("remove", "bios", "--yes")
		// As after a reboot, when a removed node mounts nothing.
		c.ExecVM(bios, "umount /var/lib/data")
		c.Rekindle("remove", "bios", "--wipe", "--yes")
		if got := c.ExecVM(bios, "mountpoint -q /var/lib/data; find /var/lib/data /etc/rekindle /var/lib/kubelet /var/lib/cloud/instances -type f; "+seedBytes); got != "0" {
			c.T.Errorf("it still has %s", got)
		}
	})
}

// stockArtifacts lays out what "rekindle fetch" would, with the lab's system in Debian's place.
func stockArtifacts(c *scenario.Cluster) {
	link := func(file, name string) error {
		to := filepath.Join(c.Site.Dir, "out", "artifacts", strings.TrimPrefix(name, "https://"))
		return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.Link(file, to))
	}
	system := c.System(parts.Furnished)
	debian, err := netboot.Files(c.T.Context(), generator.System{OS: "debian", Arch: "amd64"}, nil)
	c.Must(err)
	for i, file := range []string{system.Kernel(), system.Initrd(), system.Image()} {
		c.Must(link(file, debian[i].URL))
	}

	mirror, err := parts.Mirror(c.T.Context(), c.Site.KubernetesVersion())
	c.Must(err)
	for _, dir := range mirror {
		c.Must(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return link(filepath.Join(dir, name), name)
		}))
	}
}

// startServe runs "rekindle serve" until the test ends, and returns a way to wait for texts in its log.
func startServe(c *scenario.Cluster, args ...string) (served func(texts ...string) scenario.Condition) {
	log, err := os.Create(filepath.Join(c.Site.Dir, "serve.log"))
	c.Must(err)
	defer log.Close()
	cmd := c.Site.Command(c.T.Context(), append([]string{"serve"}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	c.Must(cmd.Start())
	c.T.Cleanup(func() {
		_ = cmd.Wait() // the end of the test has killed it
		text, _ := os.ReadFile(log.Name())
		c.Logf("rekindle serve said:\n%s", text)
	})
	served = func(texts ...string) scenario.Condition {
		return func(context.Context) error {
			text, err := os.ReadFile(log.Name())
			return errors.Join(err, scenario.Contains(string(text), texts...))
		}
	}
	c.Eventually("serve runs", served("serving"))
	return served
}
