package kubekey

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

func convertCluster(doc *source.Value, ledger *source.Ledger) (*draft.Cluster, error) {
	c := &draft.Cluster{}
	spec := doc.GetFold("spec")
	if err := addHosts(c, spec, ledger); err != nil {
		return nil, err
	}
	if len(c.Nodes) == 0 {
		return nil, doc.Pos.Errorf("the Cluster has no host with a role; fill in spec.hosts and spec.roleGroups")
	}
	c.SetName(doc.GetFold("metadata", "name"), "kubekey")

	k := spec.GetFold("kubernetes")
	c.SetVersion(k.GetFold("version"))
	c.Gates.Add(k.GetFold("featureGates"))
	c.APIServer.Add(k.GetFold("apiserverArgs"))
	c.ControllerManager.Add(k.GetFold("controllerManagerArgs"))
	c.Scheduler.Add(k.GetFold("schedulerArgs"))
	c.KubeProxy.Add(k.GetFold("kubeProxyArgs"))
	c.NoKubeProxy = k.GetFold("disableKubeProxy").Flag(false)
	for _, arg := range etcdArgs {
		c.Etcd.Set(arg.flag, spec.GetFold("etcd", arg.cluster))
	}

	// The first API version used the cluster's name as its DNS domain.
	domain, name := k.GetFold("dnsDomain"), k.GetFold("clusterName")
	if !domain.IsSet() && strings.HasSuffix(doc.GetFold("apiVersion").Peek(), "v1alpha1") {
		domain = name
	}
	c.DNSDomain = draft.Carry(domain, "cluster.local")
	name.Skip("the name comes from metadata.name, and the DNS domain from dnsDomain")
	if name.Peek() == c.DNSDomain.Value {
		name.Take()
	}
	network := spec.GetFold("network")
	c.Pods = draft.Ranges(network.GetFold("kubePodsCIDR"), defaultPods)
	c.Services = draft.Ranges(network.GetFold("kubeServiceCIDR"), defaultServices)
	c.NodePrefixIPv4 = k.GetFold("nodeCidrMaskSize").Int(0, 32)
	c.NodePrefixIPv6 = k.GetFold("nodeCidrMaskSizeIPv6").Int(0, 128)
	c.SetCNI(network.GetFold("plugin"), defaultCNI)

	e := spec.GetFold("controlPlaneEndpoint")
	setEndpoint(c, e.GetFold("domain"), e.GetFold("address"), e.GetFold("port").Int(draft.APIPort, 65535),
		e.GetFold("internalLoadbalancer").Peek() == "kube-vip", e.GetFold("externalDNS").Flag(false))
	c.AddSANs(k.GetFold("apiserverCertExtraSans"))
	c.AddMirrors("docker.io", spec.GetFold("registry", "registryMirrors"))
	c.AddNTP(spec.GetFold("system", "ntpServers"))
	return c, nil
}

func addHosts(c *draft.Cluster, spec *source.Value, ledger *source.Ledger) error {
	hosts := spec.GetFold("hosts").List()
	declared := map[string]bool{}
	for _, host := range hosts {
		name := host.GetFold("name").Peek()
		if name == "" || declared[name] {
			return host.Pos.Errorf("the host has no name of its own; give each host a different name")
		}
		declared[name] = true
	}
	roles := map[string]map[string]bool{"control-plane": {}, "etcd": {}, "worker": {}}
	for _, group := range spec.GetFold("roleGroups").Entries() {
		role := strings.ToLower(group.Key)
		if role == "master" {
			role = "control-plane"
		}
		if roles[role] == nil {
			group.Value.Skip("Rekindle has no such role")
			continue
		}
		for _, member := range group.Value.List() {
			if err := addMembers(roles[role], member, declared); err != nil {
				return err
			}
		}
	}
	switch kind := spec.GetFold("etcd", "type"); kind.Peek() {
	case "external":
		kind.Skip("Rekindle uses no outside etcd; the control-plane nodes run it")
		roles["etcd"] = roles["control-plane"]
	case "kubeadm":
		roles["etcd"] = roles["control-plane"]
		kind.Take()
	case "kubekey":
		kind.Take()
	}

	k := spec.GetFold("kubernetes")
	for _, host := range hosts {
		name := host.GetFold("name").Peek()
		if !roles["control-plane"][name] && !roles["etcd"][name] && !roles["worker"][name] {
			ledger.Omit(host.Pos, "host "+name, noRole)
			host.Take()
			continue
		}
		n := c.AddNode(draft.Carry(host.GetFold("name"), ""))
		n.ControlPlane, n.Etcd, n.Worker = roles["control-plane"][name], roles["etcd"][name], roles["worker"][name]
		internal, login := host.GetFold("internalAddress"), host.GetFold("address")
		n.SetAddress(internal)
		if !internal.IsSet() || internal.Peek() == login.Peek() {
			n.SetAddress(login)
		}
		n.SetArch(host.GetFold("arch"))
		n.AddLabels(host.GetFold("labels"))
		n.AddTaints(host.GetFold("taints"))
		n.AddKubeletArgs(k.GetFold("kubeletArgs"))
		n.SetKubeletNumber("maxPods", k.GetFold("maxPods"))
		n.SetKubeletNumber("podPidsLimit", k.GetFold("podPidsLimit"))
		n.AddKubeletConfig(k.GetFold("kubeletConfiguration"))
	}
	return nil
}

var hostRange = regexp.MustCompile(`^(.*)\[(\d+):(\d+)\](.*)$`)

// addMembers adds a host, or a range such as node[2:10]. Each must be declared, which also bounds
// the work for a huge range.
func addMembers(members map[string]bool, member *source.Value, declared map[string]bool) error {
	text := member.Text()
	add := func(name string) error {
		if !declared[name] {
			return member.Pos.Errorf("host %q has a role but is not in spec.hosts; add it there, or remove it here", name)
		}
		members[name] = true
		return nil
	}
	m := hostRange.FindStringSubmatch(text)
	switch {
	case !member.IsSet():
		return nil
	case m == nil:
		return add(text)
	}
	from, errFrom := strconv.ParseUint(m[2], 10, 32)
	to, errTo := strconv.ParseUint(m[3], 10, 32)
	if errFrom != nil || errTo != nil || from > to {
		return member.Pos.Errorf("the host range is not valid; write it as node[1:9]")
	}
	for i := from; i <= to; i++ {
		digits := strconv.FormatUint(i, 10)
		// KubeKey drops leading zeros. Where that names no host, they were meant.
		if !declared[m[1]+digits+m[4]] {
			digits = strings.Repeat("0", max(0, len(m[2])-len(digits))) + digits
		}
		if err := add(m[1] + digits + m[4]); err != nil {
			return err
		}
	}
	return nil
}
