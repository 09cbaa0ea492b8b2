package pki_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"filippo.io/age/agessh"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// history returns the secrets at every step of some rotations, each read back from its file.
func history(rotations ...[]pki.KeyKind) []*pki.Secrets {
	steps := []*pki.Secrets{must.Get(pki.NewSecrets("demo", time.Now()))}
	for _, kinds := range rotations {
		s := must.Get(steps[len(steps)-1].Begin(kinds, time.Now()))
		for range pki.Phases {
			s.Rotation.Done = s.Rotation.Phase() == pki.DropPhase
			steps, s = append(steps, must.Get(pki.ParseSecrets(must.Get(s.Marshal(nil)), ""))), s.Advance(time.Now())
		}
	}
	return steps
}

// accepts reports, for each kind of key, whether one side takes what the other makes.
func accepts(verifier, maker *pki.Secrets) map[pki.KeyKind]bool {
	in := func(verifier, maker pki.Chain) bool { return strings.Contains(verifier.Bundle(), maker[0].Cert) }
	read, _ := verifier.NamedEncryptionKeys()
	written, _ := maker.NamedEncryptionKeys()
	signature := must.Get(must.Get(maker.Root()).Sign("kind", []byte("text")))
	return map[pki.KeyKind]bool{
		pki.EncryptionKind:     strings.Contains(fmt.Sprintf("%#v", read), fmt.Sprintf("%#v", written[0])[len("pki.EncryptionKey"):]),
		pki.ServiceAccountKind: strings.Contains(strings.Join(verifier.ServiceAccountKeys, ""), maker.ServiceAccountKeys[0]),
		pki.CAKind:             in(verifier.KubernetesCA, maker.KubernetesCA) && in(verifier.EtcdCA, maker.EtcdCA) && in(verifier.FrontProxyCA, maker.FrontProxyCA),
		pki.RootKind:           must.Get(verifier.Trust()).Verify("kind", []byte("text"), signature) == nil,
	}
}

func TestNeighbouringStepsWorkTogetherAndOldKeysEnd(t *testing.T) {
	steps := history(pki.KeyKinds, []pki.KeyKind{pki.EncryptionKind, pki.CAKind}, pki.KeyKinds)
	names := map[string][]byte{}
	for i, s := range steps {
		if s.Rotation.Step != i || must.Get(s.Trust()).Fingerprint() != must.Get(steps[0].Trust()).Fingerprint() {
			t.Errorf("step %d calls itself %d, or is another cluster's", i, s.Rotation.Step)
		}
		for _, kind := range pki.KeyKinds {
			if i > 0 && (!accepts(s, steps[i-1])[kind] || !accepts(steps[i-1], s)[kind]) {
				t.Errorf("steps %d and %d cannot run side by side for %s", i-1, i, kind)
			}
		}
		for _, kind := range s.Rotation.Kinds {
			if s.Rotation.Done && accepts(s, steps[i-3])[kind] {
				t.Errorf("step %d still accepts the old %s", i, kind)
			}
		}
		live, retired := s.NamedEncryptionKeys()
		for _, key := range append(live, retired...) {
			if was, known := names[key.Name]; known && !bytes.Equal(was, key.Secret) {
				t.Errorf("at step %d the name %s has passed to another key", i, key.Name)
			}
			names[key.Name] = key.Secret
		}
		if len(live)+len(retired) != len(names) {
			t.Errorf("step %d has lost an encryption key", i)
		}
	}
}

func TestAClientOfAnyEarlierCAStillReachesTheAPI(t *testing.T) {
	steps := history([]pki.KeyKind{pki.CAKind}, []pki.KeyKind{pki.CAKind})
	for i, server := range steps {
		leaf := must.Get(must.Get(server.KubernetesCA.Signer()).Issue(pki.Subject{CommonName: "api", Server: true}, time.Now(), time.Hour))
		for j, client := range steps[:i+1] {
			options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM([]byte(client.KubernetesCA.Bundle()))
			options.Intermediates.AppendCertsFromPEM([]byte(server.ServingChain()))
			if _, err := must.Get(leaf.TLS()).Leaf.Verify(options); err != nil {
				t.Errorf("a client of step %d, at step %d: %v", j, i, err)
			}
		}
	}
}

func TestEveryEarlierUploadOpensAndTheOldSecretsOpenNoLaterOne(t *testing.T) {
	steps := history(pki.KeyKinds, pki.KeyKinds)
	for i, uploader := range steps {
		recipient := must.Get(agessh.ParseRecipient(must.Get(uploader.BackupRecipient())))
		upload := must.Get(io.ReadAll(must.Get(age.EncryptReader(strings.NewReader("snapshot"), recipient))))
		for j, reader := range steps {
			_, err := age.Decrypt(bytes.NewReader(upload), must.Get(reader.BackupIdentities())...)
			if want := reader.Rotation.Number() >= uploader.Rotation.Number(); (err == nil) != want {
				t.Errorf("an upload of step %d, with the secrets of step %d: %v", i, j, err)
			}
		}
	}
}

func TestARotationThatLacksItsKeysIsRefused(t *testing.T) {
	staged := history(pki.KeyKinds)[1]
	for name, damage := range map[string]func(*pki.Secrets){
		"encryption key": func(s *pki.Secrets) { s.EncryptionKeys = s.EncryptionKeys[:1] },
		"bridge":         func(s *pki.Secrets) { s.Bridges = nil },
		"seed":           func(s *pki.Secrets) { s.Rotation.OtherSeed = nil },
		"plan keys":      func(s *pki.Secrets) { s.PlanKeys = nil },
	} {
		s := *staged
		damage(&s)
		if _, err := pki.ParseSecrets(must.Get(s.Marshal(nil)), ""); !strings.Contains(fmt.Sprint(err), "damaged: rotation") {
			t.Errorf("without its %s: %v", name, err)
		}
	}
	if public := string(must.Get(must.Get(staged.Public()).Marshal(nil))); strings.Contains(public, "PRIVATE") || strings.Contains(public, "otherSeed") || strings.Contains(public, "planKeys") {
		t.Errorf("the public half is %s", public)
	}
}
