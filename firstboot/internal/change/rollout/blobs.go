package rollout

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A blob is a plan or an index. It is named after its content, and is written before anything names
// it, so that a publication of any size takes effect with one small write. Plans hold passwords, so
// blobs are encrypted, as Secrets are: a snapshot must not give them away.

// chunkSize is well below etcd's limit on a request.
const chunkSize = 512 << 10

func blobOf(ref plan.Ref) string { return fmt.Sprintf("%s-%d", ref.Hash, ref.Serial) }

// ciphers encrypts with its first, and decrypts with any.
type ciphers []cipher.AEAD

func (s *Store) cipher() (all ciphers, err error) {
	keys, err := s.Keys()
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		all = append(all, aead)
	}
	return all, nil
}

func (c ciphers) seal(plain, label []byte) []byte { return c[0].Seal(nil, nil, plain, label) }

// open appends the plain text to a buffer.
func (c ciphers) open(to, sealed, label []byte) (plain []byte, err error) {
	for _, aead := range c {
		if plain, err = aead.Open(to, nil, sealed, label); err == nil {
			break
		}
	}
	return plain, err
}

// putBlob encrypts each chunk by itself, so that two who write one blob at once cannot spoil it.
func (s *Store) putBlob(ctx context.Context, name string, content []byte) error {
	aead, err := s.cipher()
	if err != nil {
		return err
	}
	for i, chunk := range slices.Collect(slices.Chunk(content, chunkSize)) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write(chunk) // a buffer takes all
		_ = packer.Close()
		key := fmt.Sprintf("%s%s/%04d", nodeapi.KeyPlans, name, i)
		if _, err := s.txn(ctx, nil, clientv3.OpPut(key, string(aead.seal(packed.Bytes(), []byte(key))))); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) blob(ctx context.Context, name string) ([]byte, error) {
	aead, err := s.cipher()
	if err != nil {
		return nil, err
	}
	resp, err := s.get(ctx, nodeapi.KeyPlans+name+"/", clientv3.WithPrefix())
	if err != nil {
		return nil, err
	} else if len(resp.Kvs) == 0 {
		return nil, fmt.Errorf("etcd lacks %s%s", nodeapi.KeyPlans, name)
	}
	var packed []byte
	for _, kv := range resp.Kvs {
		if packed, err = aead.open(packed, kv.Value, kv.Key); err != nil {
			return nil, fmt.Errorf("decrypting %s: %w", kv.Key, err)
		}
	}
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(plain, nodeapi.MaxPlan))
}

// sendAtOnce bounds the memory of a node that many ask for large plans. One plan may always go.
const sendAtOnce = 8 << 20

var errBusy = errors.New("it is sending other large plans")

// toSend reads a plan, which counts against sendAtOnce until ctx is done. It fails rather than queue: a
// caller that had waited would have too little time left.
func (s *Store) toSend(ctx context.Context, e Entry) ([]byte, error) {
	s.mu.Lock()
	busy := s.sending > 0 && s.sending+e.Size > sendAtOnce
	if !busy {
		s.sending += e.Size
		context.AfterFunc(ctx, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.sending -= e.Size
		})
	}
	s.mu.Unlock()
	if busy {
		return nil, errBusy
	}
	return s.blob(ctx, blobOf(e.Ref))
}

// sweep deletes the blobs that nothing names, if they were written no later than a revision: a
// publication may be about to name a newer one. Those from before the latest publication go at once,
// since any that was under way then has been refused. It returns the present revision.
func (s *Store) sweep(ctx context.Context, cluster string, olderThan int64) (int64, error) {
	stored, err := s.get(ctx, nodeapi.KeyPlans, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return olderThan, err
	}
	r, published, committed, err := s.all(ctx, cluster)
	if err != nil {
		return olderThan, err
	}
	named := map[string]bool{r.Index: true}
	for _, entries := range []Entries{published, committed} {
		for _, e := range entries {
			named[blobOf(e.Ref)] = named[blobOf(e.Ref)] || !e.Dropped
		}
	}
	for _, kv := range stored.Kvs {
		if strings.HasPrefix(string(kv.Key), nodeapi.KeyPlans+r.Index+"/") {
			olderThan = max(olderThan, kv.ModRevision)
		}
	}
	for _, kv := range stored.Kvs {
		key := string(kv.Key)
		if name, _, _ := strings.Cut(strings.TrimPrefix(key, nodeapi.KeyPlans), "/"); !named[name] && kv.ModRevision <= olderThan {
			if _, err := s.txn(ctx, unchanged(key, kv.ModRevision), clientv3.OpDelete(key)); err != nil {
				return olderThan, err
			}
		}
	}
	return stored.Header.Revision, nil
}

func (s *Store) all(ctx context.Context, cluster string) (r Record, published, committed Entries, err error) {
	if r, err = s.record(ctx, cluster); err == nil {
		published, err = s.published(ctx, r)
	}
	if err == nil {
		committed, err = s.committed(ctx)
	}
	return r, published, committed, err
}
