// Package source holds another installer's settings as values that remember where they stand and
// whether an importer used them, so that whatever is left can be listed.
//
// No error or omission made here quotes a value: any of them may be a password.
package source

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rekindle-k8s/rekindle/internal/textfile"
)

const maxFileSize = 16 << 20

// ErrNotText means that a file cannot be an inventory.
var ErrNotText = errors.New("not a text file of up to 16 MiB")

// Pos is a line of a file. Line is zero for the file as a whole.
type Pos struct {
	File string
	Line int
}

// String returns FILE:LINE, or FILE alone.
func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an error that starts with the position.
func (p Pos) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// File is a text file, as UTF-8 with line feeds.
type File struct {
	Path string
	Text string
	// Found is set for a file that was found in a folder. Unlike one that the user named, it may
	// have nothing to do with the cluster.
	Found bool
}

// Read reads a text file. The error is ErrNotText if the file is binary or too large.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err := errors.Join(err, f.Close()); err != nil {
		return File{}, err
	}
	if len(data) > maxFileSize {
		return File{}, Pos{File: path}.Errorf("%w; name the inventory itself", ErrNotText)
	}
	text, fault := textfile.Decode(data)
	switch {
	case fault == nil:
		return File{Path: path, Text: string(text)}, nil
	case fault.Binary:
		return File{}, Pos{path, fault.Line}.Errorf("%w: %s; %s", ErrNotText, fault.Cause, textfile.Remedy)
	}
	return File{}, Pos{path, fault.Line}.Errorf("%s; %s", fault.Cause, textfile.Remedy)
}

// At returns the position of a line of the file.
func (f File) At(line int) Pos { return Pos{f.Path, line} }
