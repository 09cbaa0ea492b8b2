// Package source holds another installer's settings as values that remember where they stand and
// whether an importer used them, so that whatever is left can be listed.
//
// No error or omission made here quotes a value: any of them may be a password.
package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// Read reads a file in any of the encodings and line endings that editors save.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > maxFileSize {
		return File{}, Pos{File: path}.Errorf("%w; name the inventory itself", ErrNotText)
	}
	// Bytes that are not UTF-8, usually in comments, become replacement characters.
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return File{}, Pos{path, 1}.Errorf("%w; save it as UTF-8", ErrNotText)
	}
	text := strings.ToValidUTF8(string(data), "\ufffd")
	return File{Path: path, Text: strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)}, nil
}

// At returns the position of a line of the file.
func (f File) At(line int) Pos { return Pos{f.Path, line} }
