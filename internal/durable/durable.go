// Package durable writes files so that a power cut leaves the old content or the new, never a part.
package durable

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Pending is a file that is being written beside its final path.
type Pending struct {
	*os.File
	path string
	// unnamed is true while the file is in no folder.
	unnamed bool
}

// Name returns a path by which this process can open the file again.
func (p *Pending) Name() string {
	if p.unnamed {
		return descriptorPath(p.File)
	}
	return p.File.Name()
}

func descriptorPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// Create starts a file, and makes its folder. The temporary name is fixed, so that crashes leave no
// growing litter; so only one goroutine may write a path at a time.
func Create(path string, mode fs.FileMode) (*Pending, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "."+filepath.Base(path)+".partial"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return pending(&Pending{File: file, path: path}, mode)
}

// Stage is Create for the operator's computer, where several commands may write one path at once. The
// folder must exist. Where the system can, the file has no name until it is whole, so a kill leaves nothing.
func Stage(path string, mode fs.FileMode) (*Pending, error) {
	if file, made := createUnnamed(path); made {
		return pending(&Pending{File: file, path: path, unnamed: true}, mode)
	}
	file, err := os.CreateTemp(filepath.Dir(path), stagedPrefix(path))
	if err != nil {
		return nil, err
	}
	return pending(&Pending{File: file, path: path}, mode)
}

func stagedPrefix(path string) string { return "." + filepath.Base(path) + ".partial-" }

// IsStaged reports whether a file's name is one that Stage gives on the way to path.
func IsStaged(name, path string) bool { return strings.HasPrefix(name, stagedPrefix(path)) }

func pending(p *Pending, mode fs.FileMode) (*Pending, error) {
	if err := p.Chmod(mode); err != nil {
		p.Discard()
		return nil, err
	}
	return p, nil
}

// Commit gives the file its name, in place of any that has it.
func (p *Pending) Commit() error {
	if err := p.Sync(); err != nil {
		return err
	}
	name := p.Name()
	if p.unnamed {
		// Only a rename replaces a file at once, and that needs a name for a moment.
		name = filepath.Join(filepath.Dir(p.path), stagedPrefix(p.path)+strconv.FormatUint(rand.Uint64(), 10))
		if err := p.link(name); err != nil {
			return err
		}
		defer os.Remove(name)
	}
	if err := p.Close(); err != nil {
		return err
	}
	return Rename(name, p.path)
}

// CommitNew is Commit, but fails with fs.ErrExist if the name is taken.
func (p *Pending) CommitNew() error {
	defer p.Discard()
	if err := p.Sync(); err != nil {
		return err
	}
	if err := p.link(p.path); err == nil {
		return Sync(filepath.Dir(p.path))
	}
	// FAT and some network file systems have no links. There, look and then rename.
	if _, err := os.Lstat(p.path); err == nil {
		return fs.ErrExist
	}
	return p.Commit()
}

func (p *Pending) link(name string) error {
	if p.unnamed {
		return linkUnnamed(p.File, name)
	}
	return os.Link(p.Name(), name)
}

// Discard drops the file, unless it was committed.
func (p *Pending) Discard() {
	// After a commit both fail, and otherwise nothing more can be done.
	_ = p.Close()
	if !p.unnamed {
		_ = os.Remove(p.Name())
	}
}

// Rename renames a file or a folder and syncs the folders on both sides.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if dir := filepath.Dir(from); dir != filepath.Dir(to) {
		if err := Sync(dir); err != nil {
			return err
		}
	}
	return Sync(filepath.Dir(to))
}

// Sync flushes a file or a folder.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some file systems, such as a VM's shared folder, cannot sync a folder.
	if err = file.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// Copy writes a file from a stream.
func Copy(path string, mode fs.FileMode, from io.Reader) error {
	pending, err := Create(path, mode)
	if err != nil {
		return err
	}
	defer pending.Discard()
	if _, err := io.Copy(pending, from); err != nil {
		return err
	}
	return pending.Commit()
}

// Holds reports whether a file has the content.
func Holds(path string, content []byte) bool {
	have, err := os.ReadFile(path)
	return err == nil && bytes.Equal(have, content)
}

// Write gives a file the content, and leaves it alone if it has that already.
func Write(path string, mode fs.FileMode, content []byte) error {
	if Holds(path, content) {
		return nil
	}
	return Copy(path, mode, bytes.NewReader(content))
}

// Replace writes a file through Stage. Where path is a symbolic link, it replaces the link's target.
func Replace(path string, content []byte, mode fs.FileMode) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return staged(path, content, mode, (*Pending).Commit)
}

// WriteNew writes a new file through Stage. If one is there, it fails with fs.ErrExist.
func WriteNew(path string, content []byte, mode fs.FileMode) error {
	return staged(path, content, mode, (*Pending).CommitNew)
}

func staged(path string, content []byte, mode fs.FileMode, commit func(*Pending) error) error {
	file, err := Stage(path, mode)
	if err == nil {
		defer file.Discard()
		if _, err = file.Write(content); err == nil {
			err = commit(file)
		}
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Symlink makes or replaces a link.
func Symlink(target, path string) error {
	if have, err := os.Readlink(path); err == nil && have == target {
		return nil
	}
	temporary := path + ".partial"
	_ = os.Remove(temporary)
	if err := os.Symlink(target, temporary); err != nil {
		return err
	}
	return Rename(temporary, path)
}

// Link makes or replaces a hard link.
func Link(target, path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temporary := filepath.Join(dir, "."+filepath.Base(path)+".link")
	_ = os.Remove(temporary)
	defer os.Remove(temporary) // a rename leaves it if both are one file already
	if err := os.Link(target, temporary); err != nil {
		return err
	}
	return Rename(temporary, path)
}

// Remove removes a file for good, if it is there.
func Remove(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// PrivateFolder makes a folder for its owner alone, which git ignores wherever it is.
func PrivateFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := WriteNew(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
