package load

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// file is an entry of files, and the roles that it is for.
type file struct {
	spec.File
	roles []spec.Role
}

func (l *loader) files(v *spec.Value) []file {
	var files []file
	for _, item := range items(v) {
		f := file{File: spec.File{Mode: l.mode(item.Get("mode")), Content: l.content(item), Pos: item.Pos}}
		if p := item.Get("path"); given(p) {
			f.Path = l.nodePath(p.Text, p.Pos)
		}
		if roles := item.Get("roles"); roles != nil {
			if f.roles = l.roles(roles); len(f.roles) == 0 {
				continue
			}
		}
		if f.Path != "" {
			files = append(files, f)
		}
	}
	return files
}

func (l *loader) content(v *spec.Value) []byte {
	content, source := v.Get("content"), v.Get("source")
	switch {
	case refused(content), refused(source):
	case content != nil && source != nil:
		l.Error(source.Pos, "the file has both content and source", "keep one of them")
	case content != nil:
		return []byte(content.Text)
	case source != nil:
		data, _ := l.readFile(source.Text, source.Pos) // it reports its own failure
		return data
	default:
		l.Error(v.Pos, "the file has neither content nor source", `add one; content: "" makes an empty file`)
	}
	return nil
}

// mode reads 644, 0644 and 0o644 alike, as chmod would.
func (l *loader) mode(v *spec.Value) fs.FileMode {
	if !given(v) {
		return schema.DefaultFileMode
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(v.Text, "0o"), 8, 9)
	if err != nil {
		l.Error(v.Pos, quote(v.Text)+" is not a mode", "write the permissions in octal, from 0000 to 0777")
		return schema.DefaultFileMode
	}
	if owner := mode >> 6; (mode>>3|mode)&7&^owner != 0 {
		l.Warn(v.Pos, fmt.Sprintf("the mode is read as octal, %s, which gives others a right that the owner lacks", fs.FileMode(mode)), "if it was copied from Ignition, where modes are decimal, write it in octal")
	}
	return fs.FileMode(mode)
}

// filesFor returns the files that a node gets, and reports those that cannot exist side by side.
func (l *loader) filesFor(e *entry) []spec.File {
	var files []spec.File
	taken := map[string]spec.Pos{}
	for _, u := range e.Units {
		if u.Content != "" {
			taken["/etc/systemd/system/"+u.Name] = u.Pos
		}
	}
	for _, f := range e.files {
		if f.roles != nil && !slices.ContainsFunc(f.roles, e.Has) {
			continue
		}
		if first, ok := taken[f.Path]; ok {
			l.Error(f.Pos, fmt.Sprintf("%s is also written by line %d", quote(f.Path), first.Line), "keep one of them")
			continue
		}
		taken[f.Path] = f.Pos
		files = append(files, f.File)
	}
	for _, f := range files {
		for dir := path.Dir(f.Path); dir != "/"; dir = path.Dir(dir) {
			if other, ok := taken[dir]; ok {
				l.Error(f.Pos, fmt.Sprintf("%s needs %s to be a folder, and line %d writes it as a file", quote(f.Path), quote(dir), other.Line), "change one of the paths")
			}
		}
	}
	slices.SortFunc(files, func(a, b spec.File) int { return cmp.Compare(a.Path, b.Path) })
	return files
}
