package osinstall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var zeros [mib]byte

// write removes both copies of the old partition table first and writes the new ones last, so that
// a disk which lost power or got a bad download is not booted.
func (in *Installer) write(ctx context.Context, disk *os.File, l layout, image diskImage, seed keptFile) error {
	// The end also has the marks of RAID sets that the disk was once in.
	if err := errors.Join(zero(disk, 0, headSize), zero(disk, l.seedAt, l.diskSize), disk.Sync()); err != nil {
		return err
	}
	if err := in.writeBody(ctx, disk, image, l.imageEnd); err != nil {
		return err
	}
	if err := image.verify(); err != nil {
		return err
	}
	if _, err := io.Copy(io.NewOffsetWriter(disk, l.seedAt), io.NewSectionReader(seed, 0, seed.size)); err != nil {
		return err
	}
	const tableHead = 2 * sectorSize
	if _, err := disk.WriteAt(l.head[tableHead:], tableHead); err != nil {
		return err
	}
	in.progress(ctx, "flushing the disk")
	if err := disk.Sync(); err != nil {
		return err
	}
	if _, err := disk.WriteAt(l.tail, l.diskSize-int64(len(l.tail))); err != nil {
		return err
	}
	if _, err := disk.WriteAt(l.head[:tableHead], 0); err != nil {
		return err
	}
	if err := disk.Sync(); err != nil {
		return err
	}
	// Only a live system's own view of the partitions depends on this.
	_ = unix.IoctlSetInt(int(disk.Fd()), unix.BLKRRPART, 0)
	return nil
}

// writeBody copies the image from the end of its head.
func (in *Installer) writeBody(ctx context.Context, disk *os.File, image diskImage, end int64) error {
	var (
		buffer  = make([]byte, mib)
		written = int64(headSize) // what lies between this and at is zeros
		told    time.Time
	)
	for at := written; at < end; at += mib {
		if err := ctx.Err(); err != nil {
			return err
		}
		if time.Since(told) > in.pace.progress {
			in.progress(ctx, "writing the image: %d of %d MiB", at/mib, end/mib)
			told = time.Now()
		}
		chunk := buffer[:min(mib, end-at)]
		if _, err := io.ReadFull(image, chunk); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the image is cut off after %d of %d MiB", at/mib, end/mib)
		} else if err != nil {
			return err
		}
		if bytes.Equal(chunk, zeros[:len(chunk)]) {
			continue
		}
		if err := zero(disk, written, at); err != nil {
			return err
		}
		if _, err := disk.WriteAt(chunk, at); err != nil {
			return err
		}
		written = at + int64(len(chunk))
	}
	return zero(disk, written, end)
}

// zero clears a range, by a command if the disk has one. Most of a cloud image is zeros.
func zero(disk *os.File, from, to int64) error {
	if from == to || unix.Fallocate(int(disk.Fd()), unix.FALLOC_FL_ZERO_RANGE|unix.FALLOC_FL_KEEP_SIZE, from, to-from) == nil {
		return nil
	}
	for ; from < to; from += mib {
		if _, err := disk.WriteAt(zeros[:min(mib, to-from)], from); err != nil {
			return err
		}
	}
	return nil
}
