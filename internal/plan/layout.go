package plan

// Ports. The flags that set them are Rekindle's own.
const (
	NodeAPIPort           = 6440
	MetricsPort           = 6441 // firstboot's own, with Cluster.Metrics
	APIServerPort         = 6443
	BalancerPort          = 6444 // on 127.0.0.1
	EtcdClientPort        = 2379 // on the node's first address
	EtcdPeerPort          = 2380 // likewise
	EtcdMetricsPort       = 2381 // plain HTTP, always on 127.0.0.1
	KubeletPort           = 10250
	KubeletHealthPort     = 10248 // plain HTTP on 127.0.0.1
	KubeProxyHealthPort   = 10256 // plain HTTP, answers on 127.0.0.1
	ControllerManagerPort = 10257 // answers on 127.0.0.1, with a certificate of the Kubernetes CA
	SchedulerPort         = 10259 // likewise
	VXLANPort             = 8472
	KubeProxyMetricsPort  = 10249 // plain HTTP
	EnforcerMetricsPort   = 6445  // plain HTTP, always on 127.0.0.1
)

// The enforcer is kube-network-policies, which judges the connections that the kernel queues for it.
const (
	// EnforcerName is that of its DaemonSet in kube-system.
	EnforcerName = "rekindle-network-policy"
	// EnforcerQueue is the netfilter queue that it reads.
	EnforcerQueue = 98
)

// Units. Only FirstbootUnit is enabled: it starts the others, at every boot, when their time has
// come. So they have no dependencies on each other, and stopping one stops no other.
const (
	FetchUnit             = "rekindle-fetch.service"
	FirstbootUnit         = "rekindle-firstboot.service" // runs `firstboot run`
	BalancerUnit          = "rekindle-balancer.service"  // runs `firstboot balancer`
	TrialUnit             = "rekindle-trial.service"     // runs `firstboot trial`; in no plan, and there only during one
	ContainerdUnit        = "containerd.service"
	EtcdUnit              = "etcd.service"
	APIServerUnit         = "kube-apiserver.service"
	ControllerManagerUnit = "kube-controller-manager.service"
	SchedulerUnit         = "kube-scheduler.service"
	KubeletUnit           = "kubelet.service"
	KubeProxyUnit         = "kube-proxy.service"
)

// Files that a config holds beside its plan's own.
const (
	EnvelopePath = "/etc/rekindle/plan.json"
	// FetchEnvPath, one of the plan's own, names the firstboot that FetchUnit puts in place.
	FetchEnvPath = "/etc/rekindle/fetch.env"
	// RevokedPath holds the tombstones of the credentials that were revoked when the config was made.
	RevokedPath = "/etc/rekindle/revoked.json"
	RootCAPath  = "/etc/rekindle/root-ca.crt"
	// SecretsDir has mode 0700 before anything is written into it.
	SecretsDir            = "/etc/rekindle/secrets"
	IdentityPath          = SecretsDir + "/identity.pem" // certificate, then key
	ServiceAccountKeyPath = SecretsDir + "/service-account.key"
	EncryptionConfigPath  = SecretsDir + "/encryption.yaml"
)

// CA names a certificate authority whose key some nodes hold.
type CA string

// The CAs.
const (
	KubernetesCA CA = "ca"
	FrontProxyCA CA = "front-proxy-ca"
	EtcdCA       CA = "etcd-ca"
)

// CertPath is where the CA's public bundle is; it is one of the plan's files.
func (ca CA) CertPath() string { return "/etc/kubernetes/pki/" + string(ca) + ".crt" }

// Two more of the plan's files, on control planes.
const (
	// ClientCAPath holds the Kubernetes CA and the root, so that an identity can file a CSR.
	ClientCAPath = "/etc/kubernetes/pki/client-ca.crt"
	// SigningCAPath holds only the Kubernetes CA that signs, since the controller manager takes no bundle.
	SigningCAPath = "/etc/kubernetes/pki/signing-ca.crt"
)

