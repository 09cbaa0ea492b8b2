package osinstall

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/lima-vm/go-qcow2reader/image"
	"github.com/lima-vm/go-qcow2reader/image/qcow2"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A diskImage reads as the disk that it holds.
type diskImage struct {
	io.Reader
	io.Closer
	// unverified is what must still be read to its end before the digest is known to match.
	unverified io.Reader
}

func (i diskImage) verify() error {
	if i.unverified == nil {
		return nil
	}
	_, err := io.Copy(io.Discard, i.unverified)
	return err
}

// openImage streams a raw image. A qcow2 one cannot be read in order, so it is kept whole first.
func (in *Installer) openImage(ctx context.Context, d plan.Download) (_ diskImage, err error) {
	source, err := in.open(ctx, "the image", d)
	if err != nil {
		return diskImage{}, err
	}
	defer func() {
		if err != nil {
			source.Close()
		}
	}()
	stream := bufio.NewReaderSize(source, 1<<16)
	magic, err := stream.Peek(len(qcow2.Magic))
	switch {
	case errors.Is(err, io.EOF):
		return diskImage{}, errNoTable
	case err != nil:
		return diskImage{}, err
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		raw, err := gzip.NewReader(stream)
		if err != nil {
			return diskImage{}, fmt.Errorf("unpacking the image: %w", err)
		}
		return diskImage{raw, source, raw}, nil
	case string(magic) != qcow2.Magic:
		return diskImage{stream, source, stream}, nil
	}

	file, err := keep(d, stream)
	if err != nil {
		return diskImage{}, err
	}
	source.Close()
	disk, err := qcow2.Open(file, func(io.ReaderAt, image.Type) (image.Image, error) {
		return &qcow2.Qcow2{}, errors.New("a backing file is not followed")
	})
	if err == nil {
		err = disk.Readable()
	}
	if err != nil {
		file.Close()
		return diskImage{}, fmt.Errorf("reading the image as qcow2: %w; \"qemu-img convert -c -O qcow2\" makes one that can be read", err)
	}
	return diskImage{Reader: io.NewSectionReader(disk, 0, disk.Size()), Closer: file}, nil
}

// A keptFile is all there, and has matched its digest.
type keptFile struct {
	*os.File
	size int64
}

// keep reads a source to its end, and returns a file that holds it.
func keep(d plan.Download, source io.Reader) (kept keptFile, err error) {
	to := io.Discard
	if isURL(d.URL) {
		if kept.File, err = os.CreateTemp("", "firstboot"); err == nil {
			to, err = kept.File, os.Remove(kept.Name())
		}
	} else {
		kept.File, err = os.Open(d.URL)
	}
	if err == nil {
		kept.size, err = io.Copy(to, source)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("%s, which is memory on a live system, is full after %d MiB of a download; add memory, set TMPDIR, or use a raw image", os.TempDir(), kept.size/mib)
	}
	if err != nil {
		kept.Close()
	}
	return kept, err
}

// Where ISO 9660 has its signature and its label.
const (
	isoSignatureAt = 16*2048 + 1
	isoLabelAt     = 16*2048 + 40
)

func (in *Installer) openSeed(ctx context.Context, d plan.Download) (keptFile, error) {
	source, err := in.open(ctx, "the seed", d)
	if err != nil {
		return keptFile{}, err
	}
	defer source.Close()
	seed, err := keep(d, source)
	if err != nil {
		return keptFile{}, err
	}
	start := make([]byte, isoLabelAt+32)
	if _, err := seed.ReadAt(start, 0); err != nil || !bytes.HasPrefix(start[isoSignatureAt:], []byte("CD001")) ||
		!bytes.EqualFold(bytes.TrimRight(start[isoLabelAt:], " \x00"), []byte(plan.SeedLabel)) {
		seed.Close()
		return keptFile{}, errors.New("the seed is not an ISO 9660 image labelled cidata; use the node's seed.iso")
	}
	return seed, nil
}
