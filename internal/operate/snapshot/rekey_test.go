package snapshot

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/crypto/nacl/secretbox"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestASnapshotOfEveryReleaseLosesOnlyItsOldPlansAndCAs(t *testing.T) {
	releases.Each(t, func(t *testing.T, dir string) {
		first := must.Get(pki.ParseSecrets(releases.Read(t, dir, "operator", "cluster.secrets"), ""))
		today := must.Get(first.Begin(pki.KeyKinds, time.Now())).Advance(time.Now()).Advance(time.Now())
		path := releases.Snapshot(t, dir)
		before := must.Get(Read(path))
		rekeyed := must.Get(durable.Stage(filepath.Join(t.TempDir(), "db"), 0o600))
		defer rekeyed.Discard()
		size := must.Get(Rekey(path, before.Info, today, rekeyed))

		after := must.Get(Read(rekeyed.Name()))
		if after.Size != size || after.Check(must.Get(today.Trust()).Fingerprint()) != nil {
			t.Errorf("got %+v and the size %d", after.Info, size)
		}
		before.Objects["configmaps"]--
		for resource, count := range before.Objects {
			if after.Objects[resource] != count {
				t.Errorf("it has %d %s, want %d", after.Objects[resource], resource, count)
			}
		}
		old, file := must.Get(os.ReadFile(path)), must.Get(os.ReadFile(rekeyed.Name()))
		for _, gone := range []string{nodeapi.KeyPlans, nodeapi.KeyCommitted, "/kube-system/" + ClientCAs + "\x10"} {
			if !bytes.Contains(old, []byte(gone)) || bytes.Contains(file, []byte(gone)) {
				t.Errorf("it never had %q, or still has", gone)
			}
		}
	})
}

// TestRotate has a real API server read the result.
func TestOnlyASecretUnderOneOfOurKeysIsEncryptedAgain(t *testing.T) {
	key := func(name string, fill byte) pki.EncryptionKey {
		return pki.EncryptionKey{Name: name, Secret: bytes.Repeat([]byte{fill}, 32)}
	}
	seal := func(k pki.EncryptionKey) []byte {
		var nonce [24]byte
		return secretbox.Seal(append([]byte(nodeapi.SecretboxPrefix+k.Name+":"), nonce[:]...), []byte("text"), &nonce, (*[32]byte)(k.Secret))
	}
	r := rekeying{keys: []pki.EncryptionKey{key("key10", 2), key("key1", 1)}}
	for _, others := range [][]byte{seal(key("key1", 9)), seal(key("mine", 9)), []byte("in the clear"), []byte(nodeapi.SecretboxPrefix + "key1:short"), nil} {
		if got := must.Get(r.secret(others)); !bytes.Equal(got, others) {
			t.Errorf("%q has become %q", others, got)
		}
	}
	sealed, _ := bytes.CutPrefix(must.Get(r.secret(seal(r.keys[1]))), []byte(nodeapi.SecretboxPrefix+"key10:"))
	if plain, _ := secretbox.Open(nil, sealed[24:], (*[24]byte)(sealed), (*[32]byte)(r.keys[0].Secret)); string(plain) != "text" {
		t.Errorf("today's key opens %q", plain)
	}
}

func TestASnapshotThatIsAheadOfTheSecretsIsRefused(t *testing.T) {
	secrets := &pki.Secrets{Rotation: pki.Rotation{Stage: pki.Stage{Step: 4, ID: "ours"}}}
	for stage, opens := range map[pki.Stage]bool{
		{}: true, {Step: 3, ID: "earlier"}: true, {Step: 6, ID: "ours"}: true, {Step: 4, ID: "given up"}: true,
		{Step: 5, ID: "theirs"}: false, {Step: 8, ID: "later"}: false, {Step: 10, ID: "much later"}: false,
	} {
		if err := (Info{Keys: stage}).CheckKeys(secrets); (err == nil) != opens {
			t.Errorf("%+v: %v", stage, err)
		}
	}
}
