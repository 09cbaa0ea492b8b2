package load

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/generator/internal/yamltree"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/textfile"
)

// MaxLocalBytes limits the files that a cluster file names, all together.
const MaxLocalBytes = 64 << 20

// ReadFile reads a file up to one byte past the limit on its size, so that Parse can refuse a huge
// or endless one without holding it.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, yamltree.MaxBytes+1))
	return data, errors.Join(err, f.Close())
}

func (l *loader) localPath(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(l.dir, filepath.FromSlash(name))
}

// readFile returns a file that the cluster file names at pos.
func (l *loader) readFile(name string, pos spec.Pos) ([]byte, bool) {
	path := l.localPath(name)
	if data, ok := l.read[path]; ok {
		return data, true
	}
	// Looking first keeps a pipe or a device from blocking the read.
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		l.Error(pos, "the file "+quote(name)+" does not exist", "give its path from the cluster file's folder")
		return nil, false
	case err != nil:
	case !info.Mode().IsRegular():
		l.Error(pos, quote(name)+" is not a plain file", "name a file, not a folder or a device")
		return nil, false
	case info.Size() > yamltree.MaxBytes || int64(l.readBytes)+info.Size() > MaxLocalBytes:
		l.Error(pos, fmt.Sprintf("%s takes the named files over the limit of %d MiB each and %d MiB together", quote(name), yamltree.MaxBytes>>20, MaxLocalBytes>>20), "have a unit download large files instead")
		return nil, false
	}
	data, err := ReadFile(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		l.Error(pos, fmt.Sprintf("cannot read %s: %v", quote(name), err), "check its path and permissions")
		return nil, false
	}
	l.read[path] = data
	l.readBytes += len(data)
	return data, true
}

func (l *loader) manifests(v *spec.Value) []spec.Manifest {
	var manifests []spec.Manifest
	seen := map[string]bool{}
	for _, item := range items(v) {
		for _, name := range l.glob(item) {
			if seen[name] {
				continue
			}
			seen[name] = true
			if data, ok := l.readFile(name, item.Pos); ok {
				manifests = append(manifests, l.manifest(name, data, item.Pos))
			}
		}
	}
	return manifests
}

// glob returns the names that an entry of manifests stands for, written as the entry is: from the
// cluster file's folder, so that they do not depend on where that folder is.
func (l *loader) glob(v *spec.Value) []string {
	pattern := filepath.Clean(filepath.FromSlash(v.Text))
	switch {
	case strings.Contains(v.Text, "://"):
		l.Error(v.Pos, "a manifest cannot be a URL, since generating uses no network", "download it and name the file")
		return nil
	case strings.Contains(pattern, "**"):
		l.Error(v.Pos, "globs do not support **", "list each folder, as in addons/*.yaml and addons/*/*.yaml")
		return nil
	case !strings.ContainsAny(pattern, "*?["):
		return []string{filepath.ToSlash(pattern)}
	}
	full := pattern
	if !filepath.IsAbs(pattern) {
		full = filepath.Join(strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]").Replace(l.dir), pattern)
	}
	matches, err := filepath.Glob(full)
	if err != nil || len(matches) == 0 {
		l.Error(v.Pos, "no file matches "+quote(v.Text), "write the glob from the cluster file's folder, or remove it")
		return nil
	}
	for i, match := range matches {
		if relative, err := filepath.Rel(l.dir, match); err == nil && !filepath.IsAbs(pattern) {
			match = relative
		}
		matches[i] = filepath.ToSlash(match)
	}
	slices.Sort(matches)
	return matches
}

func (l *loader) manifest(name string, data []byte, named spec.Pos) spec.Manifest {
	m := spec.Manifest{Name: name, File: l.localPath(name), Pos: named}
	var fault *textfile.Fault
	if m.Content, fault = textfile.Decode(data); fault != nil {
		l.Error(spec.Pos{File: m.File, Line: fault.Line, Column: fault.Column}, fault.Cause, textfile.Remedy)
		return m
	}
	var err error
	m.Objects, err = plan.ReadObjects(string(m.Content))
	if wrong, ok := errors.AsType[*plan.ManifestError](err); ok {
		l.Error(m.At(wrong.Line), "kubectl could not apply the document that starts here, since "+wrong.Cause,
			"correct it, or take the file out of manifests; render charts and kustomizations first")
	} else if len(m.Objects) == 0 {
		l.Warn(named, "the manifest "+quote(filepath.Base(name))+" holds no object", "fill it in or remove it")
	}
	for _, o := range m.Objects {
		if hook := o.Metadata.Annotations["helm.sh/hook"]; o.Kind == "Job" && strings.Contains(hook, "-delete") && !strings.Contains(hook, "-install") {
			l.Error(m.At(o.Line), "Helm runs the Job "+quote(o.Metadata.Name)+" only to uninstall its chart, and here it would run at once",
				"take it out, or render the chart with --no-hooks")
		}
	}
	return m
}
