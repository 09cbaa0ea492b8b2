//go:build unix

package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Lock waits until no one else holds a lock, and keeps all others out.
func Lock(f *os.File) error { return flock(f, unix.LOCK_EX) }

// LockShared waits until no one excludes others, and keeps anyone from doing so.
func LockShared(f *os.File) error { return flock(f, unix.LOCK_SH) }

// Locked reports whether someone else holds a lock. If not, it locks as Lock does, where the file
// system can.
func Locked(f *os.File) bool { return errors.Is(flock(f, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) }

func flock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
