package generator_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
)

func TestABMCChangesNoFile(t *testing.T) {
	const plain = "{apiVersion: rekindle/v1, kind: Cluster, name: a, kubernetes: {version: 1.37.2}, nodes: [{name: n, os: debian, roles: [control-plane], address: 192.0.2.11}]}"
	powered := edit(t, plain, "os: debian", `os: debian, bmc: {address: "ipmi://198.51.100.11", user: admin, password: "env:NOT_SET"}`)
	if !reflect.DeepEqual(generate(t, plain, generator.Lock{}), generate(t, powered, generator.Lock{})) {
		t.Error("the output differs")
	}
}

func TestEveryPinReachesTheDownloads(t *testing.T) {
	out := generate(t, example(t, "minimal.yaml")+"versions: {etcd: 3.6.99, containerd: v2.9.8, runc: 1.9.7, cniPlugins: 1.19.6, coredns: 1.19.5}\n", generator.Lock{})
	var plans strings.Builder
	for _, sealed := range out.Plans {
		fmt.Fprintf(&plans, "%s", sealed)
	}
	for _, want := range []string{"v3.6.99/etcd-v3.6.99-", "v2.9.8/containerd-static-2.9.8-", "v1.9.7/runc.", "v1.19.6/cni-plugins-", "coredns:v1.19.5"} {
		if !strings.Contains(plans.String(), want) {
			t.Errorf("no plan has %s", want)
		}
	}
}
