package planner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// This file holds the settings of the add-ons that Rekindle runs as pods.

type dnsValues struct {
	spec.CoreDNS
	Image, Address, Domain quoted
	// Apart is true if there is certain to be a node for each pod, whatever the workers do.
	Apart bool
	// Digest changes with the servers, so that the pods restart and take them up at once. It is empty without any.
	Digest quoted
}

func newDNSValues(c *spec.Cluster, controlPlanes int) dnsValues {
	release := c.Release()
	dns := dnsValues{
		CoreDNS: c.Kubernetes.CoreDNS,
		Image:   quoted(release.CoreDNSImage()), Address: quoted(c.Network.DNSAddress().String()), Domain: quoted(c.Network.DNSDomain),
	}
	dns.Replicas = cmp.Or(dns.Replicas, schema.DefaultCoreDNSReplicas)
	dns.Apart = dns.Replicas > 1 && controlPlanes >= dns.Replicas
	if dns.Forwarders != nil || dns.StubDomains != nil {
		dns.Digest = quoted(fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, dns.Forwarders, dns.StubDomains))))
	}
	return dns
}

// dnsYields leaves to edits in the cluster what the cluster file is silent on.
func dnsYields(dns spec.CoreDNS) (fields []string) {
	if dns.Forwarders == nil && dns.StubDomains == nil {
		fields = append(fields, ".data.Corefile")
	}
	if dns.Replicas == 0 {
		fields = append(fields, ".spec.replicas")
	}
	return fields
}

type enforcerValues struct {
	Name, Image                 quoted
	Queue, MetricsPort, APIPort int
	// EarlyDNS has it judge DNS queries before routing, which spares them a race in kernels before 6.12.
	// IPVS has not chosen their pod by then.
	EarlyDNS bool
}

func newEnforcerValues(c *spec.Cluster) enforcerValues {
	mode, _ := lastValue(c.Kubernetes.KubeProxy, "proxy-mode")
	return enforcerValues{
		Name: plan.EnforcerName, Image: profiles.EnforcerImage, EarlyDNS: proxyMode(mode) != ipvsMode,
		Queue: plan.EnforcerQueue, MetricsPort: plan.EnforcerMetricsPort, APIPort: plan.BalancerPort,
	}
}

// A target is a program whose metrics Prometheus is to find. Services select pods, and these programs are units,
// so an idle pod on the host's network stands in for each. It bears the label that kubeadm's pod would.
type target struct {
	Name              string
	Label, LabelValue quoted
	// Role is the label of the Nodes that run it, or empty for all.
	Role            quoted
	PortName, Image quoted
	Port            int
	served          bool
}

// Object names its Service and its DaemonSet, in a way that those which users have made for it will not.
func (t target) Object() string {
	return strings.TrimSuffix("rekindle-metrics-"+strings.TrimPrefix(t.Name, "kube-"), "-rekindle")
}

func targets(c *spec.Cluster) []target {
	const plain, secure = "http-metrics", "https-metrics"
	controlPlane, member := quoted(roleKey(spec.ControlPlane)), quoted(roleKey(spec.EtcdMember))
	all := []target{
		{Name: "rekindle", Label: "k8s-app", LabelValue: "rekindle", PortName: secure, Port: plan.MetricsPort},
		{Name: "kube-etcd", Label: "component", LabelValue: "etcd", Role: member, PortName: plain, Port: plan.EtcdMetricsPort},
		{Name: "kube-scheduler", Label: "component", LabelValue: "kube-scheduler", Role: controlPlane, PortName: secure, Port: plan.SchedulerPort},
		{Name: "kube-controller-manager", Label: "component", LabelValue: "kube-controller-manager", Role: controlPlane, PortName: secure, Port: plan.ControllerManagerPort},
		{Name: "kube-proxy", Label: "k8s-app", LabelValue: "kube-proxy", PortName: plain, Port: plan.KubeProxyMetricsPort},
	}
	release := c.Release()
	for i, t := range all {
		all[i].Image = quoted(release.PauseImage())
		all[i].served = c.Kubernetes.Metrics && (t.Name != "kube-proxy" || c.Kubernetes.KubeProxyEnabled)
	}
	return all
}
