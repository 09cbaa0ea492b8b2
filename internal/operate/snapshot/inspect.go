// Package snapshot saves etcd snapshots on the operator's computer, and reads what one holds.
package snapshot

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// revisionSize is that of a key in etcd's key bucket: main revision, '_', sub-revision. A deletion
// has one more byte.
const revisionSize = 8 + 1 + 8

// Info is what a snapshot holds.
type Info struct {
	Size     int64 `json:"size"`
	Revision int64 `json:"revision"`
	// CA is the fingerprint of the cluster's CA; it is empty if Rekindle did not run the cluster.
	CA string `json:"ca"`
	// Keys are the latest that a control-plane or etcd node had.
	Keys pki.Stage `json:"keys,omitzero"`
	// Tombstones are by name, and not verified.
	Tombstones map[string]plan.Signed[plan.Tombstone] `json:"-"`
}

// Inspect checks a snapshot against the SHA-256 at its end, and reads it without changing it.
func Inspect(path string) (Info, error) {
	stat, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	if !stat.Mode().IsRegular() {
		return Info{}, errors.New("it is not a regular file")
	}
	if err := nodeapi.VerifySnapshot(path); err != nil {
		return Info{}, err
	}
	info := Info{Size: stat.Size(), Tombstones: map[string]plan.Signed[plan.Tombstone]{}}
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
		if !slices.ContainsFunc([]string{nodeapi.KeyCA, nodeapi.KeyTombstones, nodeapi.KeyCore}, func(key string) bool { return bytes.Contains(value, []byte(key)) }) {
			return nil
		}
		var entry mvccpb.KeyValue
		if err := entry.Unmarshal(value); err != nil {
			return err
		}
		if string(entry.Key) == nodeapi.KeyCA {
			i.CA = string(entry.Value) // revisions come in order, and a deletion has no value
		}
		var core struct {
			Versions plan.Versions `json:"versions"`
		}
		if strings.HasPrefix(string(entry.Key), nodeapi.KeyCore) && json.Unmarshal(entry.Value, &core) == nil && core.Versions.Keys.Step >= i.Keys.Step {
			i.Keys = core.Versions.Keys
		}
		var signed plan.Signed[plan.Tombstone]
		if name, ok := strings.CutPrefix(string(entry.Key), nodeapi.KeyTombstones); ok && json.Unmarshal(entry.Value, &signed) == nil {
			i.Tombstones[name] = signed
		}
		return nil
	})
}
