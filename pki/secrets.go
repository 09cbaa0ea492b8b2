package pki

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// A secrets file has rotatedFormat from its first rotation on, since an earlier rekindle would lose keys from it.
	firstFormat, rotatedFormat = 1, 2

	rootName = "rekindle-root"
	caYears  = 30
	seedSize = 32
)

// Chain is a list of CAs. The first signs and all are trusted.
type Chain []KeyPair

// Bundle returns the public certificates in PEM.
func (c Chain) Bundle() string {
	var b strings.Builder
	for _, pair := range c {
		b.WriteString(pair.Cert)
	}
	return b.String()
}

// Signer opens the CA that signs.
func (c Chain) Signer() (*Authority, error) {
	if len(c) == 0 {
		return nil, errors.New("the list of CAs is empty")
	}
	return ParseAuthority(c[0])
}

// Secrets is the content of a secrets file. In every list, the first entry is the one in use.
type Secrets struct {
	Format  int       `json:"format"`
	Cluster string    `json:"cluster"`
	Created time.Time `json:"created"`

	// RootCA signs identities, plans, tombstones and epochs. Its key reaches no node.
	RootCA       Chain `json:"rootCA"`
	KubernetesCA Chain `json:"kubernetesCA"`
	FrontProxyCA Chain `json:"frontProxyCA"`
	EtcdCA       Chain `json:"etcdCA"`
	// ServiceAccountKeys are RSA keys in PEM, since some OIDC consumers accept only RS256.
	ServiceAccountKeys []string `json:"serviceAccountKeys"`
	// EncryptionKeys are 32-byte keys for Secrets at rest.
	EncryptionKeys [][]byte `json:"encryptionKeys"`
	// IdentitySeed is what the nodes' keys are derived from.
	IdentitySeed []byte `json:"identitySeed"`

	Rotation Rotation `json:"rotation,omitzero"`
	// Founder is the fingerprint of the cluster's first root, by which it is known for good.
	Founder string `json:"founder,omitempty"`
	// PlanKeys encrypt the plans that etcd holds. A first-day config must open those, so they change only with the root.
	PlanKeys [][]byte `json:"planKeys,omitempty"`
	// Bridges are the certificate of each Kubernetes CA, signed by the one before, newest first.
	Bridges []string `json:"bridges,omitempty"`
	Retired Retired  `json:"retired,omitzero"`

	// Recipients are the age keys to which Marshal has encrypted the file. age itself does not tell.
	Recipients []string `json:"recipients,omitempty"`
	// PublicBackupKey is set only in what Public returns, which cannot derive it.
	PublicBackupKey string `json:"publicBackupKey,omitempty"`
}

// String keeps the keys out of logs and messages.
func (s Secrets) String() string { return "secrets of cluster " + s.Cluster }

// NewSecrets makes the secrets of a new cluster.
func NewSecrets(cluster string, now time.Time) (*Secrets, error) {
	s := &Secrets{
		Format: firstFormat, Cluster: cluster, Created: now.UTC().Truncate(time.Second),
		EncryptionKeys: [][]byte{randomSeed()}, IdentitySeed: randomSeed(),
	}
	root, rootErr := s.newCA(rootName, ed25519.NewKeyFromSeed(randomSeed()), s.Created)
	accountKey, accountErr := newServiceAccountKey()
	s.RootCA, s.ServiceAccountKeys = Chain{root}, []string{accountKey}
	return s, errors.Join(rootErr, accountErr, s.addCAs("", s.Created))
}

func randomSeed() []byte {
	seed := make([]byte, seedSize)
	_, _ = rand.Read(seed) // documented never to fail
	return seed
}

func (s *Secrets) newCA(name string, key crypto.Signer, now time.Time) (KeyPair, error) {
	t := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{s.Cluster}},
		// A day covers a hardware clock that is kept in local time.
		NotBefore:             s.Created.Add(-24 * time.Hour),
		NotAfter:              now.UTC().AddDate(caYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	cert, err := sign(t, t, key.Public(), key)
	if err != nil {
		return KeyPair{}, err
	}
	keyPEM, err := EncodeKey(key)
	return KeyPair{Cert: cert, Key: keyPEM}, err
}

