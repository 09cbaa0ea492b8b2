//go:build vm

package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ignition "github.com/coreos/ignition/v2/config/v3_4"
	"github.com/vincent-petithory/dataurl"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// Two lab machines have quorum without the VM, whose etcd is too slow under emulation to serve the API.
const seeded = `
nodes:
  - {name: cp-1, roles: [control-plane, etcd], address: 192.0.2.11/24, mtu: 1400}
  - {name: etcd-1, roles: [etcd], address: 192.0.2.12/24, mtu: 1400}
  - name: vm-1
    roles: [etcd, worker]
    os: debian
    platform: qemu
    address: 192.0.2.31/24
    mac: "52:54:00:00:00:31"
    bond: {macs: ["52:54:00:00:00:31", "52:54:00:00:01:31"]}
    vlan: 40
    mtu: 1400
    links: [{vlan: 41, address: 203.0.113.31/25, routes: [{to: 203.0.113.128/25, via: 203.0.113.1}]}]
    etcdDisk: {serial: etcd}
    disks: [{disk: /dev/disk/by-id/virtio-data, mount: /var/lib/data}]
`

// TestSeedISO boots a VM that is given nothing but its seed.iso, on a port that carries only VLAN 40.
func TestSeedISO(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	c := scenario.New(t, seeded)
	seedEverything(c)
	c.Lab.Artifacts.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.RemoteAddr, "192.0.2.31:") {
			t.Errorf("the VM asked the artifact server for %s", r.URL.Path)
		}
		next.ServeHTTP(w, r)
	})
	listener, err := c.Lab.Listen(8090)
	c.Must(err)
	c.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	vm := c.BootVM(lab.VMHardware{
		Name: "vm-1", MACs: []string{"52:54:00:00:00:31", "52:54:00:00:01:31"}, VLAN: 40,
		CD:    filepath.Join(c.Site.Config("vm-1"), "seed.iso"),
		Disks: []lab.VMDisk{{Serial: "os", System: c.System(parts.Furnished)}, {Serial: "stranger"}, {Serial: "data"}, {Serial: "etcd"}},
	})
	c.Boot("cp-1", "etcd-1")
	const fileSystems = "for dir in /var/lib/etcd /var/lib/data; do findmnt -rno SOURCE,FSTYPE,UUID $dir; done"
	var formatted string

	c.Step("it becomes Ready, with its disks in place", func(c *scenario.Cluster) {
		c.VMReady(vm)
		formatted = c.ExecVM(vm, fileSystems)
		if failed := c.ExecVM(vm, "systemctl list-units --failed --no-legend 'systemd-networkd*' 'cloud-*'"); failed != "" {
			c.T.Errorf("these have failed:\n%s", failed)
		}
		if !strings.HasPrefix(formatted, "/dev/vdd ext4 ") || !strings.Contains(formatted, "\n/dev/vdc ext4 ") {
			c.T.Errorf("these are mounted:\n%s", formatted)
		}
		if writes := c.ExecVM(vm, "set -- $(cat /sys/block/vdb/stat); echo $5 ${12}"); writes != "0 0" {
			c.T.Errorf("the undeclared disk has had these writes and discards: %s", writes)
		}
	})

	c.Check("the bond outlives either link", func(c *scenario.Cluster) { checkBond(c, vm) })

	// No image of Flatcar or Fedora CoreOS is to be had, so their files are given to this VM's daemons.
	c.ExecVM(vm, "systemctl stop rekindle-firstboot; systemctl kill --signal=STOP kubelet kube-proxy etcd rekindle-balancer")
	const unconfigure = `
		systemctl stop systemd-networkd.socket systemd-networkd.service
		rm -f /etc/netplan/* /run/systemd/network/* /etc/systemd/network/*rekindle* /run/udev/rules.d/*netplan* /run/NetworkManager/conf.d/*
		udevadm control --reload
		udevadm trigger --settle --subsystem-match=net
		ip link delete bond0
		for link in /sys/class/net/e*; do ip link set "${link##*/}" down mtu 1500; done
	`
	for _, system := range []struct{ os, start string }{
		{"flatcar", "systemctl start systemd-networkd"},
		{"fedora-coreos", "systemctl mask --quiet systemd-networkd; systemctl unmask --quiet NetworkManager; systemctl start NetworkManager"},
	} {
		c.Check("the files for "+system.os+" make the same links", func(c *scenario.Cluster) {
			c.ExecVM(vm, unconfigure+writeNetworkOf(c.Another(strings.Replace(seeded, "os: debian", "os: "+system.os, 1)))+system.start)
			checkBond(c, vm)
		})
	}

	c.Check("a reimage keeps etcd's data and the other disk's", func(c *scenario.Cluster) {
		members := func() (ids []uint64) {
			list, err := c.Etcd("cp-1").MemberList(c.T.Context())
			c.Must(err)
			for _, m := range list.Members {
				ids = append(ids, m.ID)
			}
			return slices.Sorted(slices.Values(ids))
		}
		before := members()
		c.ExecVM(vm, "echo kept >/var/lib/data/note; echo lost >/root/note; sync")
		c.Must(vm.Wipe(c.T.Context(), 0))
		c.Must(vm.PowerOn(c.T.Context()))
		c.Within(scenario.VMPatience, "its member votes again", func(ctx context.Context) error {
			status, err := c.Status(ctx, "vm-1")
			if err == nil && !slices.ContainsFunc(status.Steps, func(s nodeapi.Step) bool { return s.Name == nodeapi.StepEtcd && s.Done }) {
				step, _ := status.Current()
				return fmt.Errorf("it is at the step %s, %s", step.Name, step.Wait)
			}
			return err
		})
		if after := members(); !slices.Equal(after, before) {
			c.T.Errorf("the members were %x, and are %x", before, after)
		}
		if got := c.ExecVM(vm, "test ! -e /root/note; cat /var/lib/data/note; "+fileSystems); got != "kept\n"+formatted {
			c.T.Errorf("after the reimage it has\n%s\nand before\n%s", got, formatted)
		}
	})
}

