package planner

import (
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// This file decides what a node needs of its OS image, and which packages hold it.

// proxyMode is a value of kube-proxy's --proxy-mode.
type proxyMode string

const (
	nftablesMode proxyMode = "nftables"
	iptablesMode proxyMode = "iptables"
	ipvsMode     proxyMode = "ipvs"
)

// defaultProxyMode is nftables, unless the other mode spares the node a package.
func (n node) defaultProxyMode() proxyMode {
	if n.os.HasIptables && !n.os.HasNft {
		return iptablesMode
	}
	return nftablesMode
}

// chosenProxyMode returns the mode in the cluster file, if there is one.
func (n node) chosenProxyMode() (proxyMode, bool) {
	mode, chosen := lastValue(n.cluster.Kubernetes.KubeProxy, "proxy-mode")
	return proxyMode(mode), chosen
}

// packetFilter returns the mode whose programs the node needs, or none. Without kube-proxy, the
// built-in pod network still needs one for host ports. firstboot's own rules need no program.
func (n node) packetFilter() proxyMode {
	proxied := n.cluster.Kubernetes.KubeProxyEnabled
	if mode, chosen := n.chosenProxyMode(); chosen && proxied {
		return mode
	}
	if proxied || n.cluster.Network.BuiltinCNI {
		return n.defaultProxyMode()
	}
	return ""
}

func (n node) programs() []string {
	return map[proxyMode][]string{nftablesMode: {"nft"}, iptablesMode: {"iptables"}, ipvsMode: {"iptables", "ipset"}}[n.packetFilter()]
}

// modules leaves out those that the kernel loads when they are first used. It would load nf_conntrack
// too, but kube-proxy sets that module's sysctls before it makes a rule, and exits if it cannot.
func (n node) modules() []string {
	modules := []string{"overlay", "br_netfilter", "nf_conntrack"}
	if n.packetFilter() == ipvsMode {
		modules = append(modules, "ip_vs")
	}
	return modules
}

func (n node) packageOf(program string) string {
	return map[string]string{"nft": "nftables", "iptables": n.os.IptablesPackage, "ipset": "ipset"}[program]
}

func (n node) packages() plan.Packages {
	if n.os.PackageManager == "" {
		return plan.Packages{}
	}
	p := plan.Packages{
		Manager: plan.PackageManager(n.os.PackageManager), Declared: n.Packages, OfModules: n.os.ModulesPackage,
		OfProgram: map[string]string{},
	}
	for _, program := range n.programs() {
		p.OfProgram[program] = n.packageOf(program)
	}
	return p
}

func (n node) checkPackages(found *spec.Findings) {
	offline := n.cluster.Artifacts.Offline
	switch {
	case len(n.Packages) == 0:
	case n.os.PackageManager == "":
		found.Error(n.At("packages"), fmt.Sprintf("%s installs no packages", n.OS),
			"run the program in a pod or bring it with files; if the list is in defaults, give these nodes packages: []")
	case offline:
		found.Error(n.At("packages"), "with artifacts.offline, nodes ask no repository for packages",
			"put the packages into the machines' image or template, and remove the key")
	}
	if !offline || n.os.PackageManager == "" {
		return
	}
	// These only warn, since the image may be the user's own.
	warn := func(what, remedy string) {
		found.Warn(n.At("os"), fmt.Sprintf("the cloud images of %s lack %s, and offline nodes cannot install it", n.OS, what),
			"use an image or a template that has the package "+remedy)
	}
	for _, program := range n.programs() {
		if !map[string]bool{"nft": n.os.HasNft, "iptables": n.os.HasIptables}[program] {
			warn(program, n.packageOf(program))
		}
	}
	if version, _ := n.os.LookupVersion(n.OSVersion); slices.Contains(n.os.ModulesMissingFrom, version.Number) {
		warn("br_netfilter", n.os.ModulesPackage+"VERSION for its kernel")
	}
}
