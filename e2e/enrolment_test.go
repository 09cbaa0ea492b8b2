//go:build e2e

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestEnrolment(t *testing.T) {
	const nodes = `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: w-1, address: 192.0.2.21/24, os: debian}
  - {name: w-2, address: 192.0.2.22}
`
	c := scenario.NewBaked(t, nodes)
	c.Boot("cp-1", "w-1")
	c.Joined("cp-1", "w-1")
	identity := c.KubeAs([]byte(c.Exec("w-1", "cat "+plan.IdentityPath)))
	kubelet := c.KubeAs([]byte(c.Exec("w-1", "cat "+plan.KubeletCertPath)))
	record := recordOf(c, "w-1")

	// Filed first, so that the approver has had every chance by the time it is looked at.
	foreign := request{signer: "example.com/other", node: "w-1"}.file(c, c.Kube())

	c.Step("an identity asks for another name", func(c *scenario.Cluster) {
		request{node: "cp-1", record: record}.denied(c, identity, "cp-1")
		request{node: "cp-1", record: recordOf(c, "cp-1")}.denied(c, identity, "cp-1")
	})

	c.Step("an identity is used away from its machine", func(c *scenario.Cluster) {
		request{node: "w-1", record: record}.denied(c, identity, "192.0.2.21")
	})

	c.Step("a serving CSR asks for more than is recorded", func(c *scenario.Cluster) {
		own := net.ParseIP("192.0.2.21")
		serving := request{signer: certificatesv1.KubeletServingSignerName, node: "w-1", names: []string{"w-1"}, addresses: []net.IP{own}}
		extraName, extraAddress := serving, serving
		extraName.names = []string{"w-1", "kubernetes.default"}
		extraName.denied(c, kubelet, "kubernetes.default")
		extraAddress.addresses = []net.IP{own, net.ParseIP("192.0.2.11")}
		extraAddress.denied(c, kubelet, "192.0.2.11")
	})

	c.Step("an identity reads no Secret", func(c *scenario.Cluster) {
		c.Kubectl("create", "secret", "generic", "password", "--from-literal=a=b")
		_, getErr := identity.Core.Secrets("default").Get(c.T.Context(), "password", metav1.GetOptions{})
		_, listErr := identity.Core.Secrets("").List(c.T.Context(), metav1.ListOptions{})
		if !apierrors.IsForbidden(getErr) || !apierrors.IsForbidden(listErr) {
			c.T.Errorf("get: %v; list: %v", getErr, listErr)
		}
	})

	c.Step("a config is booted at another address", func(c *scenario.Cluster) {
		stray := c.KeepConfig("w-2")
		stray.Node.Address = netip.MustParseAddr("192.0.2.99")
		c.ReimageFrom(stray)
		c.Waits("w-2", nodeapi.StepAddress, "192.0.2.22", "192.0.2.99")
		// A plan is given only to the declared address, so it does not get as far as a CSR.
		c.Waits("w-2", nodeapi.StepPlan, "192.0.2.22")
		absent(c, "w-2")
	})

	c.Step("a config is from another cluster", func(c *scenario.Cluster) {
		other := c.Another("name: other" + nodes)
		c.ReimageFrom(other.KeepConfig("w-2"))
		c.Says("status", "w-2", "another cluster")
		stranger := c.KubeAs([]byte(c.Exec("w-2", "cat "+plan.IdentityPath)))
		if _, err := (request{node: "w-2"}).try(c.T.Context(), stranger); !apierrors.IsUnauthorized(err) {
			c.T.Errorf("filing its CSR: %v", err)
		}
		absent(c, "w-2")
	})

	c.Step("the right config at the right address joins", func(c *scenario.Cluster) {
		c.Reimage("w-2")
		c.Joined()
	})

	c.Step("another signer's CSR is left alone", func(c *scenario.Cluster) {
		csr, err := c.Kube().Certificates.CertificateSigningRequests().Get(c.T.Context(), foreign.Name, metav1.GetOptions{})
		c.Must(err)
		if csr.ResourceVersion != foreign.ResourceVersion {
			c.T.Errorf("it was changed: %+v", csr)
		}
	})
}

func absent(c *scenario.Cluster, node string) {
	c.T.Helper()
	if _, err := c.Kube().Core.Nodes().Get(c.T.Context(), node, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		c.T.Errorf("looking for the Node %s, which should not exist: %v", node, err)
	}
}

// recordOf returns the signed record that a node enrolled with.
func recordOf(c *scenario.Cluster, node string) string {
	c.T.Helper()
	list, err := c.Kube().Certificates.CertificateSigningRequests().List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	for _, csr := range list.Items {
		if csr.Spec.Username == "rekindle:node:"+node+":1" && len(csr.Status.Certificate) > 0 {
			return csr.Annotations[plan.RecordAnnotation]
		}
	}
	c.T.Fatalf("%s filed no CSR", node)
	return ""
}

// A request is a CSR like a kubelet's, for a key that no machine holds.
type request struct {
	signer       string // the kubelet's client signer, if empty
	node, record string
	names        []string
	addresses    []net.IP
	// padding is sent as the name of a managed field.
	padding string
}

func (r request) try(ctx context.Context, as scenario.Kube) (*certificatesv1.CertificateSigningRequest, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject:  pkix.Name{CommonName: "system:node:" + r.node, Organization: []string{"system:nodes"}},
		DNSNames: r.names, IPAddresses: r.addresses,
	}, key)
	if err != nil {
		return nil, err
	}
	csr := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "scenario-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			SignerName: r.signer,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}
	switch r.signer {
	case "":
		csr.Spec.SignerName = certificatesv1.KubeAPIServerClientKubeletSignerName
	case certificatesv1.KubeletServingSignerName:
		csr.Spec.Usages[1] = certificatesv1.UsageServerAuth
	}
	if r.padding != "" {
		csr.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "scenario", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "certificates.k8s.io/v1",
			FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:` + r.padding + `": {}}`)},
		}}
	}
	if r.record != "" {
		csr.Annotations = map[string]string{plan.RecordAnnotation: r.record}
	}
	return as.Certificates.CertificateSigningRequests().Create(ctx, csr, metav1.CreateOptions{FieldManager: "scenario"})
}

func (r request) file(c *scenario.Cluster, as scenario.Kube) *certificatesv1.CertificateSigningRequest {
	c.T.Helper()
	csr, err := r.try(c.T.Context(), as)
	c.Must(err)
	return csr
}

// denied files the request and requires a denial whose message holds the reason.
func (r request) denied(c *scenario.Cluster, as scenario.Kube, reason string) {
	c.T.Helper()
	name := r.file(c, as).Name
	csrs := c.Kube().Certificates.CertificateSigningRequests()
	var answer certificatesv1.CertificateSigningRequestCondition
	c.Eventually("the CSR is answered", func(ctx context.Context) error {
		csr, err := csrs.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(csr.Status.Conditions) == 0 {
			return errors.New("it is pending")
		}
		answer = csr.Status.Conditions[0]
		return nil
	})
	text := fmt.Sprintf("%s: %s", answer.Type, answer.Message)
	c.Logf("%s", text)
	c.Must(scenario.Contains(text, string(certificatesv1.CertificateDenied)+":", reason))
}
