package planner

import (
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// volumePluginDir replaces the default under /usr, which the kubelet must be able to create.
const volumePluginDir = "/var/lib/kubelet/volumeplugins"

// defaultEviction is the kubelet's own.
const defaultEviction = "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%"

const (
	useLabels        = "set the node's labels"
	useTaints        = "set the node's taints"
	useKubeletConfig = "put the settings in kubelet.config"
	useDNSDomain     = "set network.dnsDomain"
	ownRuntime       = "remove it, since Rekindle runs containerd"
)

var kubelet = component{
	program: "kubelet", unit: plan.KubeletUnit, description: "Kubernetes node agent",
	flags:   node.kubeletFlags,
	args:    func(n node) spec.Args { return n.KubeletArgs },
	dataDir: "/var/lib/kubelet",
	reserved: func() map[string]string {
		reserved := map[string]string{
			"node-labels":          useLabels,
			"cloud-provider":       useCloud,
			"bootstrap-kubeconfig": ownCerts,
			"root-dir":             "mount the disk at /var/lib/kubelet",
		}
		for _, setting := range ownedKubeletSettings {
			reserved[setting.flag] = setting.instead
		}
		return reserved
	}(),
}

// ownedKubeletSettings can be set neither in the config nor by the flag that overrides it.
var ownedKubeletSettings = []struct{ key, flag, instead string }{
	{"authentication.anonymous.enabled", "anonymous-auth", ownAuthRules},
	{"authentication.x509.clientCAFile", "client-ca-file", ownCerts},
	{"authorization.mode", "authorization-mode", ownAuthRules},
	{"clusterDomain", "cluster-domain", useDNSDomain},
	{"containerRuntimeEndpoint", "container-runtime-endpoint", ownRuntime},
	{"enableServer", "enable-server", ownAuthRules},
	{"healthzBindAddress", "healthz-bind-address", fixedPort},
	{"healthzPort", "healthz-port", fixedPort},
	{"port", "port", fixedPort},
	{"registerNode", "register-node", ownAuthRules},
	{"registerWithTaints", "register-with-taints", useTaints},
	{"rotateCertificates", "rotate-certificates", ownCerts},
	{"serverTLSBootstrap", "rotate-server-certificates", ownCerts},
	{"tlsCertFile", "tls-cert-file", ownCerts},
	{"tlsPrivateKeyFile", "tls-private-key-file", ownCerts},
}

func (n node) kubeletFlags() flags {
	var fs flags
	fs.own("config", kubeletConfigPath, useKubeletConfig)
	fs.own("kubeconfig", kubeletKubeconfig, ownCerts)
	fs.own("cert-dir", plan.KubeletCertDir, ownCerts)
	fs = append(fs, n.nameFlag())
	if n.Pool != nil {
		fs = append(fs, cloneAddressFlag("node-ip", plan.CloneAddressesVariable))
	} else {
		fs.own("node-ip", joinList(n.IPs()), useAddress)
	}
	if thresholds, _ := lastValue(n.KubeletArgs, "eviction-hard"); thresholds != "" && n.keepsEvictionDefaults() {
		// The flag replaces all thresholds. Of two for one signal, the kubelet takes the later.
		fs = append(fs, flag{name: "eviction-hard", value: defaultEviction, additive: true})
	}
	if n.cluster.Kubernetes.ExternalCloud {
		fs.own("cloud-provider", "external", useCloud)
	}
	return fs
}

// KubeletConfig returns a node's KubeletConfiguration, with the user's settings merged in.
func KubeletConfig(c *spec.Cluster, n *spec.Node) map[string]any {
	return newNode(c, n).kubeletConfig()
}

func (n node) kubeletConfig() document.Map {
	c := n.cluster
	config := document.Map{
		"apiVersion": "kubelet.config.k8s.io/v1beta1",
		"kind":       "KubeletConfiguration",
		"authentication": document.Map{
			"anonymous": document.Map{"enabled": false},
			"webhook":   document.Map{"enabled": true},
			"x509":      document.Map{"clientCAFile": plan.KubernetesCA.CertPath()},
		},
		"authorization":            document.Map{"mode": "Webhook"},
		"cgroupDriver":             "systemd",
		"clusterDNS":               []any{c.Network.DNSAddress().String()},
		"clusterDomain":            c.Network.DNSDomain,
		"containerRuntimeEndpoint": "unix://" + containerdSocket,
		"healthzBindAddress":       loopback.String(),
		"healthzPort":              int64(plan.KubeletHealthPort),
		"resolvConf":               plan.ResolvConfPath,
		"rotateCertificates":       true,
		"serverTLSBootstrap":       true,
		"staticPodPath":            "/etc/" + staticPodDir,
	}
	var suites []any
	for suite := range strings.SplitSeq(cipherSuites, ",") {
		suites = append(suites, suite)
	}
	config["tlsCipherSuites"] = suites
	maps.Copy(config, n.kubeletResources())
	if n.os.ReadOnlyUsr {
		config["volumePluginDir"] = volumePluginDir
	}
	if len(c.Kubernetes.FeatureGates) > 0 {
		gates := document.Map{}
		for _, gate := range c.Kubernetes.FeatureGates {
			gates[gate.Name] = gate.Enabled
		}
		config["featureGates"] = gates
	}
	// The approver sets the taints too, but a pod could be scheduled before it does.
	var taints []any
	for _, t := range n.taints() {
		taints = append(taints, document.Map{"key": t.Key, "value": t.Value, "effect": t.Effect})
	}
	if taints != nil {
		config["registerWithTaints"] = taints
	}
	return document.Merge(config, n.KubeletConfig.PlainMap(), document.Replace)
}

var kubeProxy = component{
	program: "kube-proxy", unit: plan.KubeProxyUnit, description: "Kubernetes service proxy",
	flags: node.kubeProxyFlags,
	args:  func(n node) spec.Args { return n.cluster.Kubernetes.KubeProxy },
	gated: true,
	reserved: map[string]string{
		"config":               "put the settings in kubernetes.kubeProxy.args, since a config file makes kube-proxy ignore its flags",
		"master":               removeIt,
		"healthz-bind-address": fixedPort,
		"healthz-port":         fixedPort,
	},
}

func (n node) kubeProxyFlags() flags {
	var fs flags
	fs.own("kubeconfig", kubeletKubeconfig, ownCerts)
	fs = append(fs, n.nameFlag())
	if n.Pool != nil {
		fs = append(fs, cloneAddressFlag("bind-address", plan.CloneAddressVariable))
	} else {
		fs.own("bind-address", n.IP().String(), useAddress)
	}
	fs.prefer("proxy-mode", string(n.defaultProxyMode()))
	if _, chosen := n.chosenProxyMode(); !chosen && n.defaultProxyMode() == iptablesMode {
		// As in nftables mode. This one would open node ports on every address, loopback included.
		fs.prefer("nodeport-addresses", "primary")
	}
	fs.prefer("cluster-cidr", joinList(n.cluster.Network.Pods))
	metrics := loopback
	if n.cluster.Kubernetes.Metrics && n.Pool != nil {
		return append(fs, flag{name: "metrics-bind-address", value: plan.CloneHostVariable, variable: true, suffix: ":" + strconv.Itoa(plan.KubeProxyMetricsPort)})
	} else if n.cluster.Kubernetes.Metrics {
		metrics = n.IP()
	}
	fs.prefer("metrics-bind-address", netip.AddrPortFrom(metrics, plan.KubeProxyMetricsPort).String())
	return fs
}
