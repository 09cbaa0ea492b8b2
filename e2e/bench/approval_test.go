//go:build e2e

package bench

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcertificatesv1 "k8s.io/client-go/kubernetes/typed/certificates/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const filers = 1000

// A simulated node has an identity, a record, a key and an address of its own, as a real one has.
type simulated struct {
	address  netip.Addr
	identity tls.Certificate
	key      string // the digest that it vouches for
	csr      *certificatesv1.CertificateSigningRequest
	api      typedcertificatesv1.CertificateSigningRequestInterface
}

func TestApproval(t *testing.T) {
	c := scenario.StartBaked(t, `nodes: [{name: cp-1, roles: [control-plane], address: 192.0.2.11/24}]`)
	c.Must(c.Lab.Command(t.Context(), "ip", "route", "add", "local", simulatedRange, "dev", "lo").Run())
	var all []*simulated
	for i := range *rounds * 2 * filers {
		all = append(all, simulate(c, i))
	}
	answerCallBacks(c, all)

	admin := csrClient(c, nil)
	var ours, theirs series
	for round := range *rounds {
		// Each crowd is new, so that both pay for its handshakes.
		nodes, others := all[2*round*filers:][:filers], all[(2*round+1)*filers:][:filers]
		ours = append(ours, untilIssued(c, admin, func(ctx context.Context) error {
			return lab.Each(nodes, func(n *simulated) error {
				_, err := n.file(ctx)
				return err
			})
		}))
		c.Exec("cp-1", "systemctl stop "+plan.FirstbootUnit)
		theirs = append(theirs, untilIssued(c, admin, func(ctx context.Context) error {
			return lab.Each(others, func(n *simulated) error { return fileApproved(ctx, admin, n) })
		}))
		c.Exec("cp-1", "systemctl start "+plan.FirstbootUnit)
		c.Joined()
	}
	compare(fmt.Sprintf("approval, %d nodes", filers), ours, "controller-manager", theirs)
	report("approval, certificates a second: rekindle %.0f, controller-manager %.0f", filers/ours.median(), filers/theirs.median())
}

func simulate(c *scenario.Cluster, i int) *simulated {
	n := &simulated{address: simulatedAddress(i)}
	id := pki.Identity{Name: fmt.Sprintf("simulated-%d", i), Generation: 1, Roles: []pki.Role{pki.Worker}}
	root, err := c.Secrets().Root()
	c.Must(err)
	pair, err := root.Identity(id)
	c.Must(err)
	n.identity, err = pair.TLS()
	c.Must(err)
	n.api = csrClient(c, pair.PEM())

	signed, err := plan.Sign(root, plan.Record{Identity: id, Addresses: []netip.Addr{n.address}})
	c.Must(err)
	record, err := json.Marshal(signed)
	c.Must(err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.Must(err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	c.Must(err)
	digest := sha256.Sum256(public)
	n.key = hex.EncodeToString(digest[:])
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "system:node:" + id.Name, Organization: []string{"system:nodes"}},
	}, key)
	c.Must(err)
	n.csr = &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: id.Name, Annotations: map[string]string{plan.RecordAnnotation: string(record)}},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}
	return n
}

// csrClient has a connection of its own, for an identity or else for an administrator.
func csrClient(c *scenario.Cluster, identity []byte) typedcertificatesv1.CertificateSigningRequestInterface {
	if identity == nil {
		ca, err := c.Secrets().KubernetesCA.Signer()
		c.Must(err)
		pair, err := ca.Issue(pki.Subject{CommonName: "bench", Organizations: []string{"system:masters"}, Client: true}, time.Now(), time.Hour)
		c.Must(err)
		identity = pair.PEM()
	}
	return typedcertificatesv1.NewForConfigOrDie(&rest.Config{
		Host: plan.Peer{Address: c.Address("cp-1")}.URL(plan.APIServerPort), QPS: -1, Dial: c.Lab.Dial,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(c.Secrets().KubernetesCA.Bundle()), CertData: identity, KeyData: identity},
	}).CertificateSigningRequests()
}