// Root opens the root key.
func (s *Secrets) Root() (*Root, error) { return s.openRoot(s.RootCA, s.IdentitySeed) }

// NextRoot returns nil unless there is a root that is trusted and not yet used.
func (s *Secrets) NextRoot() (*Root, error) {
	if !s.Rotation.Is(RootKind, TrustPhase) {
		return nil, nil
	}
	return s.openRoot(lastFirst(s.RootCA), s.Rotation.OtherSeed)
}

func (s *Secrets) openRoot(chain Chain, seed []byte) (*Root, error) {
	ca, err := chain.Signer()
	if err != nil {
		return nil, fmt.Errorf("rootCA: %w", err)
	}
	key, ok := ca.key.(ed25519.PrivateKey)
	if !ok {
		return nil, errors.New("rootCA: the key is not Ed25519")
	}
	trust, err := s.Trust()
	return &Root{Trust: trust, cert: ca.cert, key: key, seed: seed}, err
}

// Roots returns the certificates of all roots that the cluster has had.
func (s *Secrets) Roots() Roots {
	return Roots{Founder: s.Founder, Trusted: s.RootCA.Bundle(), Retired: strings.Join(s.Retired.Roots, "")}
}

// Trust returns the public half of the root.
func (s *Secrets) Trust() (*Trust, error) {
	trust, err := s.Roots().Trust()
	if err != nil {
		return nil, fmt.Errorf("rootCA: %w", err)
	}
	return trust, nil
}

// Public returns a copy without any private key.
func (s *Secrets) Public() (*Secrets, error) {
	certificates := func(c Chain) (public Chain) {
		for _, pair := range c {
			public = append(public, KeyPair{Cert: pair.Cert})
		}
		return public
	}
	backups, err := s.BackupRecipient()
	return &Secrets{
		Format: s.Format, Cluster: s.Cluster, Created: s.Created, PublicBackupKey: backups, RootCA: certificates(s.RootCA),
		KubernetesCA: certificates(s.KubernetesCA), FrontProxyCA: certificates(s.FrontProxyCA), EtcdCA: certificates(s.EtcdCA),
		Founder: s.Founder, Retired: Retired{Roots: s.Retired.Roots},
	}, err
}

// IsPublic reports whether this is what Public returns.
func (s *Secrets) IsPublic() bool { return len(s.IdentitySeed) == 0 }

func (s *Secrets) check() error {
	if _, err := s.Root(); err != nil {
		return err
	}
	for _, c := range []struct {
		name  string
		chain Chain
	}{{"kubernetesCA", s.KubernetesCA}, {"frontProxyCA", s.FrontProxyCA}, {"etcdCA", s.EtcdCA}} {
		if _, err := c.chain.Signer(); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	switch {
	case len(s.ServiceAccountKeys) == 0:
		return errors.New("serviceAccountKeys is empty")
	case len(s.EncryptionKeys) == 0 || slices.ContainsFunc(slices.Concat(s.EncryptionKeys, s.Retired.EncryptionKeys), func(key []byte) bool { return len(key) != seedSize }):
		return errors.New("encryptionKeys holds no key, or one that is not 32 bytes long")
	case len(s.IdentitySeed) != seedSize:
		return errors.New("identitySeed is not 32 bytes long")
	}
	return s.Rotation.check(s)
}

// Fingerprints returns a digest of each kind of key, by its name in the file. They give no key away.
func (s *Secrets) Fingerprints() map[string]string {
	return map[string]string{
		"rootCA": fingerprint(s.RootCA), "kubernetesCA": fingerprint(s.KubernetesCA),
		"frontProxyCA": fingerprint(s.FrontProxyCA), "etcdCA": fingerprint(s.EtcdCA),
		"serviceAccountKeys": fingerprint(s.ServiceAccountKeys), "encryptionKeys": fingerprint(s.EncryptionKeys),
		"identitySeed": fingerprint(s.IdentitySeed),
	}
}

func fingerprint[T Chain | []string | [][]byte | []byte](keys T) string {
	text, _ := json.Marshal(keys) // these types always encode
	return fmt.Sprintf("sha256:%x", sha256.Sum256(append([]byte("rekindle keys v1\n"), text...)))
}
