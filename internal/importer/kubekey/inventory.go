package kubekey

import (
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// scope holds the maps of variables that apply to a host, the strongest first. KubeKey merges them
// key by key.
type scope []*source.Value

func (s scope) all(path string) []*source.Value {
	var values []*source.Value
	for _, vars := range s {
		values = append(values, vars.Get(strings.Split(path, ".")...))
	}
	return values
}

// get returns the strongest value at any of the dotted paths.
func (s scope) get(paths ...string) *source.Value {
	var values []*source.Value
	for _, path := range paths {
		values = append(values, s.all(path)...)
	}
	return source.First(values...)
}

// merged returns the entries of the maps at a path, or the strongest value if that is no map.
func (s scope) merged(path string) *source.Value {
	out := &source.Value{Kind: source.Map}
	for _, v := range s.all(path) {
		if v.IsSet() && v.Kind != source.Map {
			return s.get(path)
		}
		for _, f := range v.Entries() {
			if stronger := out.Get(f.Key); stronger != nil {
				stronger.Replaces(f.Value)
			} else {
				out.Put(f.Key, f.Value)
			}
		}
	}
	return out
}

func convertInventory(inventory, config *source.Value, ledger *source.Ledger) (*draft.Cluster, error) {
	const template = "only KubeKey can work out this template"
	inventory.Hide("{{", template)
	config.Hide("{{", template)
	spec := inventory.Get("spec")
	groups := spec.Get("groups")

	// A host may be named in a group alone.
	hosts := slices.Clone(spec.Get("hosts").Entries())
	members := map[string]map[string]bool{}
	for _, g := range groups.Entries() {
		members[g.Key] = map[string]bool{}
		collect(groups, g.Key, members[g.Key], map[string]bool{})
		for _, name := range g.Value.Get("hosts").List() {
			if name.Peek() != "" && !slices.ContainsFunc(hosts, func(h source.Field) bool { return h.Key == name.Peek() }) {
				hosts = append(hosts, source.Field{Key: name.Peek(), Value: &source.Value{Pos: name.Pos}})
			}
		}
	}

	c := &draft.Cluster{}
	var cluster scope
	for _, host := range hosts {
		controlPlane, etcd, worker := members["kube_control_plane"][host.Key], members["etcd"][host.Key], members["kube_worker"][host.Key]
		if !controlPlane && !etcd && !worker {
			ledger.Omit(host.Value.Pos, "host "+host.Key, noRole)
			host.Value.Take()
			continue
		}
		s := scope{config.Get("spec"), host.Value}
		for _, g := range slices.Backward(groups.Entries()) {
			if members[g.Key][host.Key] {
				s = append(s, g.Value.Get("vars"))
			}
		}
		s = append(s, spec.Get("vars"))
		if cluster == nil && controlPlane {
			cluster = s
		}
		n := c.AddNode(draft.Carry(s.get("hostname"), host.Key))
		n.ControlPlane, n.Etcd, n.Worker = controlPlane, etcd, worker
		describeNode(n, host.Key, s)
	}
	if cluster == nil {
		return nil, inventory.Pos.Errorf("the Inventory has no control plane; list its hosts under spec.groups.kube_control_plane")
	}
	if config == nil {
		c.Notes = append(c.Notes, "no Config document was given, so KubeKey's defaults apply; name that file too if you have one")
	}
	name := inventory.Get("metadata", "name")
	if name.Text() == "default" {
		name = nil
	}
	c.SetName(source.First(cluster.get("kubernetes.cluster_name"), name), "kubekey")
	describeCluster(c, cluster)
	return c, nil
}

// collect adds the hosts of a group and of the groups inside it.
func collect(groups *source.Value, name string, hosts, seen map[string]bool) {
	if seen[name] {
		return
	}
	seen[name] = true
	for _, host := range groups.Get(name, "hosts").Words() {
		hosts[host] = true
	}
	for _, child := range groups.Get(name, "groups").Words() {
		collect(groups, child, hosts, seen)
	}
}

func describeNode(n *draft.Node, name string, s scope) {
	n.SetAddress(s.get("internal_ipv4"))
	n.SetAddress(s.get("internal_ipv6"))
	if !s.get("internal_ipv4").IsSet() {
		n.SetLoginAddress(s.get("connector.host"), "connector.host")
		n.SetLoginAddress(source.Literal(name), "the host's name")
	}
	n.SetArch(s.get("binary_type"))
	n.AddLabels(s.merged("kubernetes.custom_labels"))
	n.AddTaints(s.get("kubernetes.custom_taints"))
	n.AddKubeletArgs(s.merged("kubernetes.kubelet.extra_args"))
	n.Kubelet.AddGates(s.merged("kubernetes.kubelet.feature_gates"))
	n.SetKubeletNumber("maxPods", s.get("kubernetes.kubelet.max_pods", "cni.max_pods"))
	n.SetKubeletNumber("podPidsLimit", s.get("kubernetes.kubelet.pod_pids_limit"))
	n.SetKubeletConfig("containerLogMaxSize", s.get("kubernetes.kubelet.container_log_max_size"))
	n.SetKubeletNumber("containerLogMaxFiles", s.get("kubernetes.kubelet.container_log_max_files"))
	n.AddKubeletConfig(s.merged("kubernetes.kubelet.extra_config"))
}

func describeCluster(c *draft.Cluster, s scope) {
	c.SetVersion(s.get("kubernetes.kube_version", "kube_version"))
	c.APIServer.Add(s.merged("kubernetes.apiserver.extra_args"))
	c.ControllerManager.Add(s.merged("kubernetes.controller_manager.extra_args"))
	c.Scheduler.Add(s.merged("kubernetes.scheduler.extra_args"))
	c.NoKubeProxy = !s.get("kubernetes.kube_proxy.enabled").Flag(true)
	for _, arg := range etcdArgs {
		c.Etcd.Set(arg.flag, s.get("etcd.env."+arg.config))
	}

	c.Pods = draft.Ranges(s.get("cni.pod_cidr"), defaultPods)
	c.Services = draft.Ranges(s.get("cni.service_cidr"), defaultServices)
	c.NodePrefixIPv4 = s.get("cni.ipv4_mask_size").Int(0, 32)
	c.NodePrefixIPv6 = s.get("cni.ipv6_mask_size").Int(0, 128)
	c.DNSDomain = draft.Carry(s.get("dns.domain", "dns.dns_domain"), "cluster.local")
	c.SetCNI(s.get("cni.type"), defaultCNI)

	const e = "kubernetes.control_plane_endpoint."
	var address *source.Value
	kind := draft.Carry(s.get(e+"type"), "local").Value
	if kind == "kube-vip" || kind == "kube_vip" {
		kind = "kube_vip"
	}
	if kind != "haproxy" {
		address = s.get(e + kind + ".address")
	}
	setEndpoint(c, s.get(e+"host"), address, s.get(e+"port").Int(draft.APIPort, 65535), kind == "kube_vip", false)
	c.AddSANs(s.get("kubernetes.apiserver.certSANs"))
	c.AddMirrors("docker.io", s.get("cri.registry.mirrors"))
	if s.get("native.ntp.enabled").Flag(true) {
		c.AddNTP(s.get("native.ntp.servers"))
	}
}