// answerCallBacks serves the node API's vouch route as whichever node was dialled.
func answerCallBacks(c *scenario.Cluster, nodes []*simulated) {
	byAddress := map[netip.Addr]*simulated{}
	for _, n := range nodes {
		byAddress[n.address] = n
	}
	dialled := func(local net.Addr) *simulated {
		return byAddress[netip.MustParseAddrPort(local.String()).Addr().Unmap()]
	}
	trust, err := pki.ParseTrust([]byte(c.Secrets().RootCA.Bundle()))
	c.Must(err)
	mux := http.NewServeMux()
	mux.HandleFunc(string(nodeapi.RouteVouch), func(w http.ResponseWriter, r *http.Request) {
		var query nodeapi.VouchQuery
		local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		mine := json.NewDecoder(r.Body).Decode(&query) == nil && query.Key == dialled(local).key
		_ = json.NewEncoder(w).Encode(nodeapi.Vouch{Mine: mine}) // the approver asks again
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, TLSConfig: &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trust.Pool(),
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &dialled(hello.Conn.LocalAddr()).identity, nil
		},
	}}
	listener, err := c.Lab.Listen(plan.NodeAPIPort)
	c.Must(err)
	go func() { _ = server.ServeTLS(listener, "", "") }() // ends with Close
	c.T.Cleanup(func() { server.Close() })
}

// fileApproved leaves only the signing to do.
func fileApproved(ctx context.Context, admin typedcertificatesv1.CertificateSigningRequestInterface, n *simulated) error {
	csr, err := n.file(ctx)
	if err != nil {
		return err
	}
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	_, err = admin.UpdateApproval(ctx, csr.Name, csr, metav1.UpdateOptions{})
	return err
}

// file tries again as a node does, since a thousand handshakes at once can time out.
func (n *simulated) file(ctx context.Context) (filed *certificatesv1.CertificateSigningRequest, err error) {
	err = retry.OnError(retry.DefaultBackoff, func(error) bool { return true }, func() (err error) {
		filed, err = n.api.Create(ctx, n.csr, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			filed, err = n.api.Get(ctx, n.csr.Name, metav1.GetOptions{})
		}
		return err
	})
	return filed, err
}

// untilIssued returns the seconds from the start of file until the whole crowd has certificates.
func untilIssued(c *scenario.Cluster, admin typedcertificatesv1.CertificateSigningRequestInterface, file func(context.Context) error) float64 {
	ctx, cancel := context.WithTimeout(c.T.Context(), scenario.Patience)
	defer cancel()
	c.Must(admin.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	issued, before, start := map[string]bool{}, spentNow(), time.Now()
	filed := make(chan error, 1)
	go func() { filed <- file(ctx) }()
	// The API server ends a watch that falls behind, and a new one begins with what there is.
	for len(issued) < filers {
		events, err := admin.Watch(ctx, metav1.ListOptions{})
		if err != nil {
			c.Must(errors.Join(fmt.Errorf("after %d certificates: %w", len(issued), err), <-filed))
		}
		for event := range events.ResultChan() {
			csr, ok := event.Object.(*certificatesv1.CertificateSigningRequest)
			switch {
			case !ok:
			case len(csr.Status.Certificate) > 0:
				issued[csr.Name] = true
			case len(csr.Status.Conditions) > 0 && csr.Status.Conditions[0].Type != certificatesv1.CertificateApproved:
				c.T.Fatalf("%s: %s", csr.Name, csr.Status.Conditions[0].Message)
			}
			if len(issued) == filers {
				break
			}
		}
		events.Stop()
	}
	seconds := time.Since(start).Seconds()
	c.Logf("%d certificates took %.1f s, and %s", filers, seconds, spentNow().since(before))
	c.Must(<-filed)
	return seconds
}
