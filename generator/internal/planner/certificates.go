package planner

import (
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Each of these holds a certificate and then its key.
const (
	etcdServerCert              = plan.IssuedDir + "/etcd-server.pem"
	etcdPeerCert                = plan.IssuedDir + "/etcd-peer.pem"
	apiServerCert               = plan.IssuedDir + "/apiserver.pem"
	apiServerEtcdCert           = plan.IssuedDir + "/apiserver-etcd-client.pem"
	apiServerKubeletCert        = plan.APIServerKubeletCertPath
	frontProxyCert              = plan.IssuedDir + "/front-proxy-client.pem"
	controllerManagerCert       = plan.ControllerManagerCertPath
	controllerManagerServerCert = plan.IssuedDir + "/controller-manager-server.pem"
	schedulerCert               = plan.SchedulerCertPath
	schedulerServerCert         = plan.IssuedDir + "/scheduler-server.pem"
)

const (
	kubeletClientUser = "kube-apiserver-kubelet-client"
	frontProxyUser    = "front-proxy-client"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func (n node) certificates(servingChain string) []plan.Certificate {
	var certs []plan.Certificate
	add := func(path string, issuer plan.CA, subject pki.Subject) {
		certs = append(certs, plan.Certificate{Path: path, Issuer: issuer, Subject: subject})
	}
	client := func(user string) pki.Subject { return pki.Subject{CommonName: user, Client: true} }
	server := func(name string) pki.Subject {
		return pki.Subject{CommonName: name, Addresses: append(n.IPs(), loopback), Server: true}
	}
	if n.Has(spec.EtcdMember) {
		// Both are client certificates too: etcd calls its peers, and its HTTP gateway calls itself.
		member := pki.Subject{CommonName: n.Name, DNSNames: []string{n.Name}, Addresses: n.IPs(), Server: true, Client: true}
		add(etcdServerCert, plan.EtcdCA, member)
		add(etcdPeerCert, plan.EtcdCA, member)
	}
	if n.Has(spec.EtcdMember) || n.Has(spec.ControlPlane) {
		add(plan.EtcdClientCertPath, plan.EtcdCA, client("rekindle-firstboot"))
	}
	if n.Has(spec.ControlPlane) {
		certs = append(certs, plan.Certificate{Path: apiServerCert, Issuer: plan.KubernetesCA, Subject: n.apiServerSubject(), Chain: servingChain})
		add(apiServerEtcdCert, plan.EtcdCA, client("kube-apiserver-etcd-client"))
		add(apiServerKubeletCert, plan.KubernetesCA, client(kubeletClientUser))
		add(frontProxyCert, plan.FrontProxyCA, client(frontProxyUser))
		add(controllerManagerCert, plan.KubernetesCA, client("system:kube-controller-manager"))
		add(controllerManagerServerCert, plan.KubernetesCA, server("kube-controller-manager"))
		add(schedulerCert, plan.KubernetesCA, client("system:kube-scheduler"))
		add(schedulerServerCert, plan.KubernetesCA, server("kube-scheduler"))
		add(plan.ApproverCertPath, plan.KubernetesCA, client(plan.ApproverUser))
	}
	return certs
}

func (n node) apiServerSubject() pki.Subject {
	c := n.cluster
	names := append([]string{
		n.Name, "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc",
		"kubernetes.default.svc." + c.Network.DNSDomain,
	}, c.API.DNSNames...)
	addresses := slices.Concat(n.IPs(), []netip.Addr{loopback, netip.IPv6Loopback()}, c.API.IPAddresses)
	for _, services := range c.Network.Services {
		addresses = append(addresses, services.Addr().Next())
	}
	slices.Sort(names)
	slices.SortFunc(addresses, netip.Addr.Compare)
	return pki.Subject{CommonName: "kube-apiserver", DNSNames: slices.Compact(names), Addresses: slices.Compact(addresses), Server: true}
}
