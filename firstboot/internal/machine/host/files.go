package host

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func filesOf(p *plan.Plan) []plan.File {
	files := slices.Clone(p.Files)
	for _, unit := range p.Units {
		if unit.Content != "" {
			files = append(files, plan.File{Path: unit.Path(), Mode: 0o644, Content: plan.Content(unit.Content)})
		}
	}
	return files
}

// WriteFiles puts a plan's files and units right, and returns the paths that it had to write.
func WriteFiles(ctx context.Context, p *plan.Plan) ([]string, error) {
	var written []string
	for _, file := range filesOf(p) {
		if info, err := os.Stat(file.Path); err == nil && info.Mode().Perm() == file.Mode.Perm() && durable.Holds(file.Path, file.Content) {
			continue
		}
		if err := durable.Copy(file.Path, file.Mode, bytes.NewReader(file.Content)); err != nil {
			return written, fmt.Errorf("writing %s: %w", file.Path, err)
		}
		written = append(written, file.Path)
	}
	return written, Relabel(ctx, written...)
}

// SyncConfig flushes the files that firstboot cannot make again. cloud-init does not.
func SyncConfig(p *plan.Plan) error {
	for _, unit := range []string{plan.FetchUnit, plan.FirstbootUnit} {
		if path := (plan.Unit{Name: unit}).Path(); p.HasUnit(unit) && exists(path) {
			if err := durable.Sync(path); err != nil {
				return err
			}
		}
	}
	return filepath.WalkDir(filepath.Dir(plan.EnvelopePath), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&fs.ModeSymlink != 0 {
			return err
		}
		return durable.Sync(path)
	})
}

// BootID returns the kernel's ID of this boot.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSuffix(string(id), "\n"), err
}

// ClearCheckpoints removes the kubelet's CPU and memory assignments once per boot. No container
// outlives a boot, and a checkpoint made under other settings or hardware stops the kubelet.
func ClearCheckpoints() error {
	marker := filepath.Join(plan.RunDir, "checkpoints-cleared")
	if exists(marker) {
		return nil
	}
	for _, name := range []string{"cpu_manager_state", "memory_manager_state"} {
		if err := os.RemoveAll(filepath.Join(plan.KubeletDir, name)); err != nil {
			return err
		}
	}
	return durable.Write(marker, 0o644, nil)
}
