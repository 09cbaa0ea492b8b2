package osinstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func familyOf(d blockdev.Disk) string { return plan.DiskSelector{Path: "/dev/" + d.Name}.Family() }

// awaitDisk chooses the disk once drivers have stopped finding new ones.
func (in *Installer) awaitDisk(ctx context.Context, job plan.Installation) (blockdev.Disk, error) {
	if in.Present {
		return in.chooseDisk(job)
	}
	var (
		seen           string
		start, changed = time.Now(), time.Now()
		told           bool
	)
	for {
		disks, err := blockdev.List(in.root)
		if err != nil {
			return blockdev.Disk{}, err
		}
		if now := fmt.Sprint(disks); now != seen {
			seen, changed = now, time.Now()
		}
		late := time.Since(start) > in.pace.disk
		if late || time.Since(changed) >= in.pace.quiet {
			disk, err := in.chooseDisk(job)
			if late || !errors.Is(err, blockdev.ErrMissing) {
				return disk, err
			}
			if !told {
				in.progress(ctx, "waiting up to %s for a late disk: %v", in.pace.disk, err)
				told = true
			}
		}
		if err := sleep(ctx, in.pace.quiet/10); err != nil {
			return blockdev.Disk{}, err
		}
	}
}

// chooseDisk returns the install disk, unless writing it could destroy what is meant to stay.
func (in *Installer) chooseDisk(job plan.Installation) (none blockdev.Disk, err error) {
	if job.Disk == (plan.DiskSelector{}) {
		return none, errors.New("no disk is named; set the node's install key")
	}
	disk, err := blockdev.Find(in.root, job.Disk)
	if err != nil {
		return none, fmt.Errorf("%w; name one disk by its serial, its WWN or a path in /dev/disk", err)
	}
	all, err := blockdev.List(in.root)
	if err != nil {
		return none, err
	}
	byChance := job.Disk.Path == "/dev/"+disk.Name && !in.Present
	if byChance {
		for _, other := range all {
			if other.Name != disk.Name && familyOf(other) == familyOf(disk) {
				return none, fmt.Errorf("%s is ambiguous, since %s and %s can swap names between boots; name the disk by its serial, its WWN or a path in /dev/disk", job.Disk.Path, disk, other)
			}
		}
	}
	for _, data := range job.DataDisks {
		found, err := blockdev.Find(in.root, data.DiskSelector)
		switch {
		case errors.Is(err, blockdev.ErrMissing) && byChance && data.Path != "" && (data.Family() == "" || data.Family() == familyOf(disk)):
			// When the system's disk dies, the next one inherits its name.
			return none, fmt.Errorf("%s may be the disk for %s, since %w; name the disks by their serials or WWNs", job.Disk.Path, data.Mount, err)
		case errors.Is(err, blockdev.ErrMissing):
			// Then it is not the install disk. The installed node waits for it, and says so.
		case err != nil:
			return none, fmt.Errorf("the disk for %s cannot be told from the install disk: %w", data.Mount, err)
		case found.Name == disk.Name:
			return none, fmt.Errorf("%s is also the disk for %s, which an install never writes; name another install disk", disk, data.Mount)
		}
	}
	if disk.ReadOnly {
		return none, fmt.Errorf("%s is read-only", disk)
	}
	return disk, nil
}

func (in *Installer) sectorSizeOf(disk blockdev.Disk) (int64, error) {
	text, err := os.ReadFile(filepath.Join(in.root, "sys/block", disk.Name, "queue/logical_block_size"))
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}

func (in *Installer) checkSectors(disk blockdev.Disk) error {
	size, err := in.sectorSizeOf(disk)
	if err == nil && size != sectorSize {
		return fmt.Errorf("%s has sectors of %d bytes, and cloud images are made for %d; choose another disk, or give this one 512-byte sectors", disk, size, sectorSize)
	}
	return err
}

// Check returns the disk that an install would write, judging by the disks as they are now.
func Check(job plan.Installation) (blockdev.Disk, error) { return New(io.Discard).chooseDisk(job) }
