// Package durable writes files so that a power cut leaves the old content or the new, never a part.
package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Pending is a file that is being written beside its final path.
type Pending struct {
	*os.File
	path string
}

// Create starts a file. The temporary name is fixed, so that crashes leave no growing litter; so
// only one goroutine may write a path at a time.
func Create(path string, mode fs.FileMode) (*Pending, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "."+filepath.Base(path)+".partial"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	pending := &Pending{File: file, path: path}
	if err := file.Chmod(mode); err != nil {
		pending.Discard()
		return nil, err
	}
	return pending, nil
}

// Commit gives the file its name.
func (p *Pending) Commit() error {
	if err := errors.Join(p.Sync(), p.Close()); err != nil {
		return err
	}
	return Rename(p.Name(), p.path)
}

// Discard drops the file, unless it was committed.
func (p *Pending) Discard() {
	_ = p.Close()
	_ = os.Remove(p.Name())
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
	return errors.Join(file.Sync(), file.Close())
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

// stateFormat is the version of every state file.
const stateFormat = 1

type stateFile[T any] struct {
	Format int `json:"format"`
	State  T   `json:"state"`
}

// ErrUnreadable means that a state file exists but cannot be understood.
var ErrUnreadable = errors.New("damaged, or written by a newer firstboot")

// Save writes a state file.
func Save[T any](path string, state T) error {
	content, err := json.Marshal(stateFile[T]{Format: stateFormat, State: state})
	if err != nil {
		return err
	}
	return Write(path, 0o600, append(content, '\n'))
}

// Load reads a state file. A missing one is the zero state.
func Load[T any](path string) (T, error) {
	var file stateFile[T]
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file.State, nil
	} else if err != nil {
		return file.State, err
	}
	if json.Unmarshal(content, &file) != nil || file.Format != stateFormat {
		var zero T
		return zero, fmt.Errorf("%s is %w", path, ErrUnreadable)
	}
	return file.State, nil
}
