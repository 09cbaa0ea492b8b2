// Package pki holds a cluster's certificate authorities, the certificates that they issue, the
// root key's signatures and the secrets file.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// clockSlack backdates certificates, so that a peer whose clock is a little behind accepts them.
const clockSlack = time.Hour

// KeyPair is a certificate and its private key, both in PEM.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// String keeps the key out of logs and messages.
func (KeyPair) String() string { return "key pair" }

// PEM returns the certificate followed by the key. One file for both can be replaced atomically.
func (k KeyPair) PEM() []byte { return []byte(k.Cert + k.Key) }

// TLS parses the pair and checks that its halves belong together.
func (k KeyPair) TLS() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(k.Cert), []byte(k.Key))
}

// Authority is a CA with its key.
type Authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// ParseAuthority opens a CA. If Cert is a bundle, the key belongs to its first certificate.
func ParseAuthority(pair KeyPair) (*Authority, error) {
	parsed, err := pair.TLS()
	if err != nil {
		return nil, fmt.Errorf("reading a CA: %w", err)
	}
	key, ok := parsed.PrivateKey.(crypto.Signer)
	if !ok || !parsed.Leaf.IsCA {
		return nil, fmt.Errorf("%q is not a CA", parsed.Leaf.Subject.CommonName)
	}
	return &Authority{cert: parsed.Leaf, key: key}, nil
}

// Certificate returns the CA's own certificate.
func (a *Authority) Certificate() *x509.Certificate { return a.cert }

// Subject says whom a certificate is for and what it may be used for.
type Subject struct {
	CommonName    string       `json:"commonName"`
	Organizations []string     `json:"organizations,omitempty"`
	DNSNames      []string     `json:"dnsNames,omitempty"`
	Addresses     []netip.Addr `json:"addresses,omitempty"`
	Server        bool         `json:"server,omitempty"`
	Client        bool         `json:"client,omitempty"`
}

func (s Subject) template() *x509.Certificate {
	t := &x509.Certificate{
		Subject:               pkix.Name{CommonName: s.CommonName, Organization: s.Organizations},
		DNSNames:              s.DNSNames,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	for _, addr := range s.Addresses {
		t.IPAddresses = append(t.IPAddresses, addr.AsSlice())
	}
	if s.Server {
		t.ExtKeyUsage = append(t.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if s.Client {
		t.ExtKeyUsage = append(t.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	return t
}

// Issue makes a key and a certificate for it.
func (a *Authority) Issue(subject Subject, now time.Time, lifetime time.Duration) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, fmt.Errorf("making a key for %s: %w", subject.CommonName, err)
	}
	cert, err := a.Certify(subject, key.Public(), now, lifetime)
	if err != nil {
		return KeyPair{}, err
	}
	keyPEM, err := EncodeKey(key)
	return KeyPair{Cert: cert, Key: keyPEM}, err
}

// Certify makes a certificate, in PEM, for somebody else's key. It never outlives the CA.
func (a *Authority) Certify(subject Subject, key crypto.PublicKey, now time.Time, lifetime time.Duration) (string, error) {
	t := subject.template()
	// Holders renew at a fraction of the validity, so a short one must not be mostly slack.
	t.NotBefore = now.Add(-min(clockSlack, lifetime/10))
	t.NotAfter = now.Add(lifetime)
	if t.NotAfter.After(a.cert.NotAfter) {
		t.NotAfter = a.cert.NotAfter
	}
	return sign(t, a.cert, key, a.key)
}

func sign(template, parent *x509.Certificate, key crypto.PublicKey, signer crypto.Signer) (string, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, signer)
	if err != nil {
		return "", fmt.Errorf("signing the certificate of %s: %w", template.Subject.CommonName, err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), nil
}

// EncodeKey returns a private key as PKCS #8 in PEM.
func EncodeKey(key crypto.Signer) (string, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", fmt.Errorf("encoding a key: %w", err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), nil
}

// ParseCertificates returns the certificates in a PEM text, and fails if there is none.
func ParseCertificates(text []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("reading a certificate: %w", err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("no PEM certificate found")
	}
	return certs, nil
}
