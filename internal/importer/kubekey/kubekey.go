// Package kubekey converts KubeKey's files: the Cluster document of releases 1 to 3, and the
// Inventory and Config documents of release 4.
package kubekey

import (
	"errors"
	"regexp"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

const (
	apiGroup = "kubekey.kubesphere.io/"

	// KubeKey's defaults, the same in every release.
	stockDomain     = "lb.kubesphere.local"
	defaultPods     = "10.233.64.0/18"
	defaultServices = "10.233.0.0/18"
	defaultCNI      = "calico"

	noRole = "it has no role in the cluster"
)

var header = regexp.MustCompile(`(?im)^[^#\n]*apiVersion["']?\s*:\s*["']?` + regexp.QuoteMeta(apiGroup))

// Recognizes reports whether a file holds a KubeKey document.
func Recognizes(f source.File) bool { return header.MatchString(f.Text) }

// Convert reads one cluster from the files.
func Convert(files []source.File, ledger *source.Ledger) (*draft.Cluster, error) {
	kinds := map[string]*source.Value{}
	for _, f := range files {
		docs, err := f.YAML()
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			kind, version := strings.ToLower(doc.GetFold("kind").Peek()), doc.GetFold("apiVersion").Peek()
			switch {
			case version != "" && !strings.HasPrefix(version, apiGroup), kind != "cluster" && kind != "inventory" && kind != "config":
				ledger.Omit(doc.Pos, strings.TrimSpace(doc.GetFold("kind").Peek()+" document"), source.AddOn)
			case kinds[kind] != nil:
				return nil, doc.Pos.Errorf("a second %s follows the one at %s; import one cluster at a time", kind, kinds[kind].Pos)
			default:
				kinds[kind] = doc
				doc.GetFold("kind").Take()
				doc.GetFold("apiVersion").Take()
				ledger.Add("", doc)
			}
		}
	}
	ledger.Explain(rules...)
	switch cluster, inventory, config := kinds["cluster"], kinds["inventory"], kinds["config"]; {
	case cluster != nil && (inventory != nil || config != nil):
		return nil, cluster.Pos.Errorf("this Cluster comes with a KubeKey 4 Inventory or Config; import one cluster at a time")
	case cluster != nil:
		return convertCluster(cluster, ledger)
	case inventory != nil:
		return convertInventory(inventory, config, ledger)
	}
	err := errors.New("no KubeKey document of kind Cluster or Inventory was found; check kind, or name the file that lists the hosts")
	if len(files) == 1 {
		err = files[0].At(1).Errorf("%w", err)
	}
	return nil, err
}

var rules = []source.Rule{
	source.Because(`\.(user|port|address|privateKeyPath|timeout)$|\.connector`, source.NoSSH),
	source.Because(`internalLoadbalancer|control_plane_endpoint`, source.Balancer),
	source.Because(`autoRenewCerts|certs`, source.Certificates),
	source.Because(`containerManager|containerRuntime|\.cri$|\.cri\.[^r]`, source.Runtime),
	source.Because(`proxyMode|masqueradeAll|kubeProxyConfiguration|kube_proxy`, source.ProxyMode),
	source.Because(`auths|insecure`, source.RegistryAuth),
	source.Because(`registry|imageRepo|image|_version$|\.zone$|download`, source.Downloads),
	source.Because(`\.(network|cni)\b`, source.PodNetwork),
	source.Because(`\.etcd\b`, source.Etcd),
	source.Because(`nodelocaldns|\.dns\b`, source.ClusterDNS),
	source.Because(`addons|^spec\.storage|kata|nodeFeatureDiscovery|kubesphere`, source.AddOn),
}

// setEndpoint carries over the control plane's address and name. KubeKey writes that name into each
// machine's hosts file, so it is an endpoint only where the source says that DNS knows it.
func setEndpoint(c *draft.Cluster, domain, address *source.Value, port int, vip, inDNS bool) {
	if strings.EqualFold(domain.Peek(), stockDomain) {
		domain.Skip(stockDomain + " exists only in KubeKey's hosts files; " + source.Balancer)
		domain = nil
	}
	switch {
	case address.IsSet() && vip:
		c.SetVIP(address, "kube-vip")
	case address.IsSet():
		c.SetEndpoint(address, port)
	case inDNS:
		c.SetEndpoint(domain, port)
		return
	}
	c.AddSANs(domain)
}

// etcdArgs lists etcd's flags with their keys in a Cluster and in a Config.
var etcdArgs = []struct{ flag, cluster, config string }{
	{"heartbeat-interval", "heartbeatInterval", "heartbeat_interval"},
	{"election-timeout", "electionTimeout", "election_timeout"},
	{"snapshot-count", "snapshotCount", "snapshot_count"},
	{"auto-compaction-retention", "autoCompactionRetention", "compaction_retention"},
	{"metrics", "metrics", "metrics"},
	{"quota-backend-bytes", "quotaBackendBytes", "quota_backend_bytes"},
	{"max-request-bytes", "maxRequestBytes", "max_request_bytes"},
	{"max-wals", "maxWals", "max_wals"},
	{"log-level", "logLevel", "log_level"},
}
