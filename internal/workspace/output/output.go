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

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
)

const (
	indexName   = "index.json"
	nodesName   = "nodes"
	poolsName   = "pools"
	stagePrefix = ".rekindle-staging-"
)

// Write puts out in dir. It calls record once all is on disk and only renames remain, and changes
// no earlier config if that fails. So no config ever exists whose serial was not recorded.
func Write(dir string, out *generator.Output, record func() error) error {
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
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("making the output folder: %w", err)
	}
	stage, err := os.MkdirTemp(dir, stagePrefix)
	if err != nil {
		return fmt.Errorf("writing to the output folder: %w", err)
	}
	defer removeStages(dir)

	if err := durable.PrivateFolder(dir); err != nil {
		return err
	}
	for name, data := range out.Files {
		if strings.HasPrefix(name, nodesName+"/") || strings.HasPrefix(name, poolsName+"/") {
			err = writeStaged(filepath.Join(stage, filepath.FromSlash(name)), data)
		} else {
			err = addArtifact(filepath.Join(dir, filepath.FromSlash(name)), data)
		}
		if err != nil {
			return fmt.Errorf("writing the output: %w", err)
		}
	}
	if err := stageSeeds(dir, stage, out); err != nil {
		return err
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
	data, _ := os.ReadFile(filepath.Join(dir, indexName)) // checkOurs says why not
	if _, ours := parseIndex(data); !ours {
		if err := checkOurs(dir, generator.Index{}); err != nil {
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
	const elsewhere = "choose another folder with -o"
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the output folder: %w; %s", err, elsewhere)
	}
	data, err := os.ReadFile(filepath.Join(dir, indexName))
	if errors.Is(err, fs.ErrNotExist) {
		for _, e := range entries {
			if !slices.Contains([]string{"artifacts", "lost+found", ".gitignore", ".DS_Store"}, e.Name()) && !isLitter(e.Name()) {
				return fmt.Errorf("%s is not Rekindle's output folder: it holds %q and no %s; %s", dir, e.Name(), indexName, elsewhere)
			}
		}
		return nil
	}
	last, ours := parseIndex(data)
	switch {
	case err != nil:
		return fmt.Errorf("reading the output folder: %w", err)
	case !ours:
		return fmt.Errorf("%s is not Rekindle's output folder: its %s is another program's, or is damaged; %s", dir, indexName, elsewhere)
	case last.Format > next.Format:
		return fmt.Errorf("%s was written by a newer rekindle; use that one, or %s", dir, elsewhere)
	case last.Cluster != next.Cluster:
		return fmt.Errorf("%s holds the configs of the cluster %q; delete it, or %s", dir, last.Cluster, elsewhere)
	}
	for _, e := range entries {
		if isLitter(e.Name()) {
			data, _ := os.ReadFile(filepath.Join(dir, e.Name(), indexName)) // most runs end before they write it
			earlier, _ := parseIndex(data)
			last.Nodes, last.Pools = append(last.Nodes, earlier.Nodes...), append(last.Pools, earlier.Pools...)
		}
	}
	return errors.Join(checkNodes(dir, nodesName, last, next), checkNodes(dir, poolsName, last, next))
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
