package importer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// leftovers are the endings of backups, which would otherwise be merged with the real file.
var leftovers = []string{"~", ".bak", ".orig", ".old", ".retry", ".swp", ".example", ".sample"}

// gather reads the named files, and those at the top of the named folders. It goes no deeper, save
// into a folder called inventory, since folders side by side usually hold different clusters.
func gather(paths []string, ledger *source.Ledger) (*gatherer, error) {
	g := &gatherer{ledger: ledger}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, source.Pos{File: path}.Errorf("no such file or folder; check the path")
		case err != nil:
		case varsHome(path) != "":
			g.varsHomes = append(g.varsHomes, varsHome(path))
		case !info.IsDir():
			err = g.file(filepath.Clean(path), false)
		default:
			err = g.folder(path, true)
		}
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

// isVarsFolder reports whether a folder is read with the inventory beside it.
func isVarsFolder(name string) bool { return name == "group_vars" || name == "host_vars" }

// varsHome returns the folder that holds the group_vars or host_vars in which the path lies, if it
// does. Such a file, as a shell's wildcard may name, is still only for its own group or host.
func varsHome(path string) string {
	for path = filepath.Clean(path); filepath.Dir(path) != path; path = filepath.Dir(path) {
		if isVarsFolder(filepath.Base(path)) {
			return filepath.Dir(path)
		}
	}
	return ""
}

type gatherer struct {
	varsHomes []string
	ledger    *source.Ledger
	files     []source.File
	unread    []error // why files that were found in a folder are not text
}

func (g *gatherer) file(path string, found bool) error {
	if i := slices.IndexFunc(g.files, func(f source.File) bool { return f.Path == path }); i >= 0 {
		g.files[i].Found = g.files[i].Found && found
		return nil
	}
	f, err := source.Read(path)
	if found && errors.Is(err, source.ErrNotText) {
		g.ledger.Omit(source.Pos{File: path}, "", "the file is not text, or is too large, and was not read")
		g.unread = append(g.unread, err)
		return nil
	} else if err != nil {
		return err
	}
	f.Found = found
	g.files = append(g.files, f)
	return nil
}

func (g *gatherer) folder(dir string, top bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if strings.HasPrefix(name, ".") && name != ".env" || isVarsFolder(name) {
			continue
		}
		switch info, statErr := os.Stat(path); {
		case statErr == nil && info.IsDir() && top && name == "inventory":
			err = g.folder(path, false)
		case statErr != nil || !info.Mode().IsRegular():
			g.ledger.Omit(source.Pos{File: path}, "", "not searched; if it holds more of the inventory, name it on the command line")
		case slices.ContainsFunc(leftovers, func(end string) bool { return strings.HasSuffix(name, end) }):
			g.ledger.Omit(source.Pos{File: path}, "", "the file looks like a backup or a sample, and was not read")
		default:
			err = g.file(path, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
