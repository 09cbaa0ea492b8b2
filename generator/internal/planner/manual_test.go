package planner

import (
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

func TestTheManualListsWhatRekindleOwns(t *testing.T) {
	page, err := os.ReadFile("../../../docs/node.md")
	if err != nil {
		t.Fatal(err)
	}
	ranges := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16"), netip.MustParsePrefix("fd00::/56")}
	n := newNode(
		&spec.Cluster{Kubernetes: spec.Kubernetes{KubeProxyEnabled: true}, Network: spec.Network{Pods: ranges, BuiltinCNI: true}},
		&spec.Node{Roles: []spec.Role{spec.ControlPlane, spec.EtcdMember}, Addresses: []spec.Address{{IP: loopback}}})
	want := slices.Clone(foreignLinks)
	for _, c := range n.components() {
		owned := slices.Collect(maps.Keys(c.reserved))
		for _, f := range c.flags(n) {
			if f.instead != "" {
				owned = append(owned, f.name)
			}
		}
		slices.Sort(owned)
		want = append(want, "| "+c.program+" | `"+strings.Join(owned, "`, `")+"` |")
	}
	for _, text := range want {
		if !strings.Contains(string(page), text) {
			t.Errorf("docs/node.md lacks: %s", text)
		}
	}
}
