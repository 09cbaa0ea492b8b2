package nodeapi

import (
	"context"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// RouteReboot takes a Reboot.
const RouteReboot Call[Reboot, Rebooting] = "POST /v1/reboot"

// Reboot asks a node to reboot. Draining it is the caller's concern. An etcd or control-plane node
// answers CodeNotYet while another is restarting, or while etcd cannot do without it.
type Reboot struct {
	// BootID is the boot to end. In any other the node does nothing, so the call can be repeated.
	BootID string `json:"bootID"`
	// NetbootFrom asks UEFI firmware to netboot once, by a link with one of these MAC addresses.
	NetbootFrom []string `json:"netbootFrom,omitempty"`
	// PowerOff ends the boot without beginning another, which is left to the machine's BMC.
	PowerOff bool `json:"powerOff,omitempty"`
	// LosesEtcd is true if the machine will come back without its etcd data.
	LosesEtcd bool `json:"losesEtcd,omitempty"`
}

// Rebooting is the answer.
type Rebooting struct {
	// NetbootError is why the firmware was not told to netboot, and follows its boot order.
	NetbootError string `json:"netbootError,omitempty"`
}

// Reboot returns once the machine is on its way down, which may cut the answer off.
func (c *Client) Reboot(ctx context.Context, reboot Reboot) (Rebooting, error) {
	rebooting, _, err := call(ctx, c, RouteReboot, reboot)
	return rebooting, err
}

// RouteInstallDisk takes the disks of a plan.Installation.
const RouteInstallDisk Call[plan.Installation, InstallDisk] = "POST /v1/install-disk"

// InstallDisk is what the installer would make of the machine's disks. One of its fields is set.
type InstallDisk struct {
	// Disk describes the one that it would write, and Refusal is why it would write none.
	Disk    string `json:"disk,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// InstallDisk asks which disk an install would write. It changes nothing.
func (c *Client) InstallDisk(ctx context.Context, job plan.Installation) (InstallDisk, error) {
	disk, _, err := call(ctx, c, RouteInstallDisk, job)
	return disk, err
}
