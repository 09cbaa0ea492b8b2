// Package output writes what the generator made to a folder. It replaces only what an earlier run
// wrote there, and never takes an artifact away, since configs already handed out still name it.
package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
)

const (
	indexName   = "index.json"
	nodesName   = "nodes"
	poolsName   = "pools"
	stagePrefix = ".rekindle-staging-"
)

// Stage gathers one run's configs in a hidden folder inside the output folder, so that they need not fit in memory.
type Stage struct {
	dir string
	// made is true if there was no output folder.
	made bool
	// own is the hidden folder, which path makes when it is first needed.
	own  string
	path func() (string, error)
}

// NewStage refuses a folder that is not this cluster's. It writes nothing yet. Close must be called.
func NewStage(dir, cluster string) (*Stage, error) {
	if _, err := lastIndex(dir, generator.Index{Format: generator.IndexFormat, Cluster: cluster}); err != nil {
		return nil, err
	}
	s := &Stage{dir: dir}
	s.path = sync.OnceValues(func() (string, error) {
		_, err := os.Stat(dir)
		s.made = errors.Is(err, fs.ErrNotExist)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", fmt.Errorf("making the output folder: %w", err)
		}
		if s.own, err = os.MkdirTemp(dir, stagePrefix); err != nil {
			return "", fmt.Errorf("writing to the output folder: %w", err)
		}
		return s.own, durable.PrivateFolder(s.own)
	})
	return s, nil
}

// Add stages a file of a node or a pool. It is safe for concurrent use.
func (s *Stage) Add(name string, data []byte) error {
	stage, err := s.path()
	if err != nil {
		return err
	}
	if err := writeStaged(filepath.Join(stage, filepath.FromSlash(name)), data); err != nil {
		return fmt.Errorf("writing the output: %w", err)
	}
	return nil
}

// Close removes what was staged and not put in place, and an output folder that was made for nothing.
func (s *Stage) Close() {
	if s.own != "" {
		removeStages(s.dir)
	}
	if s.made {
		os.Remove(s.dir) // only if it is empty
	}
}

// Write puts what was staged, and the rest of out, in the output folder. It calls record once all is on disk and only
// renames remain, and changes no earlier config if that fails. So no config ever exists whose serial was not recorded.
func (s *Stage) Write(out *generator.Output, record func() error) error {
	dir := s.dir
	index, err := json.MarshalIndent(out.Index, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding the index: %w", err)
	}
	if err := checkOurs(dir, out.Index); err != nil {
		return err
	}
	if err := checkSeeded(dir, out); err != nil {
		return err
	}
	stage, err := s.path()
	if err != nil {
		return err
	}
	if err := durable.PrivateFolder(dir); err != nil {
		return err
	}
	for name, data := range out.Files {
		if err := addArtifact(filepath.Join(dir, filepath.FromSlash(name)), data); err != nil {
			return fmt.Errorf("writing the output: %w", err)
		}
	}
	if err := stageSeeds(dir, stage, out); err != nil {
		return err
	}
	for _, n := range out.Index.Configs() {
		for name := range n.Files {
			if _, err := os.Stat(filepath.Join(stage, filepath.FromSlash(name))); err != nil {
				return fmt.Errorf("a config has vanished, as when another run writes to %s: %w; run the command again", dir, err)
			}
		}
	}
	if err := record(); err != nil {
		return err
	}
	// Should this run be cut short, the new index marks the folder as ours, and the last one the configs that are left.
	if last, err := os.ReadFile(filepath.Join(dir, indexName)); err == nil {
		if err := durable.Replace(filepath.Join(stage, indexName), last, 0o600); err != nil {
			return err
		}
	}
	if err := durable.Replace(filepath.Join(dir, indexName), append(index, '\n'), 0o600); err != nil {
		return err
	}
	if err := swap(filepath.Join(stage, nodesName), filepath.Join(dir, nodesName)); err != nil {
		return fmt.Errorf("replacing the configs: %w", err)
	}
	if len(out.Index.Pools) == 0 {
		err = os.RemoveAll(filepath.Join(dir, poolsName))
	} else {
		err = swap(filepath.Join(stage, poolsName), filepath.Join(dir, poolsName))
	}
	if err != nil {
		return fmt.Errorf("replacing the pools' configs: %w", err)
	}
	return nil
}

