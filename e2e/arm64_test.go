//go:build vm

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

func TestArm64(t *testing.T) {
	c := scenario.New(t, `
artifacts: {seed: firstboot}
network: {policy: false} # the VM has no image of the enforcer
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: arm, address: 192.0.2.21/24, os: debian, arch: arm64, platform: qemu, units: `+lab.WatcherUnits+`}
`)
	mirror, err := parts.ARM64Mirror(t.Context())
	c.Must(err)
	c.Lab.Artifacts.Add(mirror...)
	images := c.Images()
	images["arm64"], err = parts.ARM64Images(t.Context())
	c.Must(err)
	c.Bundle(images)
	c.Generate()

	system := c.System(parts.Debian13ARM64.System)
	vm := c.BootVM(lab.VMHardware{
		Name: "arm", ARM64: system, Disks: []lab.VMDisk{{System: system}}, Seed: filepath.Join(c.Site.Config("arm"), "seed.iso"),
	})
	c.Boot("cp-1")
	if arch := c.VMReady(vm).Status.NodeInfo.Architecture; arch != "arm64" {
		t.Fatalf("the Node's architecture is %s", arch)
	}
	c.Deploy("front", 1, "arm")
	c.Deploy("back", 1, "cp-1")
	c.Reaches("front", "back")
	isStock(c, vm, "13")
}
