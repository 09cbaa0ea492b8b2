package pki_test

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

var created = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func TestIdentitiesAreDerivedAndLastAsLongAsTheCA(t *testing.T) {
	secrets := must.Get(pki.NewSecrets("demo", created))
	reopened := must.Get(pki.ParseSecrets(must.Get(secrets.Marshal(nil)), ""))
	id := pki.Identity{Name: "cp-1", Generation: 1, Roles: []pki.Role{pki.Etcd}}
	first, again := must.Get(must.Get(secrets.Root()).Identity(id)), must.Get(must.Get(reopened.Root()).Identity(id))
	if first != again {
		t.Error("the same secrets gave two identities")
	}
	cert := must.Get(first.TLS()).Leaf
	if got, ok := pki.IdentityOf(cert); !ok || !reflect.DeepEqual(got, id) {
		t.Errorf("the certificate names %+v, want %+v", got, id)
	}
	if _, err := cert.Verify(x509.VerifyOptions{Roots: must.Get(secrets.Root()).Pool(), CurrentTime: created.AddDate(29, 0, 0)}); err != nil {
		t.Errorf("after 29 years: %v", err)
	}
	id.Generation++
	if next := must.Get(must.Get(secrets.Root()).Identity(id)); next.Key == first.Key {
		t.Error("the next generation has the same key")
	}
}

func TestASignatureBindsKindPayloadAndRoot(t *testing.T) {
	root, other := must.Get(must.Get(pki.NewSecrets("a", created)).Root()), must.Get(must.Get(pki.NewSecrets("a", created)).Root())
	signature := must.Get(root.Sign("record", []byte("text")))
	if err := root.Verify("record", []byte("text"), signature); err != nil {
		t.Fatal(err)
	}
	for name, err := range map[string]error{
		"another kind":    root.Verify("tombstone", []byte("text"), signature),
		"another payload": root.Verify("record", []byte("test"), signature),
		"another root":    other.Verify("record", []byte("text"), signature),
		"no signature":    root.Verify("record", []byte("text"), ""),
	} {
		if !errors.Is(err, pki.ErrNotSigned) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestACertificateNeverOutlivesItsCA(t *testing.T) {
	ca := must.Get(must.Get(pki.NewSecrets("demo", created)).EtcdCA.Signer())
	pair := must.Get(ca.Issue(pki.Subject{CommonName: "etcd", Addresses: []netip.Addr{netip.MustParseAddr("2001:db8::1")}, Server: true}, created, 99*365*24*time.Hour))
	cert := must.Get(pair.TLS()).Leaf
	if !cert.NotAfter.Equal(ca.Certificate().NotAfter) || cert.VerifyHostname("2001:db8::1") != nil {
		t.Errorf("it ends %s and names %v", cert.NotAfter, cert.IPAddresses)
	}
}

func TestEncryptedSecrets(t *testing.T) {
	secrets, key := must.Get(pki.NewSecrets("demo", created)), must.Get(age.GenerateX25519Identity())
	file := must.Get(secrets.Marshal([]string{key.Recipient().String()}))
	if bytes.Contains(file, []byte("PRIVATE KEY")) || !pki.IsEncrypted(file) {
		t.Fatal("the file is not encrypted")
	}
	if _, err := pki.ParseSecrets(file, ""); !errors.Is(err, pki.ErrEncrypted) {
		t.Errorf("without a key: %v", err)
	}
	if _, err := pki.ParseSecrets(file, must.Get(age.GenerateX25519Identity()).String()); err == nil {
		t.Error("another key opened it")
	}
	secrets.Recipients = []string{key.Recipient().String()}
	if got := must.Get(pki.ParseSecrets(bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")), key.String())); !reflect.DeepEqual(got, secrets) {
		t.Error("the secrets changed on the way")
	}
	if _, err := secrets.Marshal([]string{key.String()}); err == nil || strings.Contains(err.Error(), key.String()) {
		t.Errorf("a private key as a recipient: %v", err)
	}
}

func TestDamagedSecretsAreNamedAndNeverQuoted(t *testing.T) {
	secrets := must.Get(pki.NewSecrets("demo", created))
	file := string(must.Get(secrets.Marshal(nil)))
	mixed := *secrets
	mixed.EtcdCA = pki.Chain{{Cert: secrets.EtcdCA[0].Cert, Key: secrets.KubernetesCA[0].Key}}
	for want, text := range map[string]string{
		"damaged":              file[:len(file)/2],
		"not a secrets file":   "",
		"needs a newer":        strings.Replace(file, `"format": 1`, `"format": 3`, 1),
		"etcdCA: reading a CA": string(must.Get(mixed.Marshal(nil))),
	} {
		if _, err := pki.ParseSecrets([]byte(text), ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "BEGIN") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if shown := fmt.Sprintf("%v %+v %v", secrets, secrets.EtcdCA, must.Get(secrets.Root())); strings.Contains(shown, "KEY") {
		t.Errorf("printing shows a key: %s", shown)
	}
}
