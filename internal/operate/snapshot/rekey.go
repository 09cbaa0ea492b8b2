package snapshot

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"golang.org/x/crypto/nacl/secretbox"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/pki"
)

// ClientCAs is the ConfigMap in kube-system from which extension API servers learn whom to trust.
// Kubernetes adds CAs to it, and takes none out before it has expired.
const ClientCAs = "extension-apiserver-authentication"

// CheckKeys fails if the snapshot may need keys that the secrets lack.
func (i Info) CheckKeys(secrets *pki.Secrets) error {
	if own := secrets.Rotation; i.Keys.ID != own.ID && i.Keys.Number() >= own.Number() && i.Keys.Step > 0 && (i.Keys.Phase() != pki.TrustPhase || i.Keys.Number() > own.Number()+1) {
		return errors.New("it is from after a rotation that this secrets file does not know; get the one that `rekindle rotate` last wrote")
	}
	return nil
}

// Rekey writes a snapshot again as if today's keys had always been the cluster's, so that no node needs a retired
// one. It makes a new database, since the free pages of a changed one would keep what the old keys open.
func Rekey(path string, info Info, secrets *pki.Secrets, to *durable.Pending) (size int64, err error) {
	r := rekeying{dropPlans: info.Keys != secrets.Rotation.Stage}
	live, retired := secrets.NamedEncryptionKeys()
	r.keys = slices.Concat(live, retired)
	if r.tokenKey, err = secrets.TokenKeyID(); err != nil {
		return 0, err
	}
	source, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return 0, err
	}
	defer source.Close()
	target, err := bolt.Open(to.Name(), 0, &bolt.Options{Timeout: time.Second, NoSync: true})
	if err != nil {
		return 0, err
	}
	err = source.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error { return r.copyBucket(name, bucket, target) })
	})
	if err := errors.Join(err, target.Close()); err != nil {
		return 0, err
	}
	sum := sha256.New()
	if size, err = io.Copy(sum, to); err == nil {
		_, err = to.Write(sum.Sum(nil))
	}
	return size + sha256.Size, err
}

type rekeying struct {
	// keys are all that the cluster has had. The first encrypts.
	keys     []pki.EncryptionKey
	tokenKey string
	// dropPlans is true if the snapshot's plans hold other keys. The nodes commit their own again.
	dropPlans bool
}

// bytesAtOnce bounds a transaction, which is held in memory.
const bytesAtOnce = 32 << 20

func (r rekeying) copyBucket(name []byte, from *bolt.Bucket, to *bolt.DB) error {
	cursor := from.Cursor()
	key, value := cursor.First()
	for {
		err := to.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists(name)
			for written := 0; err == nil && key != nil && written < bytesAtOnce; key, value = cursor.Next() {
				if string(name) == "key" {
					value, err = r.revision(value)
				}
				if written += len(value); err == nil && value != nil {
					bucket.FillPercent = 1 // the keys come in order
					err = bucket.Put(key, value)
				}
			}
			return err
		})
		if err != nil || key == nil {
			return err
		}
	}
}

// revision returns nil for one that is left out.
func (r rekeying) revision(value []byte) ([]byte, error) {
	var entry mvccpb.KeyValue
	if err := entry.Unmarshal(value); err != nil {
		return nil, err
	}
	key := string(entry.Key)
	under := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	switch {
	case key == "/registry/configmaps/kube-system/"+ClientCAs,
		r.dropPlans && slices.ContainsFunc([]string{nodeapi.KeyRollout, nodeapi.KeyPlans, nodeapi.KeyCommitted, nodeapi.KeyCore}, under):
		return nil, nil
	case !under(nodeapi.KeySecrets):
		return value, nil
	}
	var err error
	if entry.Value, err = r.secret(entry.Value); err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", strings.TrimPrefix(key, nodeapi.KeySecrets), err)
	}
	return entry.Marshal()
}

// secret leaves one as it is that a key of the user's own has encrypted.
// Kubernetes stores the key's name, a colon, the nonce and the box.
func (r rekeying) secret(stored []byte) ([]byte, error) {
	const nonceSize = 24
	for _, key := range r.keys {
		sealed, found := bytes.CutPrefix(stored, []byte(nodeapi.SecretboxPrefix+key.Name+":"))
		if !found || len(sealed) < nonceSize {
			continue
		}
		plain, ours := secretbox.Open(nil, sealed[nonceSize:], (*[nonceSize]byte)(sealed), (*[32]byte)(key.Secret))
		if !ours {
			break
		}
		next, err := withoutOldToken(plain, r.tokenKey)
		if err != nil {
			return nil, err
		}
		var nonce [nonceSize]byte
		_, _ = rand.Read(nonce[:]) // documented never to fail
		return secretbox.Seal(append([]byte(nodeapi.SecretboxPrefix+r.keys[0].Name+":"), nonce[:]...), next, &nonce, (*[32]byte)(r.keys[0].Secret)), nil
	}
	return stored, nil
}

// withoutOldToken empties a long-lived token that another key has signed. The controller manager then issues it again.
func withoutOldToken(stored []byte, keyID string) ([]byte, error) {
	const magic = "k8s\x00"
	var wrapper runtime.Unknown
	var secret corev1.Secret
	body, isProtobuf := bytes.CutPrefix(stored, []byte(magic))
	if !isProtobuf || wrapper.Unmarshal(body) != nil || secret.Unmarshal(wrapper.Raw) != nil || secret.Type != corev1.SecretTypeServiceAccountToken {
		return stored, nil
	}
	if token, issued := pki.ParseToken(secret.Data[corev1.ServiceAccountTokenKey]); !issued || token.KeyID == keyID {
		return stored, nil
	}
	delete(secret.Data, corev1.ServiceAccountTokenKey)
	var err error
	if wrapper.Raw, err = secret.Marshal(); err == nil {
		body, err = wrapper.Marshal()
	}
	return append([]byte(magic), body...), err
}
