// Package kube is firstboot's client of the Kubernetes API. It knows only a few kinds, which
// keeps the binary and its memory small.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// CallTimeout bounds one request that is not a watch.
const CallTimeout = 15 * time.Second

// CSR is a CertificateSigningRequest.
type CSR = certificatesv1.CertificateSigningRequest

// Policy is a NetworkPolicy.
type Policy = networkingv1.NetworkPolicy

// BalancerURL is the API as every node reaches it.
var BalancerURL = plan.Peer{Address: netip.MustParseAddr("127.0.0.1")}.URL(plan.BalancerPort)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.NodeList{}, &corev1.Pod{}, &corev1.PodList{})
	s.AddKnownTypes(networkingv1.SchemeGroupVersion, &Policy{}, &networkingv1.NetworkPolicyList{})
	metav1.AddToGroupVersion(s, networkingv1.SchemeGroupVersion)
	s.AddKnownTypes(certificatesv1.SchemeGroupVersion, &CSR{}, &certificatesv1.CertificateSigningRequestList{})
	metav1.AddToGroupVersion(s, corev1.SchemeGroupVersion)
	metav1.AddToGroupVersion(s, certificatesv1.SchemeGroupVersion)
	return s
}()

// Client calls the API as one user.
type Client struct {
	Nodes *gentype.ClientWithList[*corev1.Node, *corev1.NodeList]
	CSRs  *gentype.ClientWithList[*CSR, *certificatesv1.CertificateSigningRequestList]
	// REST takes absolute paths.
	REST rest.Interface

	networking rest.Interface
	http       *http.Client
}

// RESTClient makes the client one that can drain a Node.
func (c *Client) RESTClient() rest.Interface { return c.REST }

// FromFile returns a client whose certificate and key are in one file, which may be renewed.
func FromFile(server, pemPath string) (*Client, error) {
	transport := &renewing{path: pemPath, open: transportFor}
	if _, err := transport.current(); err != nil {
		return nil, err
	}
	return newClient(server, transport)
}

// FromPEM returns a client whose certificate and key are in memory.
func FromPEM(server string, pem []byte) (*Client, error) {
	transport, err := transportFor(pem)
	if err != nil {
		return nil, err
	}
	return newClient(server, transport)
}

func transportFor(pem []byte) (http.RoundTripper, error) {
	transport, err := rest.TransportFor(&rest.Config{
		TLSClientConfig: rest.TLSClientConfig{CAFile: plan.KubernetesCA.CertPath(), CertData: pem, KeyData: pem},
		UserAgent:       "rekindle-firstboot",
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
	})
	if err != nil {
		return nil, fmt.Errorf("making an API client: %w", err)
	}
	return transport, nil
}

func newClient(server string, transport http.RoundTripper) (*Client, error) {
	config := rest.Config{
		Host:           server,
		QPS:            -1, // the API server's own fairness is the limit
		WarningHandler: rest.NoWarnings{},
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	httpClient := &http.Client{Transport: transport}
	group := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		config := config
		config.APIPath, config.GroupVersion = path, &version
		return rest.RESTClientForConfigAndClient(&config, httpClient)
	}
	core, err := group("/api", corev1.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	certificates, err := group("/apis", certificatesv1.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	networking, err := group("/apis", networkingv1.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	parameters := runtime.NewParameterCodec(scheme)
	return &Client{
		REST: core, networking: networking, http: httpClient,
		Nodes: gentype.NewClientWithList("nodes", core, parameters, "",
			func() *corev1.Node { return &corev1.Node{} }, func() *corev1.NodeList { return &corev1.NodeList{} },
			gentype.PrefersProtobuf[*corev1.Node]()),
		CSRs: gentype.NewClientWithList("certificatesigningrequests", certificates, parameters, "",
			func() *CSR { return &CSR{} },
			func() *certificatesv1.CertificateSigningRequestList {
				return &certificatesv1.CertificateSigningRequestList{}
			},
			gentype.PrefersProtobuf[*CSR]()),
	}, nil
}

// Close drops idle connections. The client can still be used.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// UpdateApproval stores a CSR's conditions.
func (c *Client) UpdateApproval(ctx context.Context, csr *CSR) (*CSR, error) {
	updated := &CSR{}
	err := c.CSRs.GetClient().Put().UseProtobufAsDefault().Resource("certificatesigningrequests").Name(csr.Name).SubResource("approval").Body(csr).Do(ctx).Into(updated)
	return updated, err
}

// ReachKubelet has the API server call a node's kubelet, as it does for logs and exec.
func (c *Client) ReachKubelet(ctx context.Context, node string) error {
	return c.REST.Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("healthz").MaxRetries(0).Do(ctx).Error()
}

// Verdict returns the condition that approved, denied or failed a CSR.
func Verdict(csr *CSR) (certificatesv1.CertificateSigningRequestCondition, bool) {
	var verdict certificatesv1.CertificateSigningRequestCondition
	for _, condition := range csr.Status.Conditions {
		switch condition.Type {
		case certificatesv1.CertificateDenied, certificatesv1.CertificateFailed:
			return condition, true
		case certificatesv1.CertificateApproved:
			verdict = condition
		}
	}
	return verdict, verdict.Type != ""
}
