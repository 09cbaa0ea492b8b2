// Package rke2 converts an inventory and playbook for the lablabs.rke2 Ansible role.
package rke2

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/ansible"
	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// Recognizes reports whether the inventory names the role or has its groups.
func Recognizes(inv *ansible.Inventory) bool {
	return inv.Mentions("rke2") || inv.HasGroup("rke2_servers") || inv.HasGroup("masters") && inv.HasGroup("k8s_cluster")
}

// Convert reads the cluster from an inventory and the plays that apply the role.
func Convert(inv *ansible.Inventory, ledger *source.Ledger) (*draft.Cluster, error) {
	inv.ApplyPlays("rke2")
	// These are the groups of Rancher's own playbook.
	inv.GroupBy("masters", "rke2_servers")
	inv.GroupBy("workers", "rke2_agents")
	all := ansible.Hosts(inv.Hosts)
	serverGroup := cmp.Or(all.Var("rke2_servers_group_name").Text(), "masters")
	agentGroup := cmp.Or(all.Var("rke2_agents_group_name").Text(), "workers")
	all.Var("rke2_cluster_group_name").Text()

	c := &draft.Cluster{}
	parsed := &optionParser{ledger: ledger, seen: map[optionKey]*source.Value{}}
	var servers, agents ansible.Hosts
	for _, h := range inv.Hosts {
		switch kind := h.Var("rke2_type"); {
		case kind.Peek() == "server", kind.Peek() != "agent" && h.In(serverGroup):
			servers = append(servers, h)
			addNode(c, h, "server", parsed)
		case kind.Peek() == "agent", h.In(agentGroup):
			agents = append(agents, h)
			addNode(c, h, "agent", parsed)
		}
	}
	if len(servers) == 0 {
		return nil, fmt.Errorf("the inventory has no servers; list them in the group %s, or name the playbook that renames that group", serverGroup)
	}
	hosts := slices.Concat(servers, agents)
	options := parsed.options("rke2_server_options", servers.Var("rke2_server_options"))

	setComponents(c, hosts, options)
	// The role writes its own ranges after the options, so they win.
	c.Pods = draft.Ranges(source.First(hosts.Var("rke2_cluster_cidr"), options.last("cluster-cidr")), "10.42.0.0/16")
	c.Services = draft.Ranges(source.First(hosts.Var("rke2_service_cidr"), options.last("service-cidr")), "10.43.0.0/16")
	c.DNSDomain = draft.Carry(source.First(options.last("cluster-domain"), hosts.Var("rke2_cluster_domain")), "cluster.local")
	c.SetCNI(source.First(options.last("cni"), hosts.Var("rke2_cni")), "canal")
	setEndpoint(c, hosts)
	options.each("tls-san", c.AddSANs)
	setProxy(c, parsed.environment(hosts.Var("rke2_environment_options")))
	for _, mirror := range hosts.Var("rke2_custom_registry_mirrors").List() {
		mirror.Peek() // records why, should it be a template
		if name := mirror.Get("name").Text(); name != "" {
			c.AddMirrors(name, mirror.Get("endpoint"))
		}
	}
	c.Notes = append(c.Notes, "RKE2's packaged ingress controller and metrics server are not installed; list those that you need under manifests")
	inv.OmitAllBut(hosts, "it is in neither "+serverGroup+" nor "+agentGroup)
	ledger.Explain(rules...)
	return c, nil
}

