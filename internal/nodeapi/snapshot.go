package nodeapi

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
)

// ErrCorruptSnapshot means that a file does not end in the SHA-256 of the rest, as etcd's snapshots do.
var ErrCorruptSnapshot = errors.New("it is cut short or corrupt, or is not an etcd snapshot: its checksum does not match")

// VerifySnapshot checks the checksum at the end of a snapshot file.
func VerifySnapshot(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() <= sha256.Size {
		return ErrCorruptSnapshot
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, file, info.Size()-sha256.Size); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	trailer, err := io.ReadAll(file)
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	if !bytes.Equal(trailer, sum.Sum(nil)) {
		return ErrCorruptSnapshot
	}
	return nil
}
