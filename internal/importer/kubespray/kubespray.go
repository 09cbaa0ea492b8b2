// Package kubespray converts a Kubespray inventory.
package kubespray

import (
	"errors"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/ansible"
	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// Recognizes reports whether the inventory has Kubespray's groups.
func Recognizes(inv *ansible.Inventory) bool {
	return inv.HasGroup("kube_control_plane", "kube-master", "kube_master", "kube_node", "kube-node")
}

// Convert reads the cluster from an inventory.
func Convert(inv *ansible.Inventory, ledger *source.Ledger) (*draft.Cluster, error) {
	// Kubespray derives these groups as it starts, so their group_vars apply even if no file lists them.
	inv.GroupBy("kube_control_plane", "kube-master", "kube_master")
	inv.GroupBy("kube_node", "kube-node")
	inv.GroupBy("k8s_cluster", "kube_control_plane", "kube_node", "calico_rr", "calico-rr")

	c := &draft.Cluster{}
	var controlPlane, others ansible.Hosts
	for _, h := range inv.Hosts {
		switch {
		case h.In("kube_control_plane"):
			controlPlane = append(controlPlane, h)
		case h.In("kube_node", "etcd"):
			others = append(others, h)
		default:
			continue
		}
		addNode(c, h)
	}
	if len(controlPlane) == 0 {
		return nil, errors.New("the inventory has no control plane; list its hosts in the group kube_control_plane")
	}
	hosts := slices.Concat(controlPlane, others)
	setComponents(c, hosts)
	setHardening(c, hosts)
	setNetwork(c, hosts)
	setEndpoint(c, hosts)
	setMirrors(c, hosts)
	c.SetProxy(hosts.Var("http_proxy"), hosts.Var("https_proxy"), hosts.Var("no_proxy"), hosts.Var("additional_no_proxy"))
	if servers := hosts.Var("ntp_servers"); hosts.Var("ntp_enabled").Flag(false) && hosts.Var("ntp_manage_config").Flag(false) {
		c.AddNTP(servers)
	} else {
		servers.Skip("Kubespray uses these only with ntp_enabled and ntp_manage_config; see defaults.ntp")
	}
	inv.OmitAllBut(hosts, "it is in none of kube_control_plane, kube_node and etcd")
	ledger.Explain(rules...)
	return c, nil
}

func addNode(c *draft.Cluster, h *ansible.Host) {
	n := c.AddNode(draft.Carry(h.Var("kube_override_hostname"), h.Name))
	n.ControlPlane, n.Etcd, n.Worker = h.In("kube_control_plane"), h.In("etcd"), h.In("kube_node")
	ip := h.Var("ip", "access_ip")
	n.SetAddress(ip)
	if !ip.IsSet() {
		n.SetLoginAddress(h.Connection(), "ansible_host")
	}
	n.SetAddress(h.Var("ip6", "access_ip6"))
	n.SetArch(h.Var("host_architecture", "image_arch"))
	n.AddLabels(h.Var("node_labels"))
	n.AddTaints(h.Var("node_taints"))
	n.AddSysctls(h.Var("additional_sysctl"))
	n.AddKubeletArgs(h.Var("kubelet_custom_flags"))
	n.Kubelet.AddGates(h.Var("kubelet_feature_gates"))
	n.SetKubeletNumber("maxPods", h.Var("kubelet_max_pods"))
	n.SetKubeletNumber("podPidsLimit", h.Var("kubelet_pod_pids_limit"))
	hardenKubelet(n, h)
	n.AddKubeletConfig(h.Var("kubelet_config_extra_args"))
	if n.Worker && !n.ControlPlane {
		n.AddKubeletArgs(h.Var("kubelet_node_custom_flags"))
		n.AddKubeletConfig(h.Var("kubelet_node_config_extra_args"))
	}
}

func setComponents(c *draft.Cluster, hosts ansible.Hosts) {
	c.SetName(hosts.Var("cluster_name"), "kubespray")
	c.SetVersion(hosts.Var("kube_version"))
	if c.SetCloud(hosts.Var("cloud_provider")); c.ExternalCloud {
		c.SetCloud(hosts.Var("external_cloud_provider"))
	}
	c.SetMirror(hosts.Var("files_repo"))
	c.Gates.Add(hosts.Var("kube_feature_gates"))
	c.APIServer.Add(hosts.Var("kube_kubeadm_apiserver_extra_args"))
	c.APIServer.Set("service-node-port-range", hosts.Var("kube_apiserver_node_port_range"))
	c.APIServer.Set("event-ttl", hosts.Var("event_ttl_duration"))
	if hosts.Var("kube_oidc_auth").Flag(false) {
		c.APIServer.Need("oidc-issuer-url", hosts.Var("kube_oidc_url"))
		c.APIServer.Need("oidc-client-id", hosts.Var("kube_oidc_client_id"))
		for _, name := range []string{"ca_file", "username_claim", "username_prefix", "groups_claim", "groups_prefix"} {
			c.APIServer.Set("oidc-"+strings.ReplaceAll(name, "_", "-"), hosts.Var("kube_oidc_"+name))
		}
	}
	c.APIServer.AddGates(hosts.Var("kube_apiserver_feature_gates"))
	c.ControllerManager.Add(hosts.Var("kube_kubeadm_controller_extra_args"))
	c.ControllerManager.AddGates(hosts.Var("kube_controller_feature_gates"))
	c.Scheduler.Add(hosts.Var("kube_kubeadm_scheduler_extra_args"))
	c.Scheduler.AddGates(hosts.Var("kube_scheduler_feature_gates"))
	c.KubeProxy.AddGates(hosts.Var("kube_proxy_feature_gates"))
	c.NoKubeProxy = hosts.Var("kube_proxy_remove").Flag(false)
	for _, name := range []string{"quota_backend_bytes", "max_request_bytes", "heartbeat_interval", "election_timeout", "snapshot_count"} {
		c.Etcd.Set(strings.ReplaceAll(name, "_", "-"), hosts.Var("etcd_"+name))
	}
	for _, f := range hosts.Var("etcd_extra_vars").Entries() {
		if name, ok := strings.CutPrefix(f.Key, "ETCD_"); ok {
			c.Etcd.Set(strings.ToLower(strings.ReplaceAll(name, "_", "-")), f.Value)
		}
	}
}

func setNetwork(c *draft.Cluster, hosts ansible.Hosts) {
	if hosts.Var("ipv4_stack").Flag(true) {
		c.Pods = draft.Ranges(hosts.Var("kube_pods_subnet"), "10.233.64.0/18")
		c.Services = draft.Ranges(hosts.Var("kube_service_addresses"), "10.233.0.0/18")
		c.NodePrefixIPv4 = hosts.Var("kube_network_node_prefix").Int(0, 32)
	}
	if hosts.Var("ipv6_stack", "enable_dual_stack_networks").Flag(false) {
		c.Pods = append(c.Pods, draft.Ranges(hosts.Var("kube_pods_subnet_ipv6"), "fd85:ee78:d8a6:8607::1:0/112")...)
		c.Services = append(c.Services, draft.Ranges(hosts.Var("kube_service_addresses_ipv6"), "fd85:ee78:d8a6:8607::1000/116")...)
		c.NodePrefixIPv6 = hosts.Var("kube_network_node_prefix_ipv6").Int(120, 128)
	}
	domain := hosts.Var("dns_domain")
	if !domain.IsSet() {
		domain = hosts.Var("cluster_name")
	}
	c.DNSDomain = draft.Carry(domain, "cluster.local")
	c.SetCNI(hosts.Var("kube_network_plugin"), "calico")
}

// setEndpoint prefers the balancer's address to its name, which Kubespray writes into hosts files.
func setEndpoint(c *draft.Cluster, hosts ansible.Hosts) {
	balancer, domain := hosts.Var("loadbalancer_apiserver"), hosts.Var("apiserver_loadbalancer_domain_name")
	address, vip := balancer.Get("address"), hosts.Var("kube_vip_address")
	port := balancer.Get("port").Int(hosts.Var("kube_apiserver_port").Int(draft.APIPort, 65535), 65535)
	if !hosts.Var("kube_vip_enabled").Flag(true) {
		vip.Skip("kube_vip_enabled is false")
		vip = nil
	}
	switch {
	case vip.IsSet() && (!address.IsSet() || address.Peek() == vip.Peek()):
		c.SetVIP(source.First(vip, address), "kube-vip")
		vip = nil
	case address.IsSet():
		c.SetEndpoint(address, port)
	case balancer.IsSet():
		c.SetEndpoint(domain, port)
		domain = nil
	}
	if domain.Peek() == "lb-apiserver.kubernetes.local" {
		domain.Skip("this name exists only in Kubespray's hosts files")
		domain = nil
	}
	c.AddSANs(domain)
	c.AddSANs(vip)
	c.AddSANs(hosts.Var("supplementary_addresses_in_ssl_keys"))
	if v := hosts.Var("kube_apiserver_port"); v.Peek() != "" && v.Peek() != "6443" {
		c.Notes = append(c.Notes, v.Pos.String()+": kube_apiserver_port: Rekindle's API servers always listen on port 6443")
	}
}

func setMirrors(c *draft.Cluster, hosts ansible.Hosts) {
	for _, registry := range hosts.Var("containerd_registries_mirrors").List() {
		registry.Peek() // records why, should it be a template
		prefix := registry.Get("prefix").Text()
		for _, mirror := range registry.Get("mirrors").List() {
			if prefix == "" {
				break
			}
			c.AddMirrors(prefix, mirror.Get("host"))
			// These restate what a mirror does anyway.
			if v := mirror.Get("capabilities"); len(v.List()) == 2 {
				v.Take()
			}
			if on, ok := source.ParseFlag(mirror.Get("skip_verify").Peek()); ok && !on {
				mirror.Get("skip_verify").Take()
			}
		}
	}
	for _, f := range hosts.Var("containerd_registries").Entries() {
		c.AddMirrors(f.Key, f.Value)
	}
	c.AddMirrors("docker.io", hosts.Var("docker_registry_mirrors"))
}

var rules = []source.Rule{
	source.Because(`registry_auth|insecure_registr|\.(skip_verify|ca|client)$`, source.RegistryAuth),
	source.Because(`^(containerd|docker|crio|kata|container_manager|runc|crun|gvisor)`, source.Runtime),
	source.Because(`^(calico|cilium|flannel|weave|kube_ovn|kube_router|macvlan|custom_cni|kube_network_plugin)`, source.PodNetwork),
	source.Because(`^kube_vip`, "Rekindle holds api.vip itself; for BGP or Services' addresses, list kube-vip under manifests"),
	source.Because(`^loadbalancer_apiserver_`, source.Balancer),
	source.Because(`^kube_proxy_`, source.ProxyMode),
	source.Because(`^(kube_pods_subnet|kube_service_addresses|kube_network_node_prefix)`, "this IP family is turned off"),
	source.Because(`^etcd_`, source.Etcd),
	source.Because(`coredns|nodelocaldns|skydns|^dns_|^ndots|resolvconf|upstream_dns`, source.ClusterDNS),
	source.Because(`^(helm|registry|metrics_server|local_path|local_volume|ingress|cert_manager|metallb|argocd|dashboard|`+
		`gateway_api|node_feature|krew|deploy_netchecker|persistent_volumes)|_csi_|provisioner`, source.AddOn),
	source.Because(`_(repo|url|checksum|version|image_tag)$|^download`, source.Downloads),
	source.Because(`renew_certificates`, source.Certificates),
	source.Because(`_dir$|^kube_(owner|cert_group)$`, source.Layout),
	source.Because(`^kube_encrypt`, "Rekindle always encrypts Secrets at rest"),
	source.Because(`^kubernetes_audit$|^audit_log_path`, "Rekindle always keeps an audit log, in /var/log/kubernetes"),
	source.Because(`audit|admission`, source.Files),
	source.Because(`^kube_pod_security`, "set kubernetes.podSecurity"),
	source.Because(`^kubelet_(rotate|auth)|^authorization_modes$|_bind_address$`, "Rekindle decides this, and its choice is the hardened one"),
	source.Because(`cloud_provider`, source.Cloud),
}