// Artifacts makes an output folder ready to be fetched into, and returns its artifacts folder.
func Artifacts(dir string) (string, error) {
	// Any cluster's folder will do, since artifacts are only added.
	data, _ := os.ReadFile(filepath.Join(dir, indexName)) // lastIndex says why not
	if _, ours := parseIndex(data); !ours {
		if _, err := lastIndex(dir, generator.Index{}); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("making the output folder: %w", err)
	}
	return filepath.Join(dir, "artifacts"), durable.PrivateFolder(dir)
}

func writeStaged(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// addArtifact leaves a sound artifact as it is, with whatever mode its web server needed.
func addArtifact(path string, data []byte) error {
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, data) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.Replace(path, data, 0o600)
}

// swap puts staged in the place of target, and leaves what was there in the staging folder.
func swap(staged, target string) error {
	if exchange(staged, target) == nil {
		return nil
	}
	aside := staged + ".old"
	if err := os.Rename(target, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := os.Rename(staged, target)
	if err != nil {
		_ = os.Rename(aside, target) // the first error is the one to report
	}
	return err
}

func isLitter(name string) bool {
	return strings.HasPrefix(name, stagePrefix) || durable.IsStaged(name, indexName) || durable.IsStaged(name, ".gitignore")
}

// removeStages also clears what a killed run left, since that holds secrets.
func removeStages(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if isLitter(e.Name()) {
			os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}

// checkOurs refuses a folder in which writing would destroy something that Rekindle did not make.
func checkOurs(dir string, next generator.Index) error {
	last, err := lastIndex(dir, next)
	if err != nil {
		return err
	}
	return errors.Join(checkNodes(dir, nodesName, last, next), checkNodes(dir, poolsName, last, next))
}

// lastIndex returns what earlier runs have written to a folder, and refuses one that is not the next index's to replace.
func lastIndex(dir string, next generator.Index) (last generator.Index, err error) {
	const elsewhere = "choose another folder with -o"
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return last, nil
	}
	if err != nil {
		return last, fmt.Errorf("reading the output folder: %w; %s", err, elsewhere)
	}
	data, err := os.ReadFile(filepath.Join(dir, indexName))
	if errors.Is(err, fs.ErrNotExist) {
		for _, e := range entries {
			if !slices.Contains([]string{"artifacts", "lost+found", ".gitignore", ".DS_Store"}, e.Name()) && !isLitter(e.Name()) {
				return last, fmt.Errorf("%s is not Rekindle's output folder: it holds %q and no %s; %s", dir, e.Name(), indexName, elsewhere)
			}
		}
		return last, nil
	}
	last, ours := parseIndex(data)
	switch {
	case err != nil:
		return last, fmt.Errorf("reading the output folder: %w", err)
	case !ours:
		return last, fmt.Errorf("%s is not Rekindle's output folder: its %s is another program's, or is damaged; %s", dir, indexName, elsewhere)
	case last.Format > next.Format:
		return last, fmt.Errorf("%s was written by a newer rekindle; use that one, or %s", dir, elsewhere)
	case last.Cluster != next.Cluster:
		return last, fmt.Errorf("%s holds the configs of the cluster %q; delete it, or %s", dir, last.Cluster, elsewhere)
	}
	for _, e := range entries {
		if isLitter(e.Name()) {
			data, _ := os.ReadFile(filepath.Join(dir, e.Name(), indexName)) // most runs end before they write it
			earlier, _ := parseIndex(data)
			last.Nodes, last.Pools = append(last.Nodes, earlier.Nodes...), append(last.Pools, earlier.Pools...)
		}
	}
	return last, nil
}

func parseIndex(data []byte) (index generator.Index, ours bool) {
	err := json.Unmarshal(data, &index)
	return index, err == nil && index.Format != 0 && index.CA != ""
}

func checkNodes(root, folder string, last, next generator.Index) error {
	ours := map[string]bool{".DS_Store": true}
	for _, n := range slices.Concat(last.Configs(), next.Configs()) {
		for name := range n.Files {
			ours[path.Base(name)] = true
		}
	}
	// Other tools make a seed.iso too, so one is ours only where the last run says it wrote one.
	seeds := map[string]bool{}
	for _, n := range last.Configs() {
		if n.Seed != "" {
			seeds[filepath.Join(root, filepath.FromSlash(n.Seed))] = true
		}
	}
	dir := filepath.Join(root, folder)
	return filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return fmt.Errorf("reading the output folder: %w", err)
		case !e.IsDir() && !ours[e.Name()] && !seeds[name]:
			return fmt.Errorf("%s was not written by Rekindle, and generating replaces all of %s; move it out of there", name, dir)
		}
		return nil
	})
}
