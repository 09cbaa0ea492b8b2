package parts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Registry returns the path of the Distribution project's image registry. Debian's package is
// unpacked, since installing it would start a registry on the host.
func Registry(ctx context.Context) (string, error) {
	return unpacked(ctx, "docker-registry", "docker-registry")
}

// unpacked returns the path of a program on the host, or else of that in a Debian package.
func unpacked(ctx context.Context, name, program string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	dir, err := cached(name, func(dir string) error {
		return fromDebian(ctx, dir, "", name)
	})
	return filepath.Join(dir, "usr", "bin", program), err
}

// fromDebian unpacks packages into a folder, and then runs a script there.
func fromDebian(ctx context.Context, dir, script string, packages ...string) error {
	const unpack = `apt-get download "$@" || { apt-get update; apt-get download "$@"; }; for deb in *.deb; do dpkg-deb --extract "$deb" .; rm "$deb"; done; `
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", unpack + script, "sh"}, packages...)...)
	cmd.Dir = dir
	return run(cmd)
}

// Addon returns an image archive of e2e/cmd/addon, whose entry point is /addon. No machine carries
// it, so a pod that runs it has pulled it.
func Addon(ctx context.Context) (string, error) {
	checkout, err := Checkout()
	if err != nil {
		return "", err
	}
	source := filepath.Join(checkout, "e2e", "cmd", "addon")
	files, err := filepath.Glob(filepath.Join(source, "*.go"))
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		sum.Write(text)
	}
	dir, err := cached(fmt.Sprintf("addon-%.6x", sum.Sum(nil)), func(dir string) error {
		binary := filepath.Join(dir, "addon")
		cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w", "-o", binary, ".")
		cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0")
		if err := run(cmd); err != nil {
			return err
		}
		return errors.Join(WriteImage(dir, "lab.invalid/addon:1", binary), os.Remove(binary))
	})
	return filepath.Join(dir, "addon.tar"), err
}
