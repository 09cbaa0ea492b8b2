package lab

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Where machines find the registry, and how they log in. The lab has no DNS, so RegistryHostName
// works only through a proxy.
const (
	RegistryHost     = "192.0.2.1:5000"
	RegistryHostIPv6 = "[2001:db8::1]:5000"
	RegistryHostName = registryName + ":5000"
	RegistryUser     = "puller"
	RegistryPassword = `e%mb$r "of' a\fire`

	registryName = "mirror.lab.invalid"
)

const registryConfig = `version: 0.1
storage: {filesystem: {rootdirectory: data}}
auth: {htpasswd: {realm: lab, path: htpasswd}}
http: {addr: ":5000", tls: {certificate: server.pem, key: server.pem}}
`

// A Registry is a real image registry on the switch, with a password and a private CA.
type Registry struct {
	// CA has issued its certificate, and CAPEM is for trustedCAs.
	CA    *pki.Authority
	CAPEM string

	dir    string
	cmd    *exec.Cmd
	client *http.Client
}

// StartRegistry starts the lab's one registry, which is empty. Close it before the lab.
func (l *Lab) StartRegistry(ctx context.Context) (*Registry, error) {
	program, err := parts.Registry(ctx)
	if err != nil {
		return nil, err
	}
	r := &Registry{dir: filepath.Join(l.dir, "registry")}
	if err := r.configure(); err != nil {
		return nil, fmt.Errorf("configuring the registry: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(r.CA.Certificate())
	r.client = &http.Client{Transport: &http.Transport{DialContext: l.Dial, TLSClientConfig: &tls.Config{RootCAs: roots}}}

	log, err := os.Create(filepath.Join(r.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	r.cmd = l.Command(context.WithoutCancel(ctx), program, "serve", "config.yml")
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = r.dir, log, log
	if err := r.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if _, err := r.call(ctx, http.MethodGet, "https://"+RegistryHost+"/v2/", "", nil); err == nil {
			return r, nil
		} else if time.Now().After(deadline) || ctx.Err() != nil {
			r.Close()
			said, _ := r.Log()
			return nil, fmt.Errorf("starting the registry: %w\n%s", err, said)
		}
	}
}

func (r *Registry) configure() error {
	pair, err := selfSigned("the lab's private CA")
	if err != nil {
		return err
	}
	if r.CA, err = pki.ParseAuthority(pair); err != nil {
		return err
	}
	r.CAPEM = pair.Cert
	server, err := r.CA.Issue(pki.Subject{
		CommonName: registryName, DNSNames: []string{registryName}, Server: true,
		Addresses: []netip.Addr{subnets[0].ipv4.Addr(), subnets[0].ipv6.Addr()},
	}, time.Now(), 24*time.Hour)
	if err != nil {
		return err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(RegistryPassword), bcrypt.MinCost)
	e := editor{root: r.dir, err: err}
	e.write("config.yml", registryConfig, 0o600)
	e.write("server.pem", string(server.PEM()), 0o600)
	e.write("htpasswd", RegistryUser+":"+string(hash)+"\n", 0o600)
	return e.err
}

func selfSigned(name string) (pki.KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pki.KeyPair{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyPEM, keyErr := pki.EncodeKey(key)
	return pki.KeyPair{Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), Key: keyPEM}, errors.Join(signErr, keyErr)
}

// Log returns all that the registry has logged, which includes each request.
func (r *Registry) Log() (string, error) {
	text, err := os.ReadFile(filepath.Join(r.dir, "log"))
	return string(text), err
}

// Close stops the registry.
func (r *Registry) Close() {
	r.client.CloseIdleConnections()
	_ = r.cmd.Process.Kill() // fails only if it has ended already
	_ = r.cmd.Wait()
}
