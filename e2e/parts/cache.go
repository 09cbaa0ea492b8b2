// Package parts obtains the real programs that the lab runs. Each part is a
// folder in the user's cache, named for its version and made on first use.
package parts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// CacheDir returns the folder that holds the parts.
func CacheDir() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "rekindle-lab")
	return dir, os.MkdirAll(dir, 0o755)
}

// Checkout returns the root of the repository around the working directory.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "tools")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the lab must be run from inside a checkout of Rekindle")
}

// cached returns the part's folder, calling fill first if there is none. The
// folder appears by rename, so an interrupted build is never mistaken for a part.
func cached(name string, fill func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	unlock, err := lock(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}

	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "lab: making %s\n", name)
	start := time.Now()
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("making %s: %w", name, err)
	}
	fmt.Fprintf(os.Stderr, "lab: made %s in %s\n", name, time.Since(start).Round(time.Second))
	return dir, os.Rename(partial, dir)
}

func lock(path string) (unlock func(), err error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		f.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { f.Close() }, nil
}

// run keeps a command's output to itself unless the command fails.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(out))
	}
	return nil
}

// Install installs those of the Debian packages that the host lacks.
func Install(ctx context.Context, packages ...string) error {
	if _, err := exec.LookPath("dpkg-query"); err != nil {
		fmt.Fprintf(os.Stderr, "lab: not a Debian host; assuming that it has its equivalents of %s\n", strings.Join(packages, ", "))
		return nil
	}
	cache, err := CacheDir()
	if err != nil {
		return err
	}
	unlock, err := lock(filepath.Join(cache, "apt.lock"))
	if err != nil {
		return err
	}
	defer unlock()

	var missing []string
	for _, p := range packages {
		status, err := exec.CommandContext(ctx, "dpkg-query", "-W", "-f", "${db:Status-Status}", p).Output()
		if err != nil || string(status) != "installed" {
			missing = append(missing, p)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("packages are missing; run: sudo apt-get install %s", strings.Join(missing, " "))
	}
	fmt.Fprintf(os.Stderr, "lab: installing %s\n", strings.Join(missing, ", "))
	// One broken third-party source fails the update but rarely the install.
	updateErr := run(exec.CommandContext(ctx, "apt-get", "update"))
	install := exec.CommandContext(ctx, "apt-get", append([]string{"install", "-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=120"}, missing...)...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if err := run(install); err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}
