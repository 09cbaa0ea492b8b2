package osinstall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Wipe makes the install disk an empty one that nothing uses, for another installer to write. It
// returns the disk's device.
func (in *Installer) Wipe(ctx context.Context, job plan.Installation) (string, error) {
	disk, err := in.awaitDisk(ctx, job)
	if err == nil && in.Confirm != nil {
		err = in.Confirm(disk.AtStake())
	}
	if err != nil {
		return "", err
	}
	device, err := in.claim(ctx, job, disk)
	if err != nil {
		return "", err
	}
	defer device.Close()
	if err := in.eraseMarks(device, disk); err != nil {
		return "", fmt.Errorf("erasing %s: %w", disk, err)
	}
	// If the kernel keeps the old partitions, the installer has it read the table again.
	_ = unix.IoctlSetInt(int(device.Fd()), unix.BLKRRPART, 0)
	return disk.Path, nil
}

// claim stops what is built on the disk, and opens it so that nothing else can use it. It tries for a
// while, since udev opens a volume for a moment after each change, and may start one again.
func (in *Installer) claim(ctx context.Context, job plan.Installation, chosen blockdev.Disk) (*os.File, error) {
	for began := time.Now(); ; {
		// A slow controller has had time to show a second disk that fits.
		disk, err := in.chooseDisk(job)
		if err != nil {
			return nil, err
		} else if disk.String() != chosen.String() {
			return nil, fmt.Errorf("the %s was %s and is now %s", job.Disk, chosen, disk)
		}
		if err = blockdev.Release(in.root, disk); err == nil {
			// With O_EXCL the kernel refuses a disk that is mounted or swapped to.
			var device *os.File
			if device, err = os.OpenFile(disk.Path, os.O_WRONLY|os.O_EXCL, 0); err == nil {
				return device, nil
			}
		}
		if !errors.Is(err, unix.EBUSY) || time.Since(began) > 3*in.pace.quiet {
			return nil, fmt.Errorf("%w; run as root, from a system that does not use that disk", err)
		}
		if err := sleep(ctx, in.pace.quiet/10); err != nil {
			return nil, err
		}
	}
}

// eraseMarks clears both ends of the disk and of each partition. RAID, LVM, LUKS and file systems have
// their marks there, and would otherwise be started again from under a new partition table.
func (in *Installer) eraseMarks(device *os.File, disk blockdev.Disk) error {
	for _, e := range blockdev.Extents(in.root, disk) {
		if err := errors.Join(zero(device, e.From, min(e.From+mib, e.To)), zero(device, max(e.From, e.To-mib), e.To)); err != nil {
			return err
		}
	}
	return device.Sync()
}
