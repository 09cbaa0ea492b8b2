package host

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/nftables"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// unitDirs are where systemd looks for drop-ins.
var unitDirs = []string{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system"}

// Drift finds the files by which a machine is not what its plan says.
type Drift struct {
	Plan *plan.Plan
	// Root goes before every path. It is empty but in tests.
	Root string

	// intact holds the time of change of each file as it was last found right, so that it is not read again.
	intact map[string]time.Time
}

// Edited returns the plan's files and units that have been changed or deleted.
func (d *Drift) Edited() (paths []string) {
	if d.intact == nil {
		d.intact = map[string]time.Time{}
	}
	for _, file := range filesOf(d.Plan) {
		info, err := os.Stat(d.Root + file.Path)
		switch {
		case err == nil && d.intact[file.Path].Equal(info.ModTime()):
		case err == nil && durable.Holds(d.Root+file.Path, file.Content):
			d.intact[file.Path] = info.ModTime()
		default:
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// declared also knows a file by its name in butane or cloudConfig.
func (d *Drift) declared(path string) bool {
	m := d.Plan.Machine
	return slices.ContainsFunc(d.Plan.Files, func(f plan.File) bool { return f.Path == path }) ||
		bytes.Contains(slices.Concat(m.Butane, m.CloudConfig), []byte(filepath.Base(path)+`"`))
}

func (d *Drift) undeclared(dir string, endings ...string) (paths []string) {
	entries, _ := os.ReadDir(d.Root + dir) // most of these do not exist
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); slices.Contains(endings, filepath.Ext(path)) && !d.declared(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// DropIns returns those for the plan's units that the cluster file does not have, as kubeadm's package leaves one.
func (d *Drift) DropIns() (paths []string) {
	for _, unit := range d.Plan.Units {
		for _, dir := range unitDirs {
			paths = append(paths, d.undeclared(filepath.Join(dir, unit.Name+".d"), ".conf")...)
		}
	}
	return paths
}

// NetworkConfigs returns the CNI configs that containerd takes in place of the built-in network's.
func (d *Drift) NetworkConfigs() []string {
	if !d.Plan.Cluster.BuiltinNetwork {
		return nil
	}
	return slices.DeleteFunc(d.undeclared(plan.CNIConfDir, ".conf", ".conflist", ".json"), func(path string) bool { return path >= plan.CNIConfPath })
}

const canary = "rekindle-canary"

// canaryMark tells a canary that has gone from one that this boot never had.
const canaryMark = plan.RunDir + "/canary"

// Flushed reports whether the kernel's nftables rules have been flushed since it was last called in this
// boot. Nothing tells kube-proxy or the CNI plugins of that. It leaves an empty table for a flush to take.
func Flushed() (bool, error) {
	conn := new(nftables.Conn)
	if _, err := conn.ListTableOfFamily(canary, nftables.TableFamilyINet); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	_, never := os.Stat(canaryMark)
	conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: canary})
	if err := conn.Flush(); err != nil || never == nil {
		return err == nil, err
	}
	return false, durable.Write(canaryMark, 0o600, nil)
}
