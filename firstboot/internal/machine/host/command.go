// Package host puts the machine into the state that Kubernetes needs, at every boot.
package host

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Run runs a program without a shell and returns its output. An error ends in its last words.
func Run(ctx context.Context, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		said := strings.TrimSpace(stderr.String())
		said = strings.ToValidUTF8(said[max(0, len(said)-400):], "")
		return nil, fmt.Errorf("%s: %w: %s", filepath.Base(program), err, strings.ReplaceAll(said, "\n", " "))
	}
	return out, nil
}

// Relabel gives files the SELinux labels of their paths, since a rename keeps the old one.
func Relabel(ctx context.Context, paths ...string) error {
	if !exists("/sys/fs/selinux/enforce") || !HasProgram("restorecon") || len(paths) == 0 {
		return nil
	}
	_, err := Run(ctx, "restorecon", append([]string{"--"}, paths...)...)
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// HasProgram reports whether a program is on the PATH.
func HasProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
