package planner

import (
	"fmt"
	"path"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

var (
	builtinPlugins = []string{"bridge", "host-local", "loopback", "portmap"}
	// otherPlugins are those that Calico, Cilium, Flannel and Multus expect to find beside them.
	otherPlugins = []string{"bandwidth", "firewall", "host-device", "ipvlan", "macvlan", "ptp", "sbr", "static", "tuning", "vlan"}
)

func (n node) kubernetesVersion() string {
	v := n.cluster.Kubernetes.Version
	if !v.HasPatch && v.Minor == n.release.Minor {
		v.Patch = n.release.Patch
	}
	return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch)
}

func (n node) artifacts(digests map[string]string) []plan.Artifact {
	var list []plan.Artifact
	add := func(name, version, url, checksumURL string, install ...plan.Install) {
		artifact := plan.Artifact{Name: name, URL: url, SHA256: digests[url], ChecksumURL: checksumURL, Install: install}
		_ = artifact.Version.UnmarshalText([]byte(version)) // a test checks those of every profile
		list = append(list, artifact)
	}
	github := func(project, version string) string {
		return "https://github.com/" + project + "/releases/download/v" + version + "/"
	}
	r, arch := n.release, string(n.Arch)

	if n.Has(spec.EtcdMember) {
		base, name := github("etcd-io/etcd", r.Etcd), "etcd-v"+r.Etcd+"-linux-"+arch
		add("etcd", r.Etcd, base+name+".tar.gz", base+"SHA256SUMS", members(name, n.os.BinDir, "etcd", "etcdctl", "etcdutl")...)
	}
	for _, c := range n.components() {
		if c.program != etcd.program {
			url := "https://dl.k8s.io/release/v" + n.kubernetesVersion() + "/bin/linux/" + arch + "/" + c.program
			add(c.program, n.kubernetesVersion(), url, url+".sha256", plan.Install{Path: n.program(c.program)})
		}
	}
	url := github("containerd/containerd", r.Containerd) + "containerd-static-" + r.Containerd + "-linux-" + arch + ".tar.gz"
	add("containerd", r.Containerd, url, url+".sha256sum", members("bin", n.os.BinDir, "containerd", "containerd-shim-runc-v2", "ctr")...)

	base := github("opencontainers/runc", r.Runc)
	add("runc", r.Runc, base+"runc."+arch, base+"runc.sha256sum", plan.Install{Path: n.program("runc")})

	plugins := members("", plan.CNIBinDir, builtinPlugins...)
	if !n.cluster.Network.BuiltinCNI {
		plugins = append(plugins, members("", plan.CNIBinDir, otherPlugins...)...)
		for i := range plugins {
			plugins[i].Shared = true
		}
	}
	url = github("containernetworking/plugins", r.CNIPlugins) + "cni-plugins-linux-" + arch + "-v" + r.CNIPlugins + ".tgz"
	add("cni-plugins", r.CNIPlugins, url, url+".sha256", plugins...)
	return list
}

func members(from, to string, names ...string) []plan.Install {
	list := make([]plan.Install, len(names))
	for i, name := range names {
		list[i] = plan.Install{Member: path.Join(from, name), Path: path.Join(to, name)}
	}
	return list
}
