package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// Kubernetes is the evidence from an API server.
type Kubernetes struct {
	// Err is why there is none.
	Err error
	// Now is the time by the API server's clock.
	Now  time.Time
	CSRs []certificatesv1.CertificateSigningRequest
	// DeadWebhooks fail closed, and their Service has no ready endpoint.
	DeadWebhooks []Webhook
	Nodes        []corev1.Node
	Policies     []networkingv1.NetworkPolicy
	// API and DNS are the Services kubernetes and kube-dns.
	API, DNS Service
}

// Service is zero for one that does not exist.
type Service struct {
	Address netip.Addr
	Created time.Time
	// Selector has labels of its pods.
	Selector map[string]string
	// Endpoints are the ready ones in the family of Address.
	Endpoints []Endpoint
}

// Endpoint is an address behind a Service, and the node that it is on if that is known.
type Endpoint struct {
	Address netip.Addr
	Node    string
	// PlainDNS is true if it takes UDP on port 53.
	PlainDNS bool
}

// Webhook is an admission webhook.
type Webhook struct {
	Name string
	// Configuration is its object as kubectl names it, and Service is NAMESPACE/NAME.
	Configuration, Service string
	// Resources are those that its rules name.
	Resources []string
}

// maxServers is how many API servers are tried: if two fail, it is this computer's path.
const maxServers = 2

func askKubernetes(ctx context.Context, f *fleet.Fleet, servers []*Node) Kubernetes {
	k := Kubernetes{Err: errors.New("no API server is ready")}
	for _, server := range servers[:min(len(servers), maxServers)] {
		k = Kubernetes{Now: server.Status.Time}
		err := k.read(ctx, f, server)
		if err == nil {
			break
		}
		k = Kubernetes{Err: fmt.Errorf("asking the API server of %s: %w", server.Name(), err)}
	}
	return k
}

func (k *Kubernetes) read(ctx context.Context, f *fleet.Fleet, server *Node) error {
	api, err := f.Kubernetes(server.Node)
	if err != nil {
		return err
	}
	for _, signer := range []string{certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeletServingSignerName} {
		csrs, err := fleet.ListAll[certificatesv1.CertificateSigningRequest](ctx, api, "/apis/certificates.k8s.io/v1/certificatesigningrequests", "fieldSelector", "spec.signerName="+signer)
		if err != nil {
			return err
		}
		k.CSRs = append(k.CSRs, csrs...)
	}
	for _, kind := range []string{"validatingwebhookconfiguration", "mutatingwebhookconfiguration"} {
		// The two kinds agree in the fields that are read here.
		configs, err := fleet.ListAll[admissionv1.ValidatingWebhookConfiguration](ctx, api, "/apis/admissionregistration.k8s.io/v1/"+kind+"s", "fieldSelector", "")
		if err != nil {
			return err
		}
		for _, config := range configs {
			for _, hook := range config.Webhooks {
				if err := k.checkWebhook(ctx, api, kind+"/"+config.Name, hook); err != nil {
					return err
				}
			}
		}
	}
	if k.Nodes, err = fleet.ListAll[corev1.Node](ctx, api, "/api/v1/nodes", "fieldSelector", ""); err != nil {
		return err
	}
	if k.Policies, err = fleet.NetworkPolicies(ctx, api); err != nil {
		return err
	}
	if k.API, err = readService(ctx, api, metav1.NamespaceDefault, "kubernetes"); err != nil {
		return err
	}
	k.DNS, err = readService(ctx, api, metav1.NamespaceSystem, "kube-dns")
	return err
}

func readService(ctx context.Context, api typedcorev1.CoreV1Interface, namespace, name string) (Service, error) {
	object, err := api.Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Service{}, nil
	} else if err != nil {
		return Service{}, err
	}
	s := Service{Created: object.CreationTimestamp.Time, Selector: object.Spec.Selector}
	s.Address, _ = netip.ParseAddr(object.Spec.ClusterIP) // a headless Service has none
	s.Endpoints, err = readyEndpoints(ctx, api, namespace, name)
	s.Endpoints = slices.DeleteFunc(s.Endpoints, func(e Endpoint) bool { return e.Address.BitLen() != s.Address.BitLen() })
	return s, err
}

func readyEndpoints(ctx context.Context, api typedcorev1.CoreV1Interface, namespace, service string) ([]Endpoint, error) {
	all, err := fleet.ListAll[discoveryv1.EndpointSlice](ctx, api, "/apis/discovery.k8s.io/v1/namespaces/"+url.PathEscape(namespace)+"/endpointslices",
		"labelSelector", discoveryv1.LabelServiceName+"="+service)
	var ready []Endpoint
	for _, slice := range all {
		plainDNS := slices.ContainsFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Port, 0) == 53 && ptr.Deref(p.Protocol, "") == corev1.ProtocolUDP
		})
		for _, e := range slice.Endpoints {
			if len(e.Addresses) > 0 && ptr.Deref(e.Conditions.Ready, true) {
				address, _ := netip.ParseAddr(e.Addresses[0]) // it may be a name
				ready = append(ready, Endpoint{Address: address, Node: ptr.Deref(e.NodeName, ""), PlainDNS: plainDNS})
			}
		}
	}
	return ready, err
}

func (k *Kubernetes) checkWebhook(ctx context.Context, api typedcorev1.CoreV1Interface, configuration string, hook admissionv1.ValidatingWebhook) error {
	service := hook.ClientConfig.Service
	if service == nil || len(hook.Rules) == 0 || hook.FailurePolicy != nil && *hook.FailurePolicy == admissionv1.Ignore {
		return nil
	}
	if ready, err := readyEndpoints(ctx, api, service.Namespace, service.Name); err != nil || len(ready) > 0 {
		return err
	}
	switch object, err := api.Services(service.Namespace).Get(ctx, service.Name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case object.Spec.Type == corev1.ServiceTypeExternalName:
		return nil // it never has endpoints
	}
	dead := Webhook{Name: hook.Name, Configuration: configuration, Service: service.Namespace + "/" + service.Name}
	for _, rule := range hook.Rules {
		dead.Resources = append(dead.Resources, rule.Resources...)
	}
	k.DeadWebhooks = append(k.DeadWebhooks, dead)
	return nil
}
