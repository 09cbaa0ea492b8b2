// Package snapshot saves etcd snapshots on the operator's computer, and reads what one holds.
package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	// sector divides the size of every database, so the remainder shows whether a hash follows.
	sector = 512
	// revisionSize is that of a key in etcd's key bucket: main revision, '_', sub-revision. A
	// deletion has one more byte.
	revisionSize = 8 + 1 + 8
)

// Info is what a snapshot holds.
type Info struct {
	Size     int64 `json:"size"`
	Revision int64 `json:"revision"`
	// CA is the fingerprint of the cluster's CA; it is empty if Rekindle did not run the cluster.
	CA string `json:"ca"`
}

// Inspect checks a snapshot against the SHA-256 at its end, and reads it without changing it.
func Inspect(path string) (Info, error) {
	size, err := verify(path)
	if err != nil {
		return Info{}, err
	}
	info := Info{Size: size}
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err == nil {
		err = errors.Join(db.View(info.read), db.Close())
	}
	if err != nil {
		return Info{}, fmt.Errorf("it is not an etcd database: %w", err)
	}
	return info, nil
}

// Check fails unless the snapshot was made under the CA with a fingerprint.
func (i Info) Check(fingerprint string) error {
	switch i.CA {
	case fingerprint:
		return nil
	case "":
		return errors.New("it names no CA, so it is not of a cluster that Rekindle runs")
	default:
		return fmt.Errorf("it was made under another CA (%q, and this cluster's is %q), whose secrets file is needed to use it", i.CA, fingerprint)
	}
}

func verify(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return 0, err
	}
	size := stat.Size()
	if !stat.Mode().IsRegular() {
		return 0, errors.New("it is not a regular file")
	}
	if size < sector || size%sector != sha256.Size {
		return 0, errors.New("it does not end in etcd's SHA-256: it was cut short, or is not a snapshot")
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, file, size-sha256.Size); err != nil {
		return 0, err
	}
	stored, err := io.ReadAll(file)
	if err != nil {
		return 0, err
	}
	if !bytes.Equal(stored, sum.Sum(nil)) {
		return 0, errors.New("it is corrupt: its content does not match the SHA-256 at its end")
	}
	return size, nil
}

func (i *Info) read(tx *bolt.Tx) error {
	if tx.Size() > i.Size {
		return errors.New("pages are missing")
	}
	keys := tx.Bucket([]byte("key"))
	if keys == nil {
		return errors.New("it has no bucket of keys")
	}
	// Compaction drops deletions, and so perhaps the newest revision.
	if meta := tx.Bucket([]byte("meta")); meta != nil {
		if compacted := meta.Get([]byte("finishedCompactRev")); len(compacted) >= revisionSize {
			i.Revision = int64(binary.BigEndian.Uint64(compacted))
		}
	}
	return keys.ForEach(func(revision, value []byte) error {
		if len(revision) < revisionSize {
			return errors.New("a revision is too short")
		}
		i.Revision = max(i.Revision, int64(binary.BigEndian.Uint64(revision)))
		if !bytes.Contains(value, []byte(nodeapi.KeyCA)) {
			return nil
		}
		var entry mvccpb.KeyValue
		if err := entry.Unmarshal(value); err != nil {
			return err
		}
		if string(entry.Key) == nodeapi.KeyCA {
			i.CA = string(entry.Value) // revisions come in order, and a deletion has no value
		}
		return nil
	})
}
