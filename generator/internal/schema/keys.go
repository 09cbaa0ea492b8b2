package schema

import (
	"slices"
	"strconv"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The values of the two keys that identify a cluster file.
const (
	APIVersion = "rekindle/v1"
	Kind       = "Cluster"
)

var (
	lines = &key{shape: line}
	roles = &key{shape: line, values: []string{"control-plane", "etcd", "worker"}}
)

func argsOf(program string) *key {
	return &key{name: "args", shape: args, doc: "More arguments for " + program + ": a map, or a list of `name=value` with or without dashes."}
}

var root = &key{shape: object, doc: "A Rekindle cluster file.", keys: []*key{
	{name: "apiVersion", required: true, values: []string{APIVersion}, doc: "The version of this file's format."},
	{name: "kind", required: true, values: []string{Kind}, doc: "What this file describes."},
	{name: "name", required: true, doc: "The cluster's name: letters, digits, dashes and dots. It cannot change later."},
	{name: "secrets", shape: object, doc: "How the secrets file is stored.", keys: []*key{
		{name: "recipients", shape: list, elem: lines, doc: "The age, SSH or age-plugin public keys to which the secrets file is encrypted. The private key comes from `REKINDLE_AGE_KEY`."},
	}},
	{name: "pki", shape: object, doc: "Certificates.", keys: []*key{
		{name: "certLifetime", fallback: defaultsTo(DefaultCertLifetime),
			doc: "How long component certificates last. Nodes renew them by themselves."},
	}},
	{name: "kubernetes", shape: object, required: true, doc: "The Kubernetes release and its cluster-wide components.", keys: []*key{
		{name: "version", required: true, doc: "The release, such as `1.37.2` or `v1.37.2`. With `1.37`, Rekindle chooses the patch release."},
		{name: "featureGates", shape: table, elem: &key{shape: boolean}, doc: "Feature gates for every component."},
		{name: "cloudProvider", values: []string{"none", "external"}, fallback: defaultsTo(DefaultCloudProvider),
			doc: "With `external`, a cloud controller from `manifests` initialises the nodes."},
		{name: "metrics", shape: boolean, fallback: defaultsTo(DefaultMetrics),
			doc: "Serve the metrics of Rekindle and the components on the node's address, with Services to find them by. Those of etcd and kube-proxy then ask for no login."},
		{name: "podSecurity", values: []string{string(plan.Privileged), string(plan.Baseline), string(plan.Restricted)}, fallback: defaultsTo(DefaultPodSecurity),
			doc: "The Pod Security level of every namespace that has no label of its own. `kube-system` is exempt."},
		{name: "adminGroup", fallback: defaultsTo(DefaultAdminGroup),
			doc: "The group that `kubeconfig` issues for, and that is `cluster-admin`. Changing it shuts out every earlier kubeconfig of an administrator."},
		{name: "apiServer", shape: object, doc: "The API server.", keys: []*key{argsOf("kube-apiserver")}},
		{name: "controllerManager", shape: object, doc: "The controller manager.", keys: []*key{argsOf("kube-controller-manager")}},
		{name: "scheduler", shape: object, doc: "The scheduler.", keys: []*key{argsOf("kube-scheduler")}},
		{name: "kubeProxy", shape: object, doc: "The proxy that implements Services.", keys: []*key{
			{name: "enabled", shape: boolean, fallback: defaultsTo(DefaultKubeProxyEnabled),
				doc: "Turn it off for a pod network that replaces kube-proxy."},
			argsOf("kube-proxy"),
		}},
		{name: "coreDNS", shape: object, doc: "The cluster's DNS.", keys: []*key{
			{name: "enabled", shape: boolean, fallback: defaultsTo(DefaultCoreDNSEnabled),
				doc: "Turn it off to bring your own, at the tenth address of `network.services`."},
			{name: "replicas", shape: integer, min: 1, max: 100, fallback: fallback{rule: strconv.Itoa(DefaultCoreDNSReplicas) + ", or as it was scaled since"},
				doc: "How many pods it has."},
			{name: "forwarders", shape: list, elem: lines, fallback: fallback{rule: "the node's resolvers"},
				doc: "The servers that it asks for names outside the cluster: up to 15 addresses, each with an optional port."},
			{name: "stubDomains", shape: table, elem: &key{shape: list, elem: lines}, doc: "Domains that have servers of their own, written likewise."},
		}},
	}},
	{name: "versions", shape: object, doc: "Releases to run in place of those that go with `kubernetes.version`, each written as `1.4.4`.", keys: []*key{
		{name: "etcd", doc: "The release of etcd."},
		{name: "containerd", doc: "The release of containerd."},
		{name: "runc", doc: "The release of runc."},
		{name: "cniPlugins", doc: "The release of the CNI plugins."},
		{name: "coredns", doc: "The release of CoreDNS."},
	}},
	{name: "maintenance", shape: object, doc: "What nodes do by themselves.", keys: []*key{
		{name: "window", doc: "When the nodes update their OS and reboot, one at a time, such as `Sat,Sun 02:00-05:00 Europe/Berlin`. Without days it is daily, and without a zone in UTC."},
	}},
	{name: "etcd", shape: object, doc: "The cluster's database.", keys: []*key{
		argsOf("etcd"),
		{name: "snapshots", shape: object, doc: "Snapshots that each etcd node saves to its own disk.", keys: []*key{
			{name: "every", fallback: defaultsTo(DefaultSnapshotsEvery),
				doc: "The time between snapshots. `0` turns them off."},
			{name: "keep", shape: integer, min: 1, max: 10000, fallback: defaultsTo(DefaultSnapshotsKeep),
				doc: "How many snapshots each node keeps."},
			{name: "dir", fallback: fallback{rule: plan.SnapshotsOnEtcdDisk + " with an etcdDisk, and else " + plan.SnapshotsDir},
				doc: "The folder that holds them."},
			{name: "s3", shape: object, secret: true, doc: "A bucket to which one node uploads them, encrypted. It keeps as many as a node does.", keys: []*key{
				{name: "endpoint", required: true, doc: "The server's URL, such as `https://s3.eu-central-1.amazonaws.com`."},
				{name: "bucket", required: true, doc: "The bucket, which must exist."},
				{name: "prefix", doc: "The folder in it, under which each cluster has its own."},
				{name: "region", fallback: fallback{rule: "what the server says"}, doc: "The bucket's region."},
				{name: "accessKey", required: true, doc: "Where to find the access key's ID: `env:VARIABLE` or `file:PATH`."},
				{name: "secretKey", required: true, doc: "Where to find its secret: `env:VARIABLE` or `file:PATH`."},
			}},
		}},
	}},
	{name: "api", shape: object, doc: "How people reach the API servers. Joining never depends on it.", keys: []*key{
		{name: "vip", doc: "A free address on the control-plane nodes' network, which one of them holds at a time."},
		{name: "endpoint", fallback: fallback{rule: "the VIP, or a control-plane node"},
			doc: "The `host:port` that kubeconfigs name, such as a load balancer. " +
				"The port defaults to " + strconv.Itoa(DefaultEndpointPort) + "."},
		{name: "sans", shape: list, elem: lines, doc: "More names and addresses for the API servers' certificate."},
	}},
	{name: "network", shape: object, doc: "The networks of pods and Services. The ranges and the domain cannot change later.", keys: []*key{
		{name: "pods", shape: list, elem: lines, fallback: defaultsTo(DefaultPods...),
			doc: "The range of pod addresses, one for each IP family that the nodes have."},
		{name: "services", shape: list, elem: lines, fallback: defaultsTo(DefaultServices...),
			doc: "The range of Service addresses, one for each IP family that the nodes have."},
		{name: "nodePrefix", shape: object, doc: "The size of each node's share of the pod range.", keys: []*key{
			{name: "ipv4", shape: integer, min: 8, max: 29, fallback: defaultsTo(DefaultNodePrefixIPv4),
				doc: "The prefix length for IPv4."},
			{name: "ipv6", shape: integer, min: 16, max: 125, fallback: defaultsTo(DefaultNodePrefixIPv6),
				doc: "The prefix length for IPv6."},
		}},
		{name: "dnsDomain", fallback: defaultsTo(DefaultDNSDomain),
			doc: "The DNS domain of Services."},
		{name: "cni", values: []string{"builtin", "none"}, fallback: defaultsTo(DefaultCNI),
			doc: "The pod network. With `none`, bring your own through `manifests`."},
		{name: "policy", shape: boolean, fallback: defaultsTo(DefaultNetworkPolicy),
			doc: "Whether the built-in pod network enforces NetworkPolicies."},
	}},
	{name: "artifacts", shape: object, doc: "Where nodes get their programs and images.", keys: []*key{
		{name: "url", doc: "The HTTP or HTTPS URL at which you serve the output's `artifacts` folder."},
		{name: "seed", values: []string{"firstboot", "all"}, fallback: defaultsTo(DefaultSeed).except("or no seed disk if there is a url"),
			doc: "What each `seed.iso` holds beside the config. With `all`, that is every program and image of the node, from `rekindle fetch`."},
		{name: "offline", shape: boolean, fallback: defaultsTo(DefaultOffline),
			doc: "Nodes never try upstream, and pull images only from mirrors. It needs `rekindle fetch`."},
		{name: "images", shape: list, elem: lines, doc: "More images for `rekindle fetch` to bundle and for every node to preload."},
	}},
	{name: "registries", shape: table, doc: "Image registries by host, such as `docker.io`. `_default` sets mirrors for all the others.", elem: &key{shape: object, secret: true, keys: []*key{
		{name: "mirrors", shape: list, elem: lines, doc: "URLs to try, in order, before the registry itself."},
		{name: "skipVerify", shape: boolean, doc: "Take any certificate from this host, be it a registry or a mirror. Prefer `trustedCAs`."},
		{name: "username", doc: "The user to log in as."},
		{name: "password", doc: "Where `generate` finds the password: `env:VARIABLE` or `file:PATH`."},
	}}},
	{name: "proxy", shape: object, secret: true, doc: "An HTTP proxy for containerd, downloads and packages. Cluster traffic never goes through it.", keys: []*key{
		{name: "http", doc: "The proxy's URL for HTTP."},
		{name: "https", doc: "The proxy's URL for HTTPS."},
		{name: "noProxy", shape: list, elem: lines, doc: "Hosts, domains and ranges to reach directly."},
	}},
	{name: "manifests", shape: list, elem: lines, doc: "Files or globs of Kubernetes objects. Each is applied once per content and never pruned."},
	{name: "defaults", shape: object, machine: true, keys: nodeKeys, doc: "Any node key, for every node. A node's maps merge over it, `files` and `units` merge by path and name, and other values replace it, as do `install`, `image` and `etcdDisk`."},
	{name: "nodes", shape: list, required: true, elem: node, doc: "The machines."},
	{name: "pools", shape: list, elem: pool, doc: "Workers that share one config, such as the clones of a VM template."},
}}

var node = &key{shape: object, machine: true, keys: nodeKeys}

// neededByNodes are the keys that a node must have, from its own entry or from the defaults.
var neededByNodes = []string{"name", "address", "os"}

var nodeKeys = []*key{
	{name: "name", doc: "The node's only name, in Kubernetes, etcd and certificates: letters, digits, dashes and dots. It is lower-cased."},
	{name: "roles", shape: list, elem: roles, fallback: defaultsTo(DefaultRole),
		doc: "What the node does. If no node has `etcd`, the control-plane nodes run it. A node without `worker` is tainted."},
	{name: "address", shape: list, elem: lines, doc: "The node's address, or an IPv4 and an IPv6 one. With a prefix length it is configured statically. Without one, it is the address that DHCP or the image gives."},
	{name: "os", values: []string{"flatcar", "fedora-coreos", "debian", "ubuntu", "rocky"}, doc: "The operating system of the image that the machine boots."},
	{name: "osVersion", doc: "The OS's channel or release, such as `stable`. A netboot installs it, and `index.json` records it for other tools."},
	{name: "arch", values: []string{"amd64", "arm64"}, fallback: defaultsTo(DefaultArch),
		doc: "The processor architecture."},
	{name: "platform", values: platforms, fallback: defaultsTo(DefaultPlatform),
		doc: "The kind of machine, which decides the form and the size limit of its config."},
	{name: "mac", doc: "The MAC address of the link that gets a static address or carries the VLAN. A netboot knows the machine by it."},
	{name: "interface", doc: "The name of the link that gets a static address or carries the VLAN, such as `eno1`."},
	{name: "mtu", shape: integer, min: 576, max: 65535, doc: "The MTU of a link with a static address, a bond or a VLAN."},
	bondKey,
	vlanKey,
	{name: "gateway", shape: list, elem: lines, doc: "The default gateway for a static address, or an IPv4 and an IPv6 one."},
	{name: "dns", shape: list, elem: lines, doc: "The addresses of DNS servers, for a node with a static address."},
	{name: "ntp", shape: list, elem: lines, doc: "The names or addresses of time servers."},
	linksKey,
	bmcKey,
	installKey,
	imageKey,
	etcdDiskKey,
	disksKey,
	{name: "sshKeys", shape: list, elem: &key{shape: text}, doc: "Public SSH keys, for people. Rekindle never uses SSH."},
	{name: "trustedCAs", shape: list, elem: &key{shape: text}, doc: "CA certificates for the node to trust, each a file's path or PEM text."},
	{name: "labels", shape: table, elem: &key{shape: line, nullable: true}, doc: "Labels of the Node, restricted ones such as `node-role.kubernetes.io/*` included."},
	{name: "taints", shape: list, elem: lines, doc: "Taints of the Node, each `key=value:Effect` or `key:Effect`."},
	{name: "sysctls", shape: table, elem: lines, doc: "Kernel settings, such as `fs.inotify.max_user_instances`."},
	{name: "packages", shape: list, elem: lines, doc: "Packages to install before the kubelet starts, such as `open-iscsi`, on Debian, Ubuntu and Rocky. None is ever removed."},
	{name: "kubelet", shape: object, doc: "The kubelet.", keys: []*key{
		argsOf("the kubelet"),
		{name: "config", shape: foreign, doc: "Fields of the KubeletConfiguration, such as `maxPods`."},
	}},
	{name: "containerd", shape: text, doc: "TOML to merge into containerd's configuration."},
	{name: "files", shape: list, doc: "Files to write on the node. One that the image already has is replaced.", elem: &key{shape: object, keys: []*key{
		{name: "path", required: true, doc: "The absolute path on the node."},
		{name: "mode", fallback: defaultsTo(DefaultFileMode),
			doc: "The permissions, always read as octal."},
		{name: "content", shape: binary, doc: "The file's content."},
		{name: "source", doc: "A local file to copy byte for byte, instead of `content`."},
		{name: "roles", shape: list, elem: roles, doc: "Write it only on nodes that have one of these roles."},
	}}},
	{name: "units", shape: list, doc: "Units for systemd.", elem: &key{shape: object, keys: []*key{
		{name: "name", required: true, doc: "The unit's name, such as `backup.service`."},
		{name: "content", shape: text, doc: "The unit file. Leave it out to enable or disable a unit of the image."},
		{name: "enabled", shape: boolean, fallback: fallback{rule: "true, unless its content has no [Install] section"},
			doc: "Whether the unit starts at boot."},
		{name: "roles", shape: list, elem: roles, doc: "It is only for nodes that have one of these roles."},
	}}},
	{name: "butane", shape: foreign, doc: "Butane to merge last, on Flatcar and Fedora CoreOS. Its lists append to Rekindle's."},
	{name: "cloudConfig", shape: foreign, doc: "Cloud-config to merge last, on Debian, Ubuntu and Rocky. Its lists append to Rekindle's."},
}

func (k *key) neededByNode() bool {
	return slices.Contains(nodeKeys, k) && slices.Contains(neededByNodes, k.name)
}
