//go:build unix

package arming

import (
	"os"
	"syscall"
)

// adopt gives what root has made to the owner of a folder: "serve" often runs under sudo, and
// "reimage" does not.
func adopt(path, folder string) error {
	info, err := os.Stat(folder)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 {
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}
