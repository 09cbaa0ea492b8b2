package trial

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Going back writes state and the good plan's files, and the bad plan may be what has filled the disk.
// So a trial sets room aside, in pieces, since whatever fills the disk may take the first for itself.
const (
	pieces = 8
	// overhead is what a piece holds beyond the plan: a part-filled block for each file, and the state.
	overhead = 512 << 10
)

// folders are where going back writes. They may be on two disks.
func (s *Store) folders() []string { return []string{s.Dir, filepath.Dir(s.FetchEnv)} }

func piece(dir string, i int) string { return filepath.Join(dir, fmt.Sprint(".reserve-", i)) }

func (s *Store) reserve(good *plan.Opened) error {
	for _, dir := range s.folders() {
		for i := range pieces {
			file, err := os.OpenFile(piece(dir, i), os.O_WRONLY|os.O_CREATE, 0o600)
			if err != nil {
				return err
			}
			if err = unix.Fallocate(int(file.Fd()), 0, 0, int64(len(good.Sealed))+overhead); errors.Is(err, errors.ErrUnsupported) {
				err = nil // such a file system promises no room
			}
			if err := errors.Join(err, file.Close()); err != nil {
				return fmt.Errorf("setting room aside in %s for going back: %w", dir, err)
			}
		}
	}
	return nil
}

// withRoom repeats work that finds a disk full, each time with one more piece of the reserve.
func (s *Store) withRoom(work func() error) error {
	err := work()
	for i := 0; i < pieces && errors.Is(err, unix.ENOSPC); i++ {
		if s.releasePiece(i) == nil {
			err = work()
		}
	}
	return err
}

func (s *Store) releasePiece(i int) (err error) {
	for _, dir := range s.folders() {
		err = errors.Join(err, os.RemoveAll(piece(dir, i)))
	}
	return err
}

func (s *Store) release() (err error) {
	for i := range pieces {
		err = errors.Join(err, s.releasePiece(i))
	}
	return err
}

// fullDisk returns an error that names a disk on which a change has no room, if there is one.
func (s *Store) fullDisk() error {
	for _, dir := range append(s.folders(), s.Embedded.Plan.Host.BinDir) {
		if err := host.CheckRoom(dir, 2*pieces*overhead); err != nil {
			return err
		}
	}
	return nil
}
