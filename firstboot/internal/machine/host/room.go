package host

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// CheckRoom returns an error, which names the disk, if a folder is known to have fewer bytes or no inode free.
func CheckRoom(dir string, bytes uint64) error {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return nil
	}
	switch free := fs.Bfree * uint64(fs.Bsize); {
	case free < bytes:
		return fmt.Errorf("the disk at %s is full: it has %d KiB free", mountPoint(dir), free>>10)
	case fs.Files > 0 && fs.Ffree == 0:
		return fmt.Errorf("the disk at %s is full: it has no inode free", mountPoint(dir))
	}
	return nil
}

func mountPoint(dir string) string {
	var here, above unix.Stat_t
	for dir != "/" && unix.Stat(dir, &here) == nil && unix.Stat(filepath.Dir(dir), &above) == nil && here.Dev == above.Dev {
		dir = filepath.Dir(dir)
	}
	return dir
}
