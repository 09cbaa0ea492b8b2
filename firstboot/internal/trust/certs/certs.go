// Package certs issues and renews a node's component certificates from the CA keys that it holds.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// ReloadWithin is how long a Kubernetes client may go on with a certificate after its file was
// replaced. client-go looks every five minutes.
const ReloadWithin = 5*time.Minute + 30*time.Second

// Authority opens a CA whose key the node holds. A key in the plan counts before it is in place.
func Authority(p *plan.Plan, ca plan.CA) (_ *pki.Authority, err error) {
	key := p.File(ca.KeyPath())
	if key == nil {
		if key, err = os.ReadFile(ca.KeyPath()); err != nil {
			return nil, err
		}
	}
	authority, err := pki.ParseAuthority(pki.KeyPair{Cert: string(p.File(ca.CertPath())), Key: string(key)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w; reimage the machine", ca.KeyPath(), err)
	}
	return authority, nil
}

// Roots returns a CA's public certificates, from the plan.
func Roots(p *plan.Plan, ca plan.CA) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(p.File(ca.CertPath()))
	return pool
}

// IssuedBy reports whether one of a CA's certificates in the plan has signed a leaf, and whether that
// is the one which signs now.
func IssuedBy(leaf *x509.Certificate, p *plan.Plan, ca plan.CA) (trusted, signer bool) {
	all, _ := pki.ParseCertificates(p.File(ca.CertPath())) // then nothing is trusted
	i := slices.IndexFunc(all, func(root *x509.Certificate) bool { return leaf.CheckSignatureFrom(root) == nil })
	return i >= 0, i == 0
}

// Load reads a file that holds a certificate and its key.
func Load(path string) (tls.Certificate, error) { return tls.LoadX509KeyPair(path, path) }

// DropUnreadable removes a certificate file that exists and cannot be used.
func DropUnreadable(path string) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := tls.X509KeyPair(content, content); err != nil {
		slog.Warn("removing a damaged certificate", "path", path, "error", err)
		return os.Remove(path)
	}
	return nil
}

// Ensure issues a certificate unless the one on disk still fits.
func Ensure(want plan.Certificate, issuer *pki.Authority, now time.Time, lifetime time.Duration) error {
	why := "it is missing or unreadable"
	have, loadErr := Load(want.Path)
	if loadErr == nil {
		if why = misfit(have.Leaf, want.Subject, issuer.Certificate(), now, lifetime); why == "" {
			return nil
		}
	}
	pair, err := issuer.Issue(want.Subject, now, lifetime)
	if err != nil {
		return err
	}
	if !errors.Is(loadErr, fs.ErrNotExist) { // as it is at every first boot
		slog.Info("issuing a certificate", "path", want.Path, "why", why)
	}
	pair.Cert += want.Chain
	return durable.Write(want.Path, 0o600, pair.PEM())
}

// misfit says why a certificate must be replaced, if it must.
func misfit(have *x509.Certificate, want pki.Subject, issuer *x509.Certificate, now time.Time, lifetime time.Duration) string {
	left := have.NotAfter.Sub(now)
	switch {
	case have.CheckSignatureFrom(issuer) != nil:
		return "another CA issued it"
	case now.Before(have.NotBefore):
		return "it is not valid yet"
	case left < margin(lifetime) && have.NotAfter.Before(issuer.NotAfter):
		return "it is due for renewal"
	case left > 2*lifetime:
		return "the lifetime was shortened"
	case have.Subject.CommonName != want.CommonName,
		!sameSet(have.Subject.Organization, want.Organizations),
		!sameSet(have.DNSNames, want.DNSNames),
		!slices.EqualFunc(have.IPAddresses, want.Addresses, func(a net.IP, b netip.Addr) bool { return a.Equal(b.AsSlice()) }):
		return "its names have changed"
	}
	return ""
}

// margin is how long before its end a certificate is replaced. A short life gives up more than a
// third, so that programs have the time to read the new one, or to restart in turn.
func margin(lifetime time.Duration) time.Duration {
	return max(lifetime/3, min(lifetime/2, 2*ReloadWithin))
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
