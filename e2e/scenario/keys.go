package scenario

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/pki"
)

// following returns credentials that go by the secrets file as it is at each handshake, so they outlast a rotation.
func (c *Cluster) following(chain func(*pki.Secrets) pki.Chain, groups ...string) *tls.Config {
	return &tls.Config{
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			secrets, err := c.secrets()
			if err != nil {
				return nil, err
			}
			cert, err := ClientOf(chain(secrets), groups...)
			return &cert, err
		},
		InsecureSkipVerify: true, // RootCAs could not change
		VerifyConnection: func(state tls.ConnectionState) error {
			secrets, err := c.secrets()
			if err != nil {
				return err
			}
			options := x509.VerifyOptions{Roots: x509.NewCertPool(), DNSName: state.ServerName}
			options.Roots.AppendCertsFromPEM([]byte(chain(secrets).Bundle()))
			_, err = state.PeerCertificates[0].Verify(options)
			return err
		},
	}
}

// ClientOf returns a client's certificate from the CA that signs.
func ClientOf(chain pki.Chain, groups ...string) (tls.Certificate, error) {
	ca, err := chain.Signer()
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := ca.Issue(pki.Subject{CommonName: "scenario", Organizations: groups, Client: true}, time.Now(), 24*time.Hour)
	if err != nil {
		return tls.Certificate{}, err
	}
	return pair.TLS()
}

func (c *Cluster) etcdTLS() *tls.Config {
	return c.following(func(s *pki.Secrets) pki.Chain { return s.EtcdCA })
}

func (c *Cluster) adminTLS() *tls.Config {
	return c.following(func(s *pki.Secrets) pki.Chain { return s.KubernetesCA }, "system:masters")
}

// A PodClient is a pod that keeps calling the API with its service account.
type PodClient struct{ worked int }

// UseAPIFromPod starts one on a node.
func (c *Cluster) UseAPIFromPod(node string) *PodClient {
	c.T.Helper()
	c.Kubectl("run", "client", "--image", parts.WorkloadImage, "--image-pull-policy=Never", "--restart=Never",
		"--overrides", `{"spec": {"nodeName": "`+node+`"}}`, "--", "client")
	c.Kubectl("wait", "--for=condition=Ready", "--timeout", Patience.String(), "pod/client")
	return &PodClient{}
}

// KeptAccess requires that the pod has never been refused and has gone on calling. It returns the longest gap since the last call of it.
func (c *Cluster) KeptAccess(p *PodClient) time.Duration {
	c.T.Helper()
	var worked, refused int
	var seconds float64
	c.Eventually("the pod reports", func(ctx context.Context) error {
		out, err := c.TryKubectl(ctx, "exec", "client", "--", "/workload", "get", "http://127.0.0.1:8080")
		if err == nil {
			_, err = fmt.Sscan(out, &worked, &refused, &seconds)
		}
		return err
	})
	c.Logf("the pod's calls: %d have worked, %d were refused, and the longest gap was %.1f s", worked, refused, seconds)
	if refused > 0 || worked <= p.worked {
		c.T.Fatalf("the pod has lost its access:\n%s", c.Kubectl("logs", "client", "--tail=5"))
	}
	p.worked = worked
	return time.Duration(seconds * float64(time.Second))
}
