package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// adminLifetime outlasts the slowest drain. The certificate's key never leaves this process.
const adminLifetime = 12 * time.Hour

// Kubernetes returns a client for the API server of one control-plane node. With the secrets it is an
// administrator's, whose rights need no binding, since whoever has the CA's key has them all anyway. With
// a credential it goes through the node API.
func (f *Fleet) Kubernetes(node Node) (corev1.CoreV1Interface, error) {
	config := &rest.Config{
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
		Timeout:       15 * time.Second, QPS: 100, Burst: 200, UserAgent: "rekindle", WarningHandler: rest.NoWarnings{},
	}
	if f.Root == nil {
		config.Host, config.Transport = f.Client(node).Kubernetes()
		return corev1.NewForConfig(config)
	}
	ca, err := f.secrets.KubernetesCA.Signer()
	if err != nil {
		return nil, err
	}
	admin, err := ca.Issue(pki.Subject{CommonName: pki.OperatorName, Organizations: []string{"system:masters"}, Client: true}, time.Now(), adminLifetime)
	if err != nil {
		return nil, err
	}
	config.TLSClientConfig = rest.TLSClientConfig{CAData: []byte(f.secrets.KubernetesCA.Bundle()), CertData: []byte(admin.Cert), KeyData: []byte(admin.Key)}
	config.Host, config.Dial = node.Peer().URL(plan.APIServerPort), f.dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return corev1.NewForConfig(config)
}

// ListAll reads a collection page by page.
func ListAll[T any](ctx context.Context, api corev1.CoreV1Interface, path, selector, value string) ([]T, error) {
	var all []T
	for next := ""; ; {
		call, cancel := context.WithTimeout(ctx, CallTimeout)
		body, err := api.RESTClient().Get().AbsPath(path).Param(selector, value).Param("limit", "500").Param("continue", next).MaxRetries(0).DoRaw(call)
		cancel()
		if err != nil {
			return nil, err
		}
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		if all, next = append(all, page.Items...), page.Metadata.Continue; next == "" {
			return all, nil
		}
	}
}

// NetworkPolicies lists those of all namespaces.
func NetworkPolicies(ctx context.Context, api corev1.CoreV1Interface) ([]networkingv1.NetworkPolicy, error) {
	return ListAll[networkingv1.NetworkPolicy](ctx, api, "/apis/networking.k8s.io/v1/networkpolicies", "fieldSelector", "")
}
