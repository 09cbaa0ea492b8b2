package firstboot

import (
	"context"
	"io"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/osinstall"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// InstallOptions say what Install writes, and where.
type InstallOptions struct {
	// From is the URL or the file of the instructions that "rekindle serve" gives an armed machine.
	// Without it, the next four say the same.
	From string
	// Disk is a whole disk's path, and Seed that of the node's seed.iso.
	Disk, Seed string
	// Image is a cloud image's URL or path. Digest is its SHA-256 or SHA-512, which a URL needs.
	Image, Digest string
	// Confirm, if set, is shown the disk. An error leaves it untouched.
	Confirm func(disk string) error
	// Progress takes a line for each stage.
	Progress io.Writer
}

// Install replaces what is on a disk with a cloud image and a node's seed. It does not reboot.
func Install(ctx context.Context, o InstallOptions) error {
	in, job, err := o.open(ctx)
	if err != nil {
		return err
	}
	return in.Install(ctx, job)
}

// FindInstallDisk returns the device that Install would write.
func FindInstallDisk(ctx context.Context, o InstallOptions) (string, error) {
	in, job, err := o.open(ctx)
	if err != nil {
		return "", err
	}
	return in.FindDisk(ctx, job)
}

// WipeInstallDisk empties that device for another installer, and returns it. It stops the RAID sets
// and volumes that lie on it, and no others.
func WipeInstallDisk(ctx context.Context, o InstallOptions) (string, error) {
	in, job, err := o.open(ctx)
	if err != nil {
		return "", err
	}
	return in.Wipe(ctx, job)
}

// AddBootEntry tells UEFI of that device once it is written. Install does that only with From.
func AddBootEntry(ctx context.Context, o InstallOptions) error {
	in, job, err := o.open(ctx)
	if err != nil {
		return err
	}
	return in.AddBootEntry(job)
}

func (o InstallOptions) open(ctx context.Context) (in *osinstall.Installer, job plan.Installation, err error) {
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	in = osinstall.New(o.Progress)
	in.Confirm, in.Present = o.Confirm, o.From == ""
	if o.From != "" {
		job, err = in.Load(ctx, o.From)
		return in, job, err
	}
	job = plan.Installation{Image: plan.Download{URL: o.Image, Digest: o.Digest}, Seed: plan.Download{URL: o.Seed}}
	job.Disk.Path, err = filepath.Abs(o.Disk)
	return in, job, err
}

// InstallIfInit installs and reboots if a netbooted kernel has started this program as its init.
// Otherwise it does nothing.
func InstallIfInit(ctx context.Context) error {
	if !osinstall.IsInit() {
		return nil
	}
	return osinstall.Init(ctx)
}
