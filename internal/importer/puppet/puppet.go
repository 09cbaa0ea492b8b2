// Package puppet converts the settings of the puppetlabs-kubernetes module: Hiera data, and the env
// file from which the module's kubetool writes that data.
package puppet

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

var hieraKey = regexp.MustCompile(`(?m)^[\s{]*["']?kubernetes::\w+["']?\s*:`)

// Recognizes reports whether a file is Hiera data for the module, or kubetool's env file.
func Recognizes(f source.File) bool { return hieraKey.MatchString(f.Text) || isEnv(f) }

// settings are the module's parameters. Hiera data wins over the env file that it was made from,
// and among Hiera files the first.
type settings struct{ hiera, env []*source.Value }

func (s settings) get(names ...string) *source.Value {
	var values []*source.Value
	for _, name := range names {
		for _, doc := range s.hiera {
			values = append(values, doc.Get("kubernetes::"+name))
		}
	}
	for _, env := range s.env {
		if variable, ok := envNames[names[0]]; ok {
			values = append(values, env.Get(variable))
		}
	}
	return source.First(values...)
}

// Convert reads the cluster from the files.
func Convert(files []source.File, ledger *source.Ledger) (*draft.Cluster, error) {
	var s settings
	for _, f := range files {
		read, into := f.Document, &s.hiera
		if isEnv(f) {
			read, into = func() (*source.Value, error) { return readEnv(f) }, &s.env
		}
		doc, err := read()
		if err != nil {
			return nil, err
		}
		if doc != nil && doc.Kind != source.Map {
			return nil, doc.Pos.Errorf("Hiera data was expected; write each setting as kubernetes::NAME: VALUE")
		}
		doc.Hide("%{", "only Puppet can work out this fact or lookup")
		ledger.Add("", doc)
		*into = append(*into, doc)
	}
	c := &draft.Cluster{}
	if err := addControllers(c, s); err != nil {
		return nil, err
	}
	c.Notes = append(c.Notes, "the Puppet module's data lists no workers; add them under nodes")
	setComponents(c, s)
	setNetwork(c, s)
	switch os := s.get("os"); strings.ToLower(os.Peek()) {
	case "debian", "ubuntu", "rocky", "flatcar":
		c.OS = draft.Line{Value: strings.ToLower(os.Text()), Comment: "from OS in kubetool's env file"}
	default:
		os.Skip("choose one of Rekindle's systems under defaults.os")
	}
	ledger.Explain(rules...)
	return c, nil
}

type member struct{ name, host string }

// members reads NAME=https://ADDRESS:2380 as in Hiera, or NAME:ADDRESS as in the env file.
func members(v *source.Value) ([]member, error) {
	var all []member
	for _, word := range source.Split(v.Peek()) {
		name, host, ok := strings.Cut(word, "=")
		if u, err := url.Parse(host); ok && err == nil {
			host = u.Hostname()
		} else if !ok {
			name, host, _ = strings.Cut(word, ":")
		}
		if name == "" || host == "" {
			return nil, v.Pos.Errorf("a member of the etcd cluster is not valid; write NAME=https://ADDRESS:2380, or NAME:ADDRESS in the env file")
		}
		all = append(all, member{name, host})
	}
	return all, nil
}

func addControllers(c *draft.Cluster, s settings) error {
	initial, peers := s.get("etcd_initial_cluster"), s.get("etcd_peers").List()
	all, err := members(initial)
	if err != nil {
		return err
	}
	initial.Text()
	for _, env := range s.env {
		// The same members in the env file's own spelling.
		if again, err := members(env.Get(envNames["etcd_initial_cluster"])); err == nil && len(all) > 0 && slices.Equal(again, all) {
			env.Get(envNames["etcd_initial_cluster"]).Take()
		}
	}
	if len(all) == 0 {
		for _, peer := range peers {
			all = append(all, member{host: peer.Peek()})
		}
	}
	if len(all) == 0 {
		return errors.New("no machines were found; name the file that sets kubernetes::etcd_initial_cluster or ETCD_INITIAL_CLUSTER")
	}
	for _, m := range all {
		name := draft.Line{Value: m.name}
		if m.name == "" {
			name = draft.Ask("the source has only this node's address")
		}
		n := c.AddNode(name)
		n.ControlPlane, n.Etcd, n.Worker = true, true, s.get("schedule_on_controller").Flag(false)
		n.SetAddress(source.Literal(m.host))
		n.AddKubeletArgs(s.get("kubelet_extra_arguments"))
		n.AddKubeletConfig(s.get("kubelet_extra_config"))
	}
	for _, peer := range peers {
		if _, err := netip.ParseAddr(peer.Peek()); err == nil && slices.ContainsFunc(all, func(m member) bool { return m.host == peer.Peek() }) {
			peer.Take()
		}
	}
	return nil
}

