package artifacts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// seedTimeout bounds finding and mounting, since a failing drive can hang either.
const seedTimeout = 30 * time.Second

// mounting is held while the one mount point is in use.
var mounting sync.Mutex

// seedDisk reads artifacts from any disk or partition that has the seed's label. A hypervisor may
// add one of its own beside Rekindle's.
type seedDisk struct {
	mounts string
	// expected is true if the seed should have every artifact, so that a lack is worth telling.
	expected bool
}

func (s seedDisk) read(ctx context.Context, digest string, read func(io.Reader) error) error {
	file, err := s.open(ctx, digest)
	if err != nil && !s.expected {
		return errNotHere
	} else if err != nil {
		return err
	}
	defer file.Close()
	return read(file)
}

func (s seedDisk) open(ctx context.Context, digest string) (*os.File, error) {
	mounting.Lock()
	defer mounting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, seedTimeout)
	defer cancel()
	labels, err := host.Run(ctx, "lsblk", "--paths", "--raw", "--noheadings", "--output=NAME,LABEL")
	if err != nil {
		return nil, err
	}
	err = errors.New("no disk is labelled " + plan.SeedLabel)
	for line := range strings.Lines(string(labels)) {
		if device, label, _ := strings.Cut(strings.TrimSpace(line), " "); strings.EqualFold(label, plan.SeedLabel) {
			var file *os.File
			if file, err = s.openOn(ctx, device, digest); err == nil {
				return file, nil
			}
		}
	}
	return nil, err
}

// openOn leaves nothing mounted, since the seed holds the node's secrets. The open file outlasts
// the mount.
func (s seedDisk) openOn(ctx context.Context, device, digest string) (*os.File, error) {
	point := filepath.Join(s.mounts, "firstboot")
	if err := os.MkdirAll(point, 0o700); err != nil {
		return nil, err
	}
	detach := func() { _, _ = host.Run(context.WithoutCancel(ctx), "umount", "--lazy", point) }
	if left, _ := os.ReadDir(point); len(left) > 0 {
		detach() // a killed firstboot left it
	}
	if _, err := host.Run(ctx, "mount", "-t", "iso9660,vfat", "-o", "ro,nosuid,nodev,noexec", device, point); err != nil {
		return nil, err
	}
	defer detach()
	file, err := os.Open(filepath.Join(point, "artifacts", "sha256", digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not hold it", device)
	}
	return file, err
}
