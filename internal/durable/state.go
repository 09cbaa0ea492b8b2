package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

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
