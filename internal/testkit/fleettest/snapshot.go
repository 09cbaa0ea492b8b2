package fleettest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// Snapshot returns a small etcd snapshot at a revision, made under the CA with a fingerprint, or
// under none.
func Snapshot(t *testing.T, fingerprint string, revision uint64, tombstones ...plan.Signed[plan.Tombstone]) []byte {
	t.Helper()
	// The second entry only mentions the CA's key.
	entries := map[uint64]mvccpb.KeyValue{revision: {Key: []byte("/registry/configmaps/notes"), Value: []byte(nodeapi.KeyCA)}}
	if fingerprint != "" {
		entries[2] = mvccpb.KeyValue{Key: []byte(nodeapi.KeyCA), Value: []byte(fingerprint)}
	}
	for i, signed := range tombstones {
		var grave plan.Tombstone
		if err := json.Unmarshal(signed.Payload, &grave); err != nil {
			t.Fatal(err)
		}
		entries[3+uint64(i)] = mvccpb.KeyValue{Key: []byte(nodeapi.KeyTombstones + grave.Name), Value: must.Get(json.Marshal(signed))}
	}
	path := filepath.Join(t.TempDir(), "db")
	db := must.Get(bolt.Open(path, 0o600, &bolt.Options{NoSync: true}))
	err := db.Update(func(tx *bolt.Tx) (err error) {
		keys := must.Get(tx.CreateBucket([]byte("key")))
		for main, entry := range entries {
			key := binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, main), '_'), 0)
			err = errors.Join(err, keys.Put(key, must.Get(entry.Marshal())))
		}
		return err
	})
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	content := must.Get(os.ReadFile(path))
	sum := sha256.Sum256(content)
	return append(content, sum[:]...)
}