// KeyPath is where the CA's key is, on a node that holds it.
func (ca CA) KeyPath() string { return SecretsDir + "/" + string(ca) + ".key" }

// Files that firstboot makes.
const (
	// IssuedDir holds the plan's Certificates.
	IssuedDir = "/var/lib/rekindle/pki"
	// EtcdClientCertPath (etcd and control-plane nodes; EtcdCA, client) is what firstboot calls
	// etcd with. It must be among the plan's Certificates.
	EtcdClientCertPath = IssuedDir + "/firstboot-etcd-client.pem"
	// ApproverCertPath (control-plane nodes; KubernetesCA, client, ApproverUser) likewise.
	ApproverCertPath = IssuedDir + "/approver.pem"
	// KubeletCertPath holds the kubelet's client certificate and key before the kubelet starts.
	// The kubelet rotates it; kube-proxy uses it too.
	KubeletCertPath = KubeletCertDir + "/kubelet-client-current.pem"
	KubeletCertDir  = KubeletDir + "/pki"
	KubeletDir      = "/var/lib/kubelet"
	// KubeletServingCertPath is made by the kubelet itself.
	KubeletServingCertPath = KubeletCertDir + "/kubelet-server-current.pem"

	// RunDir holds what lasts for one boot.
	RunDir = "/run/rekindle"
	// EtcdEnvPath sets etcd's own ETCD_INITIAL_CLUSTER, _STATE and _TOKEN variables.
	EtcdEnvPath = RunDir + "/etcd.env"
	// APIServerEnvPath sets EtcdServersVariable, the value of --etcd-servers.
	APIServerEnvPath    = RunDir + "/apiserver.env"
	EtcdServersVariable = "REKINDLE_ETCD_SERVERS"
	// ResolvConfPath is the kubelet's resolvConf: the host's resolvers, without loopback ones.
	ResolvConfPath = RunDir + "/resolv.conf"

	// EtcdDir holds the member's data, its nonce and all data that was moved aside.
	EtcdDir = "/var/lib/etcd"
	// EtcdDataDir is etcd's --data-dir.
	EtcdDataDir = EtcdDir + "/current/data"
	// StateDir holds what firstboot remembers.
	StateDir = "/var/lib/rekindle"
	// ImagesDir holds image archives (*.tar), which are imported and pinned before the kubelet starts.
	ImagesDir = StateDir + "/images"
	// CacheDir holds artifacts by their digest.
	CacheDir = StateDir + "/artifacts/sha256"

	CNIBinDir  = "/opt/cni/bin"
	CNIConfDir = "/etc/cni/net.d"
	// CNIConfPath is the built-in network's. containerd takes the first config by name.
	CNIConfPath = CNIConfDir + "/10-rekindle.conflist"
)

// Names in Kubernetes.
const (
	// ApproverUser may watch, approve and sign the two kubelet signers' CSRs, watch, patch and
	// delete Nodes, get nodes/proxy, and list and evict pods.
	ApproverUser = "rekindle:approver"
	// Annotation prefixes the annotations that Rekindle sets.
	Annotation = "rekindle-k8s.github.io/"
	// VXLANLabel, with the value VXLANAlways, marks a Node whose pods are reached through VXLAN even
	// from its own link.
	VXLANLabel  = Annotation + "vxlan"
	VXLANAlways = "always"
	// RecordAnnotation carries a node's signed record on its first CSR.
	RecordAnnotation = Annotation + "record"
	// AgainAnnotation marks such a CSR of a machine that is enrolled, and only needs another certificate.
	AgainAnnotation = Annotation + "again"
)

// ConsolesPath is where the kernel lists its consoles. The last one is /dev/console.
const ConsolesPath = "/sys/class/tty/console/active"

// SSHHoldPath is a file of sshd's that keeps keys from working until it is removed. A config with SSH keys writes it, since they may
// have been taken out since.
const SSHHoldPath = "/etc/ssh/sshd_config.d/00-rekindle-hold.conf"

// SSHUnits are the names that sshd has, where one process serves every login.
var SSHUnits = []string{"ssh.service", "sshd.service"}