// kubeadmGates are kubeadm's own, which no Kubernetes component knows.
var kubeadmGates = []string{
	"ControlPlaneKubeletLocalMode", "EtcdLearnerMode", "NodeLocalCRISocket", "PublicKeysECDSA",
	"RootlessControlPlane", "UnversionedKubeletConfigMap", "WaitForAllControlPlaneComponents",
}

func setComponents(c *draft.Cluster, s settings) {
	c.SetName(s.get("kubernetes_cluster_name"), "puppet")
	c.SetVersion(s.get("kubernetes_version"))
	c.SetCloud(s.get("cloud_provider"))
	for _, f := range s.get("feature_gates").Entries() {
		if slices.Contains(kubeadmGates, f.Key) {
			f.Value.Skip("a gate of kubeadm, which Rekindle does not use")
		} else {
			c.Gates.Add(&source.Value{Kind: source.Map, Fields: []source.Field{f}})
		}
	}
	c.APIServer.Add(s.get("apiserver_extra_arguments"))
	c.ControllerManager.Add(s.get("controllermanager_extra_arguments"))
	c.Scheduler.Add(s.get("scheduler_extra_arguments"))
	c.Etcd.Set("auto-compaction-mode", s.get("etcd_compaction_method"))
	c.Etcd.Set("auto-compaction-retention", s.get("etcd_compaction_retention"))
	c.Etcd.Set("max-wals", s.get("etcd_max_wals"))
	c.Etcd.Set("max-request-bytes", s.get("etcd_max_request_bytes"))
}

// providerRanges are the pod ranges that kubetool chooses.
var providerRanges = map[string]string{
	"weave": "10.32.0.0/12", "flannel": "10.244.0.0/16", "cilium": "10.244.0.0/16",
	"calico": "192.168.0.0/16", "calico-tigera": "192.168.0.0/16",
}

func setNetwork(c *draft.Cluster, s settings) {
	provider := s.get("cni_provider")
	c.Pods = draft.Ranges(s.get("cni_pod_cidr", "cni_cluster_cidr"), providerRanges[provider.Peek()])
	c.Services = draft.Ranges(s.get("service_cidr", "cluster_service_cidr"), "10.96.0.0/12")
	c.DNSDomain = draft.Carry(s.get("dns_domain"), "cluster.local")
	c.SetCNI(provider, "")

	address := s.get("controller_address")
	if host, port, err := net.SplitHostPort(address.Peek()); err == nil {
		address.Take()
		c.SetEndpoint(source.Literal(host), source.Literal(port).Int(draft.APIPort, 65535))
	} else {
		c.SetEndpoint(address, draft.APIPort)
	}
	c.AddSANs(s.get("apiserver_cert_extra_sans"))
	c.SetProxy(s.get("http_proxy"), s.get("https_proxy"), s.get("no_proxy"))
	for _, f := range s.get("containerd_plugins_registry").Entries() {
		c.AddMirrors(f.Key, f.Value.Get("mirrors", "endpoint"))
	}
}

var rules = []source.Rule{
	source.Because(`_(crt|pub)$|delegated_pki`, source.Certificates),
	source.Because(`etcd_ip$|advertise_address$|etcd_peers|etcd_hostname|api_server_count`, "names and addresses come from etcd_initial_cluster"),
	source.Because(`_use_proxy$`, "containerd and downloads use the proxy, and nothing else does"),
	source.Because(`plugins_registry`, source.RegistryAuth),
	source.Because(`container|docker|runc|cgroup`, source.Runtime),
	source.Because(`cni_`, source.PodNetwork),
	source.Because(`package|_apt_|_yum_|image_repository|repos$|_(source|archive|version)$`, source.Downloads),
	source.Because(`etcd`, source.Etcd),
	source.Because(`dashboard`, source.AddOn),
	source.Because(`proxy_mode|conntrack`, source.ProxyMode),
	source.Because(`extra_volumes`, source.Files),
	source.Because(`cloud_config`, source.Cloud),
	source.Because(`_port$`, source.Layout),
	source.Because(`::(node_label|node_extra_taints|worker|controller)$`, "it describes one machine, and the data does not say which; set it under nodes"),
}
