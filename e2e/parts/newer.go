package parts

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// NewerRekindle builds, in dir, a rekindle that stands for the next release: the firstboot that it
// carries is this one with bytes added at its end. It returns the program, and that firstboot's digest.
func NewerRekindle(ctx context.Context, dir string) (program, firstboot string, err error) {
	return RekindleWith(ctx, dir, func(binary []byte) []byte { return append(binary, "the next release"...) })
}

// RekindleWith builds, in dir, a rekindle whose firstboot is changed. It returns the same as NewerRekindle.
func RekindleWith(ctx context.Context, dir string, change func(firstboot []byte) []byte) (program, firstboot string, err error) {
	checkout, err := Checkout()
	if err != nil {
		return "", "", err
	}
	name := "firstboot-linux-" + runtime.GOARCH
	binary, err := os.ReadFile(filepath.Join(checkout, "bin", name))
	if err != nil {
		return "", "", err
	}
	binary = change(binary)
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	_, written := zipper.Write(binary)

	carried, overlay := filepath.Join(dir, name+".gz"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(checkout, "internal", "workspace", "carried", "bin", name+".gz"): carried}})
	if err := errors.Join(err, written, zipper.Close(), os.WriteFile(carried, packed.Bytes(), 0o644), os.WriteFile(overlay, replace, 0o644)); err != nil {
		return "", "", err
	}
	program = filepath.Join(dir, "rekindle")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", "-s -w", "-overlay", overlay, "-o", program, "./cmd/rekindle")
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), "CGO_ENABLED=0")
	sum := sha256.Sum256(binary)
	return program, hex.EncodeToString(sum[:]), run(cmd)
}
