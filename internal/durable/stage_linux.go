package durable

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// createUnnamed fails on a file system that has no such files, and without /proc.
func createUnnamed(path string) (file *os.File, made bool) {
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, false
	}
	file = os.NewFile(uintptr(fd), path)
	if _, err := os.Stat(descriptorPath(file)); err != nil {
		_ = file.Close() // nothing was written
		return nil, false
	}
	return file, true
}

func linkUnnamed(file *os.File, name string) error {
	return os.NewSyscallError("linkat", unix.Linkat(unix.AT_FDCWD, descriptorPath(file), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW))
}