func addNode(c *draft.Cluster, h *ansible.Host, kind string, parsed *optionParser) {
	if v := h.Var("rke2_type"); v.Peek() == kind {
		v.Take()
	}
	options := parsed.options("rke2_"+kind+"_options", h.Var("rke2_"+kind+"_options"))
	n := c.AddNode(draft.Carry(h.Var("rke2_node_name"), h.Name))
	// An RKE2 server takes ordinary pods unless it is tainted.
	n.ControlPlane, n.Etcd, n.Worker = kind == "server", kind == "server", true
	options.each("node-ip", n.SetAddress)
	n.SetAddress(h.Var("rke2_bind_address"))
	n.SetArch(h.Var("rke2_architecture"))
	n.AddLabels(h.Var("k8s_node_label"))
	options.each("node-label", n.AddLabels)
	n.AddTaints(h.Var("rke2_" + kind + "_node_taints"))
	n.AddTaints(h.Var("node_taints"))
	if kind == "server" && h.Var("rke2_server_taint").Flag(false) {
		n.AddTaints(source.Literal("CriticalAddonsOnly=true:NoExecute"))
	}
	options.each("node-taint", n.AddTaints)
	n.AddKubeletArgs(h.Var("rke2_kubelet_arg", "rke2_kubelet_args"))
	options.each("kubelet-arg", n.AddKubeletArgs)
	n.AddKubeletConfig(h.Var("rke2_kubelet_config"))
	if !options.last("node-ip").IsSet() && !n.HasAddress() {
		n.SetLoginAddress(h.Connection(), "ansible_host")
	}
}

func setComponents(c *draft.Cluster, hosts ansible.Hosts, options options) {
	c.SetName(nil, "rke2")
	c.SetVersion(hosts.Var("rke2_version"))
	for _, component := range []struct {
		name string
		args *draft.Args
	}{
		{"kube-apiserver", &c.APIServer},
		{"kube-controller-manager", &c.ControllerManager},
		{"kube-scheduler", &c.Scheduler},
		{"kube-proxy", &c.KubeProxy},
		{"etcd", &c.Etcd},
	} {
		variable := "rke2_" + strings.ReplaceAll(component.name, "-", "_") + "_arg"
		component.args.Add(hosts.Var(variable, variable+"s"))
		options.each(component.name+"-arg", component.args.Add)
	}
	c.APIServer.Set("service-node-port-range", options.last("service-node-port-range"))
	c.NoKubeProxy = source.First(options.last("disable-kube-proxy"), hosts.Var("disable_kube_proxy")).Flag(false)
	c.SetOffline(hosts.Var("rke2_airgap_mode"))
	if hosts.Var("rke2_disable_cloud_controller").Flag(false) {
		c.SetCloud(cmp.Or(hosts.Var("rke2_cloud_provider_name"), source.Literal("external")))
	}
}

func setEndpoint(c *draft.Cluster, hosts ansible.Hosts) {
	address := hosts.Var("rke2_api_ip")
	ha := hosts.Var("rke2_ha_mode").Flag(false)
	keepalived, kubeVIP := hosts.Var("rke2_ha_mode_keepalived").Flag(true), hosts.Var("rke2_ha_mode_kubevip").Flag(false)
	switch {
	case ha && keepalived:
		c.SetVIP(address, "keepalived")
	case ha && kubeVIP:
		c.SetVIP(address, "kube-vip")
	default:
		c.SetEndpoint(address, hosts.Var("rke2_apiserver_dest_port").Int(draft.APIPort, 65535))
	}
	c.AddSANs(hosts.Var("rke2_additional_sans"))
}

func setProxy(c *draft.Cluster, env options) {
	get := func(name string) *source.Value {
		return source.First(env.last("CONTAINERD_"+name), env.last(name), env.last(strings.ToLower(name)))
	}
	c.SetProxy(get("HTTP_PROXY"), get("HTTPS_PROXY"), get("NO_PROXY"))
}

var rules = []source.Rule{
	source.Because(`\.rewrite$`, "containerd cannot rewrite image names; give the mirror a URL with the path, or serve images under their own names"),
	source.Because(`registry_configs`, source.RegistryAuth),
	source.Because(`kubevip|loadbalancer_ip_range|^rke2_interface$|api_cidr`, "Rekindle holds api.vip itself; for Services' addresses, list kube-vip under manifests"),
	source.Because(`api_private`, source.Balancer),
	source.Because(`ingress|traefik|_disable$|manifests|static_pods`, source.AddOn),
	source.Because(`airgap|artifact|channel|install_|tarball`, source.Downloads),
	source.Because(`etcd`, source.Etcd),
	source.Because(`snapsho+t+er`, source.Runtime),
	source.Because(`kubeconf`, "use `rekindle kubeconfig`"),
	source.Because(`_path$|_port$`, source.Layout),
}
