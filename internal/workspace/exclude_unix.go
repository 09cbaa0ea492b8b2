//go:build unix

package workspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// exclude makes other rekindle processes that would change the folder's files wait until release is
// called. Where the file system cannot lock, the work goes on without.
func exclude(dir string) (release func()) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	for unix.Flock(int(f.Fd()), unix.LOCK_EX) == unix.EINTR {
		continue
	}
	return func() { f.Close() }
}
