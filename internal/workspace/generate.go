package workspace

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/workspace/output"
)

// Generate writes the cluster's configs to dir and brings the lock file up to date. It fills in the
// secrets and the lock of in, and adds to w.Warnings. If the input is bad, it changes nothing.
func (w *Workspace) Generate(dir string, in generator.Inputs) (*generator.Output, error) {
	if err := w.CheckRecipients(); err != nil {
		return nil, err
	}
	defer exclude(w.Dir)()
	if err := w.readLock(); err != nil {
		return nil, err
	}
	if err := w.CheckLock(); err != nil {
		return nil, err
	}
	stage, err := output.NewStage(dir, w.Cluster.Name())
	if err != nil {
		return nil, err
	}
	defer stage.Close()
	in.Secrets, in.Lock, in.Configs, in.NoPlans = w.Secrets, w.Lock, stage.Add, true
	out, err := generator.Generate(w.Cluster, in)
	if err != nil {
		return nil, err
	}
	err = stage.Write(out, func() error {
		if err := w.claimSecrets(); err != nil {
			return err
		}
		return w.writeLock(out.Lock)
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(in.Lock.Nodes)) {
		if in.Lock.Nodes[name].Plan != "" && out.Lock.Nodes[name].Plan == "" {
			w.warn(LockName, name+" has left the cluster file, and its identity is still valid", "if it was ever booted, run `rekindle remove "+name+"`")
		}
	}
	for _, n := range out.Index.Configs() {
		if n.DetachedPlan != "" && n.Serial != in.Lock.Nodes[n.Name].Serial {
			w.Warnings = append(w.Warnings, generator.Finding{
				File: filepath.Join(dir, filepath.FromSlash(n.DetachedPlan)), Severity: generator.Warning,
				Cause:  fmt.Sprintf("this is the plan of %s, for which its config has no room on %s", n.Name, n.Platform),
				Remedy: "see that artifacts.url serves it before the machine boots",
			})
		}
	}
	urls, images := out.Lock.Unpinned(w.Cluster)
	if len(urls) > 0 {
		w.warn(LockName, fmt.Sprintf("%d downloads have no pinned digest, so nodes must get their checksums over HTTPS, from upstream or artifacts.url", len(urls)), "run `rekindle fetch`")
	}
	if wanted := w.Cluster.Images(); slices.ContainsFunc(images, func(name string) bool { return slices.Contains(wanted, name) }) {
		w.warn(LockName, "artifacts.images names images that have not been fetched, so nodes will not preload them", "run `rekindle fetch`")
	}
	return out, nil
}

// Stale returns the paths that Generate would change. An output folder that does not exist has none,
// since it is not kept in git.
func (w *Workspace) Stale(dir string, in generator.Inputs) (paths []string, err error) {
	if err := cmp.Or(w.CheckRecipients(), w.CheckLock()); err != nil {
		return nil, err
	}
	in.Secrets, in.Lock, in.Version = w.Secrets, w.Lock, w.Lock.Rekindle
	var mu sync.Mutex
	var differing []string
	compare := func(name string, data []byte) error {
		if path := filepath.Join(dir, filepath.FromSlash(name)); !durable.Holds(path, data) {
			mu.Lock()
			defer mu.Unlock()
			differing = append(differing, path)
		}
		return nil
	}
	in.Configs, in.NoPlans = compare, true
	out, err := generator.Generate(w.Cluster, in)
	if err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(out.Lock.Clone(), w.Lock.Clone()) {
		paths = append(paths, w.path(LockName))
	}
	if missing(dir) {
		return paths, nil
	}
	for name, data := range out.Files {
		_ = compare(name, data) // it never fails
	}
	slices.Sort(differing)
	return append(paths, differing...), nil
}

// claimSecrets names the cluster in secrets that Init made before the user had chosen a name, so
// that from now on no other cluster can take them up.
func (w *Workspace) claimSecrets() error {
	if w.Secrets.Cluster != "" || w.encrypted {
		return nil
	}
	w.Secrets.Cluster = w.Cluster.Name()
	return w.replaceSecrets(nil)
}
