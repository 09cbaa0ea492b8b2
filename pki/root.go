package pki

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

// Roots are the certificates of a cluster's roots, in PEM.
type Roots struct {
	// Founder is the fingerprint of the first. It may be empty while that is the first of Trusted.
	Founder string `json:"founder,omitempty"`
	Trusted string `json:"trusted"`
	Retired string `json:"retired,omitempty"`
}

// Trust is the public half of the root: what a node checks identities and signatures against.
type Trust struct {
	founder        string
	roots, retired []*x509.Certificate
}

// Trust parses the certificates.
func (r Roots) Trust() (t *Trust, err error) {
	t = &Trust{founder: r.Founder}
	if t.roots, err = ParseCertificates([]byte(r.Trusted)); err == nil && r.Retired != "" {
		t.retired, err = ParseCertificates([]byte(r.Retired))
	}
	if err != nil {
		return nil, err
	}
	if t.founder == "" {
		t.founder = fmt.Sprintf("sha256:%x", sha256.Sum256(t.roots[0].Raw))
	}
	return t, nil
}

// ParseTrust reads the root's certificates from PEM.
func ParseTrust(bundle []byte) (*Trust, error) { return Roots{Trusted: string(bundle)}.Trust() }

// Fingerprint names the cluster by its first root, as "sha256:" and hex digits.
func (t *Trust) Fingerprint() string { return t.founder }

// WithRetired also accepts what retired roots have signed. It is for reading what the cluster itself has
// stored, and never for what a caller brings.
func (t *Trust) WithRetired() *Trust {
	return &Trust{founder: t.founder, roots: slices.Concat(t.roots, t.retired)}
}

// Pool returns the roots for TLS.
func (t *Trust) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, root := range t.roots {
		pool.AddCert(root)
	}
	return pool
}

// Root is the root key. It is safe for concurrent use.
type Root struct {
	*Trust
	cert *x509.Certificate
	key  ed25519.PrivateKey
	seed []byte
}

// String keeps the key out of logs and messages.
func (r *Root) String() string { return "root " + r.Fingerprint() }

// Sign returns a JWS of the payload, with the payload detached. The kind is signed too, so that
// one kind of document cannot pass for another. The same input gives the same signature.
func (r *Root) Sign(kind string, payload []byte) (string, error) {
	options := new(jose.SignerOptions).WithType(jose.ContentType(kind))
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: r.key}, options)
	if err != nil {
		return "", fmt.Errorf("signing a %s: %w", kind, err)
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", fmt.Errorf("signing a %s: %w", kind, err)
	}
	return signed.DetachedCompactSerialize()
}

// ErrNotSigned means that a document does not carry a valid signature of this cluster's root key.
var ErrNotSigned = errors.New("not signed by this cluster's root key")

// Verify checks a signature made by Root.Sign.
func (t *Trust) Verify(kind string, payload []byte, signature string) error {
	signed, err := jose.ParseDetached(signature, payload, []jose.SignatureAlgorithm{jose.EdDSA})
	if err == nil && len(signed.Signatures) == 1 && signed.Signatures[0].Protected.ExtraHeaders[jose.HeaderType] == kind {
		for _, root := range t.roots {
			if signed.DetachedVerify(payload, root.PublicKey) == nil {
				return nil
			}
		}
	}
	return fmt.Errorf("the %s is %w", kind, ErrNotSigned)
}
