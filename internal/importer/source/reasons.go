package source

// Reasons that hold for the settings of more than one tool.
const (
	NoSSH        = "Rekindle does not log in to machines"
	AddOn        = "Rekindle installs no add-ons; list their manifests under manifests"
	PodNetwork   = "a setting of the old pod network; to keep that network, set network.cni to none and list it under manifests"
	Runtime      = "Rekindle installs containerd; tune it under defaults.containerd"
	Downloads    = "Rekindle chooses its own downloads; serve them from artifacts.url, and images from registries"
	Certificates = "Rekindle makes its own CAs, and nodes renew their certificates"
	Balancer     = "the balancer built into every node replaces it"
	ProxyMode    = "kube-proxy runs in Rekindle's default mode; change that under kubernetes.kubeProxy.args"
	RegistryAuth = "set registries.HOST.username and password (env:NAME or file:PATH), and CAs under defaults.trustedCAs"
	Layout       = "Rekindle has its own fixed paths, ports and users"
	ClusterDNS   = "Rekindle runs CoreDNS at the tenth address of network.services; tune it under kubernetes.coreDNS"
	Cloud        = "set kubernetes.cloudProvider to external and list the cloud's controller under manifests"
	Etcd         = "Rekindle runs etcd itself; tune it under etcd.args and etcd.snapshots"
	Files        = "add the file under defaults.files and name it in the component's args"
)
