package planner

import (
	"net/netip"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const ownMembership = "remove it, since Rekindle decides etcd's membership; give nodes the etcd role"

var etcd = component{
	program: "etcd", unit: plan.EtcdUnit, description: "etcd",
	flags:    node.etcdFlags,
	args:     func(n node) spec.Args { return n.cluster.Etcd.Args },
	gates:    map[string]string{"InitialCorruptCheck": "experimental-initial-corrupt-check"},
	oomScore: -999, envFile: plan.EtcdEnvPath, dataDir: plan.EtcdDir,
	reserved: map[string]string{
		"initial-cluster":       ownMembership,
		"initial-cluster-state": ownMembership,
		"initial-cluster-token": ownMembership,
		"force-new-cluster":     ownMembership,
		"strict-reconfig-check": ownMembership,
		"discovery":             ownMembership,
		"discovery-srv":         ownMembership,
		"discovery-token":       ownMembership,
		"discovery-endpoints":   ownMembership,
		"config-file":           "put the settings in etcd.args",
		"wal-dir":               "mount the disk at " + plan.EtcdDir,
		"auto-tls":              ownCerts,
		"peer-auto-tls":         ownCerts,
	},
}

func (n node) url(scheme string, port uint16) string {
	return scheme + "://" + netip.AddrPortFrom(n.IP(), port).String()
}

func (n node) etcdFlags() flags {
	var fs flags
	fs.own("name", n.Name, useName)
	fs.own("data-dir", plan.EtcdDataDir, "mount the disk at "+plan.EtcdDir)
	fs.own("listen-client-urls", n.url("https", plan.EtcdClientPort), useAddress)
	fs.own("advertise-client-urls", n.url("https", plan.EtcdClientPort), useAddress)
	fs.own("listen-peer-urls", n.url("https", plan.EtcdPeerPort), useAddress)
	fs.own("initial-advertise-peer-urls", n.url("https", plan.EtcdPeerPort), useAddress)
	metrics := "http://" + netip.AddrPortFrom(loopback, plan.EtcdMetricsPort).String()
	if n.cluster.Kubernetes.Metrics {
		metrics += "," + n.url("http", plan.EtcdMetricsPort)
	}
	fs.own("listen-metrics-urls", metrics, useMetrics)

	fs.keyPair("cert-file", "key-file", etcdServerCert)
	fs.keyPair("peer-cert-file", "peer-key-file", etcdPeerCert)
	fs.own("trusted-ca-file", plan.EtcdCA.CertPath(), ownCerts)
	fs.own("peer-trusted-ca-file", plan.EtcdCA.CertPath(), ownCerts)
	fs.own("client-cert-auth", "true", ownAuthRules)
	fs.own("peer-client-cert-auth", "true", ownAuthRules)
	// The kernel picks a peer's source address, which on a machine with several need not be the
	// declared one. The check would add nothing: whoever has a certificate has the CA's key too.
	fs.prefer("peer-skip-client-san-verification", "true")
	// The API server's watch cache relies on these notifications to serve consistent reads.
	fs.prefer("watch-progress-notify-interval", "5s")
	return fs
}
