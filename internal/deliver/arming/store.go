package arming

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"

	"github.com/rekindle-k8s/rekindle/internal/durable"
)

const (
	folderName = "armed"
	suffix     = ".json"
	// servingName is locked by each running "rekindle serve".
	servingName = ".serving"
)

// Store keeps armings in an output folder, one file for each node. It is safe for concurrent use,
// also by several processes.
type Store struct {
	out, dir string
	// mu keeps all goroutines but one from each blocking a thread on the folder's lock.
	mu sync.Mutex
}

// In returns the store of an output folder.
func In(out string) *Store { return &Store{out: out, dir: filepath.Join(out, folderName)} }

// Get returns a node's arming, which is zero if it has none.
func (s *Store) Get(node string) (a Arming, err error) {
	err = s.locked(func() error {
		a, err = s.read(node)
		return err
	})
	return a, err
}

// All returns the armings by node. One that cannot be read arms nothing, and is left out.
func (s *Store) All() (map[string]Arming, error) {
	all := map[string]Arming{}
	return all, s.locked(func() error {
		entries, err := os.ReadDir(s.dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		for _, entry := range entries {
			if node, ok := strings.CutSuffix(entry.Name(), suffix); ok {
				if a, err := s.read(node); err == nil {
					all[node] = a
				}
			}
		}
		return err
	})
}

// Put arms a node, in place of any earlier arming.
func (s *Store) Put(node string, a Arming) error {
	if err := s.prepare(); err != nil {
		return err
	}
	return s.locked(func() error { return s.write(node, a) })
}

// Change applies a rule to a node's arming, and returns once the outcome is on disk.
func (s *Store) Change(node string, rule func(*Arming) error) (a Arming, err error) {
	err = s.locked(func() error {
		if a, err = s.read(node); err != nil {
			return err
		}
		before := a
		if err := rule(&a); err != nil || reflect.DeepEqual(a, before) {
			return err
		}
		return s.write(node, a)
	})
	return a, err
}

// Cancel removes a node's arming, and returns what it was.
func (s *Store) Cancel(node string) (a Arming, err error) {
	err = s.locked(func() error {
		a, _ = s.read(node) // a damaged one goes too
		if err := os.Remove(s.path(node)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	return a, err
}

// Serve marks the store as served, until stop is called or the process ends.
func (s *Store) Serve() (stop func(), err error) {
	if err := s.prepare(); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(s.dir, servingName), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(adopt(f.Name(), s.out), durable.LockShared(f)); err != nil {
		f.Close()
		return nil, fmt.Errorf("locking %s: %w", f.Name(), err)
	}
	return func() { f.Close() }, nil
}

// Served reports whether a "rekindle serve" runs on the store.
func (s *Store) Served() bool {
	f, err := os.Open(filepath.Join(s.dir, servingName))
	if err != nil {
		return false
	}
	defer f.Close()
	return durable.Locked(f)
}

func (s *Store) path(node string) string { return filepath.Join(s.dir, node+suffix) }

func (s *Store) prepare() error {
	if err := os.Mkdir(s.dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("making the folder of armings: %w", err)
	}
	return adopt(s.dir, s.out)
}

func (s *Store) locked(work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir, err := os.Open(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return work() // nothing was ever armed, so nothing is written
	} else if err != nil {
		return fmt.Errorf("reading the armings: %w", err)
	}
	defer dir.Close()
	if err := durable.Lock(dir); err != nil {
		return fmt.Errorf("locking %s: %w; keep the output folder on a local disk", s.dir, err)
	}
	return work()
}

func (s *Store) read(node string) (Arming, error) {
	var a Arming
	data, err := os.ReadFile(s.path(node))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return a, nil
	case err != nil:
		return a, err
	case json.Unmarshal(data, &a) != nil || a.Format != format:
		return Arming{}, fmt.Errorf("%s is damaged, or was written by a newer rekindle", s.path(node))
	}
	return a, nil
}

func (s *Store) write(node string, a Arming) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	if err := durable.Replace(s.path(node), append(data, '\n'), 0o600); err != nil {
		return err
	}
	return adopt(s.path(node), s.out)
}
