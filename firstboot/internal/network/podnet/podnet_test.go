package podnet

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/sites"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestPaths(t *testing.T) {
	cluster := []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:1::/56")}
	site := func(v4, v6 string, ranges ...string) Site {
		return sites.Of(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v4}, Spec: corev1.NodeSpec{PodCIDRs: ranges}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeExternalIP, Address: "203.0.113.1"}, {Type: corev1.NodeInternalIP, Address: v4}, {Type: corev1.NodeInternalIP, Address: v6},
		}}}, cluster)
	}
	paths := pathsTo([]Site{
		site("192.0.2.2", "2001:db8::2", "10.244.2.0/24", "fd00:1:0:2::/64"),
		site("198.51.100.3", "2001:db8:1::3", "10.244.3.0/24", "fd00:1:0:3::/64"),
		site("192.0.2.4", "", "10.0.0.0/8", "192.0.2.0/24"), // outside the cluster's ranges
		site("192.0.2.5", "", "10.244.1.0/24"),              // this node's own
		site("192.0.2.6", "", "10.244.2.0/24"),              // another's
	}, site("192.0.2.1", "2001:db8::1", "10.244.1.0/24"), []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/64")})
	got := ""
	for _, p := range paths {
		got += fmt.Sprintln(p.to, p.via, p.tunnel)
	}
	if want := "10.244.2.0/24 192.0.2.2 false\n10.244.3.0/24 198.51.100.3 true\nfd00:1:0:2::/64 2001:db8::2 false\nfd00:1:0:3::/64 198.51.100.3 true\n"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestOneFilteredEndPutsBothWaysIntoTheTunnel(t *testing.T) {
	cluster, link := []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	node := &corev1.Node{
		Spec:   corev1.NodeSpec{PodCIDRs: []string{"10.244.1.0/24"}},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}}},
	}
	metal := sites.Of(node, cluster)
	node.Spec.PodCIDRs = []string{"10.244.2.0/24"}
	node.Name, node.Labels = "cloud", map[string]string{plan.VXLANLabel: plan.VXLANAlways}
	cloud := sites.Of(node, cluster)
	if there, back := pathsTo([]Site{cloud}, metal, link), pathsTo([]Site{metal}, cloud, link); !there[0].tunnel || !back[0].tunnel {
		t.Errorf("the way there is %v, and the way back %v", there, back)
	}
}

func TestHostPortsKeepTheirBackend(t *testing.T) {
	for _, row := range []struct {
		programs     string
		before, want backend
	}{
		{"nft iptables", "", nftablesBackend},
		{"iptables", "", iptablesBackend},
		{"nft iptables", iptablesBackend, iptablesBackend},
		{"nft iptables", nftablesBackend, nftablesBackend},
		{"nft", iptablesBackend, nftablesBackend},
	} {
		config, err := json.Marshal(configList(nil, 1500, row.before))
		has := func(program string) bool { return slices.Contains(strings.Fields(row.programs), program) }
		if got := hostPortBackend(config, has); err != nil || got != row.want {
			t.Errorf("with %s, and %q so far, it is %s: %v", row.programs, row.before, got, err)
		}
	}
}
