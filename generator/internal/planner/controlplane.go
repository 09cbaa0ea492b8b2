package planner

import (
	"strconv"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

var apiServer = component{
	program: "kube-apiserver", unit: plan.APIServerUnit, description: "Kubernetes API server",
	flags: node.apiServerFlags,
	args:  func(n node) spec.Args { return n.cluster.Kubernetes.APIServer },
	gated: true, oomScore: -998, envFile: plan.APIServerEnvPath,
	reserved: map[string]string{
		"anonymous-auth": "remove it, since health checks call /readyz without a certificate; " +
			"an authentication-config can limit anonymous access to that path",
		"etcd-prefix": removeIt,
	},
}

var controllerManager = component{
	program: "kube-controller-manager", unit: plan.ControllerManagerUnit, description: "Kubernetes controller manager",
	flags: node.controllerManagerFlags,
	args:  func(n node) spec.Args { return n.cluster.Kubernetes.ControllerManager },
	gated: true, oomScore: -997,
	reserved: map[string]string{"node-cidr-mask-size": useNodePrefix, "master": removeIt},
}

var scheduler = component{
	program: "kube-scheduler", unit: plan.SchedulerUnit, description: "Kubernetes scheduler",
	flags: node.schedulerFlags,
	args:  func(n node) spec.Args { return n.cluster.Kubernetes.Scheduler },
	gated: true, oomScore: -997,
	reserved: map[string]string{"master": removeIt},
}

// cipherSuites are those of TLS 1.2 that have forward secrecy and authenticate what they encrypt.
const cipherSuites = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256," +
	"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384," +
	"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"

const useNodePrefix = "set network.nodePrefix"

// anyAddress listens on both families; its own family is the one that a component takes as primary.
func (n node) anyAddress() string {
	if n.IP().Is6() {
		return "::"
	}
	return "0.0.0.0"
}

func (n node) apiServerFlags() flags {
	c := n.cluster
	fs := flags{
		{name: "etcd-servers", value: plan.EtcdServersVariable, variable: true, instead: "give nodes the etcd role"},
		{name: "enable-admission-plugins", value: "NodeRestriction", additive: true},
	}
	// The two flags exclude each other.
	if _, ok := lastValue(c.Kubernetes.APIServer, "authorization-config"); !ok {
		fs = append(fs, flag{name: "authorization-mode", value: "Node,RBAC", additive: true})
	}
	fs.own("advertise-address", n.IP().String(), useAddress)
	fs.own("bind-address", n.anyAddress(), useAddress)
	fs.own("secure-port", strconv.Itoa(plan.APIServerPort), fixedPort)
	fs.own("service-cluster-ip-range", joinList(c.Network.Services), useServices)
	fs.own("tls-cert-file", apiServerCert, "add names to api.sans, or use tls-sni-cert-key")
	fs.own("tls-private-key-file", apiServerCert, "add names to api.sans, or use tls-sni-cert-key")
	fs.own("client-ca-file", plan.ClientCAPath, ownCerts)
	fs.prefer("tls-cipher-suites", cipherSuites)

	fs.own("etcd-cafile", plan.EtcdCA.CertPath(), ownCerts)
	fs.keyPair("etcd-certfile", "etcd-keyfile", apiServerEtcdCert)
	fs.prefer("encryption-provider-config", plan.EncryptionConfigPath)

	fs.own("kubelet-certificate-authority", plan.KubernetesCA.CertPath(), ownCerts)
	fs.keyPair("kubelet-client-certificate", "kubelet-client-key", apiServerKubeletCert)
	fs.own("kubelet-preferred-address-types", "InternalIP", "remove it, since nodes are reached by their declared address")

	fs.keyPair("proxy-client-cert-file", "proxy-client-key-file", frontProxyCert)
	fs.frontProxy()
	fs.prefer("requestheader-extra-headers-prefix", "X-Remote-Extra-")
	fs.prefer("requestheader-group-headers", "X-Remote-Group")
	fs.prefer("requestheader-username-headers", "X-Remote-User")
	// Calling endpoints rather than Service addresses works without kube-proxy too.
	fs.prefer("enable-aggregator-routing", "true")

	fs.prefer(issuerFlag, defaultIssuer(c))
	fs.own("service-account-key-file", plan.ServiceAccountKeyPath, removeIt)
	fs.own("service-account-signing-key-file", plan.ServiceAccountKeyPath, removeIt)

	fs.prefer("audit-policy-file", auditPolicyPath)
	fs.prefer("audit-log-path", "/var/log/"+auditLogDir+"/audit.log")
	fs.prefer("audit-log-maxsize", "100")
	fs.prefer("audit-log-maxbackup", "10")
	fs.prefer("audit-log-compress", "true")

	fs.prefer(admissionFlag, admissionPath)
	fs.prefer("allow-privileged", "true")
	fs.prefer("profiling", "false")
	// Without it, open watches hold up every restart for a minute.
	fs.prefer("shutdown-send-retry-after", "true")
	return fs
}

func (fs *flags) frontProxy() {
	fs.own("requestheader-client-ca-file", plan.FrontProxyCA.CertPath(), ownCerts)
	fs.own("requestheader-allowed-names", frontProxyUser, ownCerts)
}

// controllerFlags are common to the controller manager and the scheduler. With both CAs given as
// files, neither has to wait for the API server to publish them.
func (n node) controllerFlags(kubeconfig, serverCert string, port int) flags {
	var fs flags
	for _, name := range []string{"kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"} {
		fs.own(name, kubeconfig, ownCerts)
	}
	address := loopback.String()
	if n.cluster.Kubernetes.Metrics {
		address = n.anyAddress()
	}
	fs.own("bind-address", address, useMetrics)
	fs.own("secure-port", strconv.Itoa(port), fixedPort)
	fs.keyPair("tls-cert-file", "tls-private-key-file", serverCert)
	fs.own("client-ca-file", plan.KubernetesCA.CertPath(), ownCerts)
	fs.frontProxy()
	fs.own("leader-elect", "true", "remove it, since only one control-plane node may act at a time")
	fs.prefer("profiling", "false")
	return fs
}

func (n node) schedulerFlags() flags {
	return n.controllerFlags(schedulerKubeconfig, schedulerServerCert, plan.SchedulerPort)
}

func (n node) controllerManagerFlags() flags {
	c := n.cluster
	fs := n.controllerFlags(controllerManagerKubeconfig, controllerManagerServerCert, plan.ControllerManagerPort)
	fs.prefer("cluster-name", c.Name)
	if c.Network.BuiltinCNI {
		fs.own("allocate-node-cidrs", "true", "remove it, or set network.cni to none")
	} else {
		fs.prefer("allocate-node-cidrs", "true")
	}
	fs.own("cluster-cidr", joinList(c.Network.Pods), usePods)
	fs.own("service-cluster-ip-range", joinList(c.Network.Services), useServices)
	for _, pods := range c.Network.Pods {
		if pods.Addr().Is4() {
			fs.own("node-cidr-mask-size-ipv4", strconv.Itoa(c.Network.NodePrefixIPv4), useNodePrefix)
		} else {
			fs.own("node-cidr-mask-size-ipv6", strconv.Itoa(c.Network.NodePrefixIPv6), useNodePrefix)
		}
	}

	fs.own("cluster-signing-cert-file", plan.SigningCAPath, ownCerts)
	fs.own("cluster-signing-key-file", plan.KubernetesCA.KeyPath(), ownCerts)
	fs.own("cluster-signing-duration", c.CertLifetime.String(), "set pki.certLifetime")
	fs.own("root-ca-file", plan.KubernetesCA.CertPath(), ownCerts)
	fs.own("service-account-private-key-file", plan.ServiceAccountKeyPath, removeIt)
	fs.own("use-service-account-credentials", "true", "remove it, since the controllers have no rights without it")

	// At the default of 20 requests a second, the controllers take seconds to get their tokens at
	// each start, and a rack of new nodes queues for its certificates.
	fs.prefer("kube-api-qps", "100")
	fs.prefer("kube-api-burst", "200")
	if n.os.ReadOnlyUsr {
		fs.prefer("flex-volume-plugin-dir", volumePluginDir)
	}
	return fs
}

func (n node) apiServerSettings() (settings plan.APIServer) {
	for _, f := range apiServer.command(n) {
		settings.Note(f.name, f.value)
	}
	settings.PodSecurity = podSecurity(n.cluster)
	return settings
}
