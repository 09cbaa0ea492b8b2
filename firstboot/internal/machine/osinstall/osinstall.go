// Package osinstall writes a cloud image and a node's seed to a disk, from a live system or as the
// init of a netbooted kernel.
package osinstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// An Installer installs on one machine.
type Installer struct {
	// Present is true if a person chose the disk during this boot, so that its kernel name can be trusted.
	Present bool
	// Confirm, if set, is asked before anything is downloaded. An error stops the install.
	Confirm func(disk string) error

	console io.Writer
	root    string // holds /sys and /dev
	client  *http.Client
	pace    pace
	// reportURL is set while an install runs.
	reportURL string
}

// pace holds every period that the installer waits for.
type pace struct {
	retry time.Duration
	// network is how long a download may fail without gaining a byte. A switch that runs spanning
	// tree can take most of a minute to open a port.
	network time.Duration
	stall   time.Duration
	// quiet is how long the list of disks must stay the same, and disk how long one may be late.
	quiet, disk time.Duration
	progress    time.Duration
}

// New returns an installer that tells the console what it does.
func New(console io.Writer) *Installer {
	return &Installer{
		console: console, root: "/", client: newClient(),
		pace: pace{retry: time.Second, network: 3 * time.Minute, stall: 30 * time.Second, quiet: 3 * time.Second, disk: time.Minute, progress: 10 * time.Second},
	}
}

// Load reads an Installation from a URL or a file.
func (in *Installer) Load(ctx context.Context, from string) (plan.Installation, error) {
	var job plan.Installation
	source, err := in.open(ctx, "the instructions", plan.Download{URL: from})
	if err != nil {
		return job, err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(source, 1<<20))
	if err != nil {
		return job, err
	}
	if err := json.Unmarshal(text, &job); err != nil {
		return job, fmt.Errorf("the instructions are not the JSON that rekindle serve sends: %w", err)
	}
	if job.Format != plan.InstallationFormat {
		return job, fmt.Errorf("the instructions have format %d, and this firstboot reads %d; use the firstboot of the same release as rekindle", job.Format, plan.InstallationFormat)
	}
	return job, nil
}

// Install writes the disk and reports the outcome. After an error the disk is either untouched or
// has no partition table.
func (in *Installer) Install(ctx context.Context, job plan.Installation) error {
	in.reportURL = job.ReportURL
	disk, err := in.install(ctx, job)
	if err != nil {
		in.reportFailure(ctx, err)
		return err
	}
	// A person may be writing a disk for another machine, which this one must not boot.
	if !in.Present {
		if err := in.addBootEntry(disk); err != nil {
			in.progress(ctx, "warning: %v", err)
		}
	}
	return in.reportDone(ctx, "installed on "+disk.String())
}

// FindDisk returns the device that Install would write, for another installer to use.
func (in *Installer) FindDisk(ctx context.Context, job plan.Installation) (string, error) {
	in.reportURL = job.ReportURL
	disk, err := in.awaitDisk(ctx, job)
	if err != nil {
		in.reportFailure(ctx, err)
	}
	return disk.Path, err
}

func (in *Installer) install(ctx context.Context, job plan.Installation) (disk blockdev.Disk, err error) {
	for what, d := range map[string]plan.Download{"image": job.Image, "seed": job.Seed} {
		if d.URL == "" {
			return disk, fmt.Errorf("no %s is named", what)
		}
		if d.Digest == "" && isURL(d.URL) {
			return disk, fmt.Errorf("the %s is a download, so its SHA-256 or SHA-512 digest must be given", what)
		}
	}
	if disk, err = in.awaitDisk(ctx, job); err != nil {
		return disk, err
	}
	if err := in.checkSectors(disk); err != nil {
		return disk, err
	}
	if in.Confirm != nil {
		if err := in.Confirm(disk.AtStake()); err != nil {
			return disk, err
		}
	}
	in.progress(ctx, "installing on %s", disk)

	seed, err := in.openSeed(ctx, job.Seed)
	if err != nil {
		return disk, err
	}
	defer seed.Close()
	image, err := in.openImage(ctx, job.Image)
	if err != nil {
		return disk, err
	}
	defer image.Close()
	head := make([]byte, headSize)
	if _, err := io.ReadFull(image, head); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return disk, errNoTable
	} else if err != nil {
		return disk, err
	}
	l, err := layOut(head, disk.Size, seed.size)
	if err != nil {
		return disk, err
	}

	device, err := in.claim(ctx, job, disk)
	if err != nil {
		return disk, err
	}
	defer device.Close()
	if err = in.eraseMarks(device, disk); err == nil {
		err = in.write(ctx, device, l, image, seed)
	}
	if err != nil {
		return disk, fmt.Errorf("%w; %s will not boot until it is installed again", err, disk.Path)
	}
	return disk, nil
}

func sleep(ctx context.Context, period time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(period):
		return nil
	}
}
