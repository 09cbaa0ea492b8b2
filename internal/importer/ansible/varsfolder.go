package ansible

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// maxFolderDepth ends a loop of symbolic links.
const maxFolderDepth = 8

// varsFolder holds the group_vars and host_vars of one folder, by group and by host.
type varsFolder struct {
	groups, hosts map[string][]*source.Value
}

func (inv *Inventory) readVarsFolder(dir string) (err error) {
	folder := &varsFolder{}
	inv.folders = append(inv.folders, folder)
	if folder.groups, err = inv.readOwners(filepath.Join(dir, "group_vars")); err != nil {
		return err
	}
	folder.hosts, err = inv.readOwners(filepath.Join(dir, "host_vars"))
	return err
}

// readOwners reads the first of NAME, NAME.yml, NAME.yaml and NAME.json for each group or host.
func (inv *Inventory) readOwners(dir string) (map[string][]*source.Value, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	owners := map[string][]*source.Value{}
	for _, ext := range append([]string{""}, yamlExts...) {
		for _, entry := range entries {
			name, path := entry.Name(), filepath.Join(dir, entry.Name())
			if hidden(name) || varsExt(name) != ext {
				continue
			}
			name = strings.TrimSuffix(name, ext)
			if _, taken := owners[name]; taken {
				inv.ledger.Omit(source.Pos{File: path}, "", "Ansible reads only the first of NAME, NAME.yml, NAME.yaml and NAME.json")
				continue
			}
			// Backups and notes lie in these folders too, and need not be YAML.
			if ext == "" && strings.Contains(name, ".") && inv.groups[name] == nil && inv.hosts[name] == nil {
				inv.ledger.Omit(source.Pos{File: path}, "", "no group or host has this name")
				continue
			}
			if owners[name], err = inv.readVars(path, 0); err != nil {
				return nil, err
			}
		}
	}
	return owners, nil
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") }

func varsExt(name string) string {
	if ext := filepath.Ext(name); slices.Contains(yamlExts, ext) {
		return ext
	}
	return ""
}

// readVars reads a file of variables, or a folder of them in the order of their names.
func (inv *Inventory) readVars(path string, depth int) ([]*source.Value, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		vars, err := inv.readVarsFile(path)
		return []*source.Value{inv.record(vars)}, err
	}
	if depth > maxFolderDepth {
		return nil, source.Pos{File: path}.Errorf("the folders nest too deeply; check for a loop of links")
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var all []*source.Value
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case hidden(name):
		case filepath.Ext(name) != varsExt(name):
			inv.ledger.Omit(source.Pos{File: filepath.Join(path, name)}, "", "Ansible reads no variables from a file of this type")
		default:
			vars, err := inv.readVars(filepath.Join(path, name), depth+1)
			if err != nil {
				return nil, err
			}
			all = append(all, vars...)
		}
	}
	return all, nil
}

func (inv *Inventory) readVarsFile(path string) (*source.Value, error) {
	f, err := source.Read(path)
	if err != nil {
		return nil, err
	}
	if encrypted(f) {
		inv.ledger.Omit(f.At(1), "", source.Vault+"; check whether this file sets more than secrets")
		return nil, nil
	}
	vars, err := f.Document()
	if vars != nil && vars.Kind != source.Map {
		return nil, vars.Pos.Errorf("variables were expected; write each as NAME: VALUE")
	}
	return vars, err
}
