package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

var errRunning = errors.New("it is already running")

// claim takes the lock that a lab's process holds for as long as it lives.
func claim(dir string) (*os.File, error) {
	f, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errRunning
		}
		return nil, err
	}
	return f, nil
}

func release(lock *os.File) {
	os.Remove(lock.Name())
	lock.Close()
}

// Sweep removes every lab whose process is gone.
func Sweep(ctx context.Context) error {
	labs, err := Dir("")
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(labs)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		if err := sweep(ctx, filepath.Join(labs, e.Name())); err != nil {
			return fmt.Errorf("removing the abandoned lab %s: %w", e.Name(), err)
		}
	}
	return nil
}

func sweep(ctx context.Context, dir string) error {
	lock, err := claim(dir)
	if errors.Is(err, errRunning) {
		return nil
	} else if err != nil {
		return err
	}
	defer release(lock)
	runc, err := parts.Runc(ctx)
	if err != nil {
		return err
	}
	return remove(ctx, runc, dir)
}

func remove(ctx context.Context, runc, dir string) error {
	containers, err := os.ReadDir(runcState(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, c := range containers {
		if err := destroy(ctx, runc, dir, c.Name()); err != nil {
			return err
		}
	}
	namespace := switchName(filepath.Base(dir))
	if _, err := os.Stat(namespacePath(namespace)); err == nil {
		if err := run(exec.CommandContext(ctx, "ip", "netns", "delete", namespace)); err != nil {
			return err
		}
	}
	return erase(dir)
}

// erase deletes a folder, once nothing is mounted inside it.
func erase(dir string) error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for _, line := range slices.Backward(strings.Split(string(table), "\n")) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		point := strings.ReplaceAll(fields[1], `\040`, " ")
		if !strings.HasPrefix(point, dir+"/") {
			continue
		}
		// On a host whose mounts are shared, one unmount may take its twin along.
		if err := unix.Unmount(point, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("unmounting %s: %w", point, err)
		}
	}
	return os.RemoveAll(dir)
}
