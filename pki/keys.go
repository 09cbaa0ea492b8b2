package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file makes the keys of Kubernetes and etcd, and says how those programs know them.

func newServiceAccountKey() (string, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", fmt.Errorf("making the service-account key: %w", err)
	}
	return EncodeKey(key)
}

// addCAs puts a new CA at the end of each chain but the root's.
func (s *Secrets) addCAs(suffix string, now time.Time) error {
	for name, chain := range map[string]*Chain{"kubernetes": &s.KubernetesCA, "front-proxy-ca": &s.FrontProxyCA, "etcd-ca": &s.EtcdCA} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return fmt.Errorf("making the key of %s: %w", name, err)
		}
		ca, err := s.newCA(name+suffix, key, now)
		if err != nil {
			return err
		}
		*chain = with(*chain, ca)
	}
	if len(s.KubernetesCA) == 1 {
		return nil
	}
	bridge, err := crossSign(s.KubernetesCA[len(s.KubernetesCA)-1], s.KubernetesCA[0])
	s.Bridges = slices.Concat([]string{bridge}, s.Bridges)
	return err
}

func crossSign(ca, by KeyPair) (string, error) {
	subject, err := ParseAuthority(ca)
	if err != nil {
		return "", err
	}
	issuer, err := ParseAuthority(by)
	if err != nil {
		return "", err
	}
	template := *subject.cert
	template.SerialNumber, template.NotAfter = nil, issuer.cert.NotAfter
	return sign(&template, issuer.cert, subject.cert.PublicKey, issuer.key)
}

// ServingChain is what follows an API server's certificate, so that a client which knows only an earlier CA
// still accepts it. It gives no earlier CA any rights.
func (s *Secrets) ServingChain() string {
	if s.Rotation.Is(CAKind, TrustPhase) {
		return strings.Join(s.Bridges[1:], "")
	}
	return strings.Join(s.Bridges, "")
}

// EncryptionKey is a key for Secrets at rest. Its name is stored with each Secret, so it never changes.
type EncryptionKey struct {
	Name   string
	Secret []byte
}

// String keeps the key out of logs and messages.
func (k EncryptionKey) String() string { return k.Name }

// NamedEncryptionKeys numbers the keys from the oldest. The first of live encrypts.
func (s *Secrets) NamedEncryptionKeys() (live, retired []EncryptionKey) {
	newestFirst := slices.Concat(s.EncryptionKeys, s.Retired.EncryptionKeys)
	staged := s.Rotation.Is(EncryptionKind, TrustPhase)
	if staged {
		copy(newestFirst, lastFirst(s.EncryptionKeys))
	}
	var all []EncryptionKey
	for i, secret := range newestFirst {
		all = append(all, EncryptionKey{Name: fmt.Sprint("key", len(newestFirst)-i), Secret: secret})
	}
	live, retired = all[:len(s.EncryptionKeys)], all[len(s.EncryptionKeys):]
	if staged {
		live = slices.Concat(live[1:], live[:1])
	}
	return live, retired
}

// TokenKeyID is the "kid" in the tokens that the service-account key in use signs.
func (s *Secrets) TokenKeyID() (string, error) {
	block, _ := pem.Decode([]byte(s.ServiceAccountKeys[0]))
	if block == nil {
		return "", errors.New("serviceAccountKeys holds no key in PEM")
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	key, isRSA := parsed.(*rsa.PrivateKey)
	if err != nil || !isRSA {
		return "", errors.New("serviceAccountKeys holds no RSA key")
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	sum := sha256.Sum256(public)
	return base64.RawURLEncoding.EncodeToString(sum[:]), err
}

// planKeys returns PlanKeys, which until the first rotation the nodes take from the etcd CA's key.
func (s *Secrets) planKeys() ([][]byte, error) {
	if len(s.PlanKeys) > 0 {
		return s.PlanKeys, nil
	}
	key, err := FirstPlanKey([]byte(s.EtcdCA[0].Key))
	return [][]byte{key}, err
}

// FirstPlanKey returns the first of PlanKeys, given the key of the cluster's first etcd CA.
func FirstPlanKey(etcdCAKey []byte) ([]byte, error) {
	block, _ := pem.Decode(etcdCAKey)
	if block == nil {
		return nil, errors.New("it holds no key")
	}
	return hkdf.Key(sha256.New, block.Bytes, nil, "rekindle plans in etcd v1", seedSize)
}