// seedEverything makes seed disks that hold every program and image.
func seedEverything(c *scenario.Cluster) {
	c.T.Helper()
	registry, release := c.Mirror("_default", lab.RegistryHost), parts.Profile(parts.KubernetesVersion)
	images, err := parts.Images(c.T.Context())
	c.Must(err)
	c.Must(registry.Push(c.T.Context(), filepath.Join(images, parts.ImagesDir, "pause.tar"), "pause", release.Pause))
	// Nothing here needs these, and unpacking them would take the VM minutes.
	c.Edit("{kubernetes: {coreDNS: {enabled: false}}, network: {policy: false}}")
	c.Rekindle("fetch", "--mirror", lab.MirrorURL)
	registry.Close()
	c.Edit("{registries: null, artifacts: {seed: all, offline: true}}")
	c.Generate()
}

// checkBond pulls each cable in turn, and expects the VM to go on answering through the other.
func checkBond(c *scenario.Cluster, vm *lab.VM) {
	c.T.Helper()
	shows := func(script string, texts ...string) scenario.Condition {
		return func(ctx context.Context) error {
			out, err := vm.Exec(ctx, script)
			return errors.Join(err, scenario.Contains(out, texts...))
		}
	}
	c.Within(2*time.Minute, "two VLANs are on a bond of two links", shows(
		"ip -oneline address show vlan40; ip -oneline link show vlan40; ip route; ip -oneline link show master bond0 | grep -c 'mtu 1400.*state UP' | sed s/^/links=/",
		"inet 192.0.2.31/24", "vlan40@bond0", "mtu 1400", "link/ether 52:54:00:00:00:31", "default via 192.0.2.1 dev vlan40", "links=2",
		"203.0.113.128/25 via 203.0.113.1 dev vlan41"))
	for nic := range 2 {
		c.Must(vm.Unplug(c.T.Context(), nic))
		c.Within(time.Minute, fmt.Sprint("it reaches the switch without link ", nic), shows(
			"cat /proc/net/bonding/bond0; curl -sm 5 -o /dev/null -w 'status %{http_code}' http://192.0.2.1:8090", "MII Status: down", "status 204"))
		c.Must(vm.Plug(c.T.Context(), nic))
	}
}

// writeNetworkOf returns a script that writes the network's files in the Ignition config of vm-1.
func writeNetworkOf(c *scenario.Cluster) (script string) {
	c.T.Helper()
	text, err := os.ReadFile(filepath.Join(c.Site.Config("vm-1"), "config.ign"))
	c.Must(err)
	config, _, err := ignition.Parse(text)
	c.Must(err)
	for _, f := range config.Storage.Files {
		if strings.HasPrefix(f.Path, "/etc/systemd/network/") || strings.HasPrefix(f.Path, "/etc/NetworkManager/") {
			content, err := dataurl.DecodeString(*f.Contents.Source)
			c.Must(err)
			script += fmt.Sprintf("echo %s | base64 -d | install -D -m %o /dev/stdin %s\n", base64.StdEncoding.EncodeToString(content.Data), *f.Mode, f.Path)
		}
	}
	return script
}
