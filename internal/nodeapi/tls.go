package nodeapi

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Credentials are what either end of the node API needs.
type Credentials struct {
	Trust *pki.Trust
	// Certificate is an identity, or the operator's.
	Certificate tls.Certificate
	// Created is when the cluster's secrets were made.
	Created time.Time
	// Clone is the machine's own name, if the certificate is a pool's.
	Clone string
	// By says who uses the operator's certificate, for the nodes' logs. Nothing proves it.
	By string
}

// now is never earlier than the cluster, so that a node with a dead clock can still say so.
func (c Credentials) now() time.Time {
	if now := time.Now(); now.After(c.Created) {
		return now
	}
	return c.Created
}

// ServerTLS admits identities and the operator.
func (c Credentials) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{c.Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    c.Trust.Pool(),
		Time:         c.now,
	}
}

func (c Credentials) clientTLS(name string) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{c.Certificate},
		RootCAs:      c.Trust.Pool(),
		ServerName:   pki.NodeServerName,
		Time:         c.now,
		// This runs before a request is sent, so none ever reaches the wrong node.
		VerifyConnection: func(state tls.ConnectionState) error {
			id, ok := pki.IdentityOf(state.PeerCertificates[0])
			if !ok || (name != "" && id.Name != name) {
				return &WrongNodeError{Want: name, Got: id}
			}
			return nil
		},
	}
}

// asForeign recognises the certificate of another cluster's node.
func asForeign(err error) (*ForeignError, bool) {
	failed, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok || len(failed.UnverifiedCertificates) == 0 {
		return nil, false
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](failed.Err); !unknown {
		return nil, false
	}
	cert := failed.UnverifiedCertificates[0]
	id, ok := pki.IdentityOf(cert)
	return &ForeignError{Cluster: strings.Join(cert.Issuer.Organization, ","), Node: id.Name}, ok
}
