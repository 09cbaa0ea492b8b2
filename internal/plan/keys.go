package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Until a cluster's first rotation, a node's keys are those of its config. From then on every plan brings them.

// keyPaths are the files that a plan's Keys can replace.
var keyPaths = []string{KubernetesCA.KeyPath(), FrontProxyCA.KeyPath(), EtcdCA.KeyPath(), ServiceAccountKeyPath, EncryptionConfigPath}

// Keys is zero in a plan from before the first rotation.
type Keys struct {
	pki.Stage
	// Kinds are those of the latest rotation.
	Kinds []pki.KeyKind `json:"kinds"`
	Roots pki.Roots     `json:"roots"`
	// TokenKey is set while pods must get tokens that the key with this ID has signed.
	TokenKey string `json:"tokenKey,omitempty"`
	// Digests holds the SHA-256, in hex, of each file in the box, by its path.
	Digests map[string]string `json:"digests,omitempty"`
	// Box holds PrivateKeys, encrypted to the identity that the node shows under this plan.
	Box []byte `json:"box"`
}

// PrivateKeys are what only one node may read.
type PrivateKeys struct {
	Files []File `json:"files,omitempty"`
	// PlanKeys are for nodes that reach etcd.
	PlanKeys [][]byte `json:"planKeys,omitempty"`
	// NextIdentity, a certificate and its key, is the one that the next plan's box is for.
	NextIdentity string `json:"nextIdentity,omitempty"`
}

const boxFormat = "rekindle-keys-v1\n"

// Lock fills the box. The same input gives the same bytes, so a plan's hash stays as it is.
func (k *Keys) Lock(private PrivateKeys, identity []byte) error {
	k.Digests = map[string]string{}
	for _, file := range private.Files {
		k.Digests[file.Path] = fmt.Sprintf("%x", sha256.Sum256(file.Content))
	}
	plain, err := json.Marshal(private)
	if err != nil {
		return err
	}
	salt := sha256.Sum256(plain)
	key, err := oneKey(identity, salt[:], boxFormat)
	if err != nil {
		return err
	}
	aead, nonce, err := oneUse(key)
	if err != nil {
		return err
	}
	k.Box = aead.Seal(salt[:], nonce, plain, nil)
	return nil
}

// ErrOtherIdentity means that a box does not open.
var ErrOtherIdentity = errors.New("its keys are encrypted to an identity that this machine does not have")

// Unlock is the reverse of Lock.
func (k Keys) Unlock(identity []byte) (private PrivateKeys, err error) {
	salt := k.Box[:min(len(k.Box), sha256.Size)]
	key, err := oneKey(identity, salt, boxFormat)
	if err != nil {
		return private, err
	}
	aead, nonce, err := oneUse(key)
	if err != nil {
		return private, err
	}
	plain, err := aead.Open(nil, nonce, k.Box[len(salt):], nil)
	if err != nil {
		return private, ErrOtherIdentity
	}
	err = json.Unmarshal(plain, &private)
	return private, err
}

// File returns the content of one of the plan's files, or nil.
func (p *Plan) File(path string) Content {
	if i := slices.IndexFunc(p.Files, func(f File) bool { return f.Path == path }); i >= 0 {
		return p.Files[i].Content
	}
	return nil
}

// Outline is Hash without all that comes from the secrets file. It changes with the cluster file and not
// with a rotation, and anybody who has the cluster file can work it out.
func (p *Plan) Outline(firstboot string) string {
	fromSecrets := append([]string{KubernetesCA.CertPath(), FrontProxyCA.CertPath(), EtcdCA.CertPath(), ClientCAPath, SigningCAPath}, keyPaths...)
	bare := *p
	bare.SignedRecord, bare.Keys = Signed[Record]{}, Keys{}
	bare.Files = slices.DeleteFunc(slices.Clone(p.Files), func(f File) bool { return slices.Contains(fromSecrets, f.Path) })
	bare.Certificates = slices.Clone(p.Certificates)
	for i := range bare.Certificates {
		bare.Certificates[i].Chain = ""
	}
	if p.Snapshots != nil && p.Snapshots.Bucket != nil {
		schedule, bucket := *p.Snapshots, *p.Snapshots.Bucket
		bare.Snapshots, schedule.Bucket, bucket.Recipient = &schedule, &bucket, ""
	}
	sum := sha256.New()
	sum.Write([]byte(firstboot))
	_ = json.NewEncoder(sum).Encode(bare) // a plan was read from JSON, or is about to become it
	return hex.EncodeToString(sum.Sum(nil))
}

// NewestKeys returns the node that is furthest on. Its name is empty if there is none.
func NewestKeys(nodes map[string]Versions) (name string, newest pki.Stage) {
	for node, v := range nodes {
		if name == "" || v.Keys.Step > newest.Step || v.Keys.Step == newest.Step && node < name {
			name, newest = node, v.Keys
		}
	}
	return name, newest
}

// RetiredKeysRemedy is for a cluster that was founded anew from configs older than a rotation.
const RetiredKeysRemedy = "`rekindle recover --snapshot FILE` or `--empty` gives the nodes today's keys; " +
	"to keep what the cluster holds now, take that snapshot with `rekindle snapshot`"

// CheckKeys returns an error unless some keys can follow those of the nodes.
func CheckKeys(running map[string]Versions, target pki.Stage) error {
	switch name, newest := NewestKeys(running); {
	case name == "":
	case target.Step < newest.Step:
		return fmt.Errorf("%s has later keys, so these were made with an old copy of the secrets file; get the one that `rekindle rotate` last wrote", name)
	case target.Step > newest.Step+1:
		return errors.New("the cluster runs on keys that were retired, as it does when it is founded anew from old configs; " + RetiredKeysRemedy)
	// New keys that no node uses yet can be replaced.
	case target.Number() == newest.Number() && target.ID != newest.ID && target.Phase() != pki.TrustPhase:
		return fmt.Errorf("%s has the keys of a rotation that was begun with another copy of the secrets file; get that copy", name)
	}
	return nil
}
