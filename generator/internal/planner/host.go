package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

func (n node) host() plan.Host {
	h := plan.Host{
		BinDir: n.os.BinDir, Modules: n.modules(), Sysctls: n.ownSysctls(), Programs: n.programs(), Packages: n.packages(),
		KeepSwap: n.keepsSwap(), SysctlFloors: n.sysctlFloors(),
		Updater:        plan.Updater(cmp.Or(n.os.Updater, string(n.os.PackageManager))),
		NetworkManager: n.os.Network == profiles.NetworkManager, User: n.os.User, TimePool: n.os.TimePool,
	}
	for _, s := range n.Sysctls {
		h.Sysctls[s.Name] = s.Value
		delete(h.SysctlFloors, strings.ReplaceAll(s.Name, "/", "."))
	}
	return h
}

// ownSysctls let the node route for its pods, and let Services work between pods on one bridge.
func (n node) ownSysctls() map[string]string {
	sysctls := map[string]string{}
	if n.cluster.Network.Policy {
		sysctls["net.bridge.bridge-nf-call-ip6tables"] = "1" // pods have link-local addresses in any cluster
	}
	for _, pods := range n.cluster.Network.Pods {
		if pods.Addr().Is4() {
			sysctls["net.ipv4.ip_forward"] = "1"
			sysctls["net.bridge.bridge-nf-call-iptables"] = "1"
		} else {
			sysctls["net.ipv6.conf.all.forwarding"] = "1"
			sysctls["net.bridge.bridge-nf-call-ip6tables"] = "1"
		}
	}
	return sysctls
}

func (n node) keepsSwap() bool {
	if value, ok := lastValue(n.KubeletArgs, "fail-swap-on"); ok {
		fail, err := strconv.ParseBool(value)
		return err == nil && !fail
	}
	setting := n.KubeletConfig.Get("failSwapOn")
	return setting.Plain() == false
}

// foreignLinks are made by Rekindle, kube-proxy and the usual pod networks.
var foreignLinks = []string{
	"rekindle*", "veth*", "cni*", "cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali",
	"cilium_*", "lxc*", "flannel*", "kube-ipvs0", "nodelocaldns",
}

// networkDaemonFiles keep the host's network daemon from the links, routes and rules of others.
func (n node) networkDaemonFiles() []plan.File {
	if n.os.Network == profiles.NetworkManager {
		return []plan.File{publicFile("/etc/NetworkManager/conf.d/90-rekindle.conf",
			"[device-rekindle]\nmatch-device=interface-name:"+strings.Join(foreignLinks, ";interface-name:")+"\nmanaged=0\n")}
	}
	names := strings.Join(foreignLinks, " ")
	return []plan.File{
		publicFile("/etc/systemd/networkd.conf.d/90-rekindle.conf", "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"),
		publicFile("/etc/systemd/network/05-rekindle-foreign.network", "[Match]\nName="+names+"\n\n[Link]\nUnmanaged=yes\n"),
	}
}

// osFiles adapt the operating system.
func (n node) osFiles() []plan.File {
	// By default udev replaces a new link's MAC address, after its maker may have told others of it.
	files := append(n.networkDaemonFiles(), publicFile("/etc/systemd/network/05-rekindle-foreign.link",
		"[Match]\nOriginalName="+strings.Join(foreignLinks, " ")+"\n\n[Link]\nMACAddressPolicy=none\n"))
	if len(n.TrustedCAs) > 0 {
		files = append(files, publicFile(trustedCAsPath, n.trustedCAs()))
	}
	// Debian's tool takes one certificate from each file.
	for i, ca := range n.TrustedCAs {
		files = append(files, publicFile(fmt.Sprintf("%s/rekindle-%d%s", n.os.TrustDir, i+1, n.os.TrustSuffix), withNewline(ca)))
	}
	return files
}

func withNewline(text string) string { return strings.TrimRight(text, "\n") + "\n" }

func (n node) trustedCAs() string {
	var bundle strings.Builder
	for _, ca := range n.TrustedCAs {
		bundle.WriteString(withNewline(ca))
	}
	return bundle.String()
}

func (n node) sources() plan.Sources {
	a := n.cluster.Artifacts
	return plan.Sources{URL: n.cluster.ArtifactsURL, Proxy: n.proxy(), TrustedCAs: n.trustedCAs(), Seed: a.SeedFor(n.Node) == spec.SeedAll, Offline: a.Offline}
}

// proxy exempts the node's own networks and not the other nodes, whose number must not matter to
// a worker. Calls between nodes never use a proxy anyway.
func (n node) proxy() plan.Proxy {
	c := n.cluster
	if c.Proxy.HTTP == "" && c.Proxy.HTTPS == "" {
		return plan.Proxy{}
	}
	direct := []string{"localhost", "127.0.0.0/8", "::1", ".svc", "." + c.Network.DNSDomain}
	for _, prefix := range slices.Concat(c.Network.Pods, c.Network.Services) {
		direct = append(direct, prefix.String())
	}
	for _, a := range n.Addresses {
		direct = append(direct, a.Prefix().Masked().String())
	}
	if n.Pool != nil {
		for _, prefix := range n.Pool.Ranges {
			direct = append(direct, prefix.String())
		}
	}
	direct = append(direct, c.Proxy.NoProxy...)
	return plan.Proxy{HTTP: string(c.Proxy.HTTP), HTTPS: string(c.Proxy.HTTPS), NoProxy: strings.Join(direct, ",")}
}
