package options

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/generator/internal/yamltree"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Between them, these turn on everything that makes the planner add a flag or a setting.
var plannedClusters = map[string]string{
	"plain": `
kubernetes: {version: 1.%d}
defaults: {os: debian}
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11}
`,
	"everything": `
kubernetes: {version: 1.%d, cloudProvider: external, metrics: true, featureGates: {MemoryQoS: true}}
network: {pods: ["fd00:10:244::/56", 10.244.0.0/16], services: ["fd00:10:96::/112", 10.96.0.0/16], cni: none}
defaults: {os: flatcar}
nodes:
  - {name: cp-1, roles: [control-plane], address: ["2001:db8::11", 192.0.2.11]}
  - {name: etcd-1, roles: [etcd], os: fedora-coreos, address: ["2001:db8::12", 192.0.2.12]}
  - {name: worker-1, os: rocky, address: ["2001:db8::21", 192.0.2.21], taints: ["example.com/gpu=true:NoSchedule"]}
`,
}

func TestPlannedFlagsAndSettingsPassInEveryRelease(t *testing.T) {
	for minor := profiles.OldestMinor; minor <= profiles.NewestMinor; minor++ {
		for name, text := range plannedClusters {
			t.Run(fmt.Sprintf("1.%d/%s", minor, name), func(t *testing.T) {
				c := parse(t, "apiVersion: rekindle/v1\nkind: Cluster\nname: test\nartifacts: {url: 'http://192.0.2.1'}"+fmt.Sprintf(text, minor))
				programs := map[string]bool{}
				for _, n := range c.Nodes {
					commands := planner.Commands(c, n)
					for program := range commands {
						programs[program] = true
					}
					// A warning fails too: Rekindle uses only what it knows to exist.
					for _, f := range Check(asIfWritten(t, c, commands, planner.KubeletConfig(c, n))) {
						t.Errorf("%s: %s", n.Name, f)
					}
				}
				if len(programs) != 6 {
					t.Errorf("checked %v, want etcd and five programs of Kubernetes", programs)
				}
			})
		}
	}
}

// asIfWritten returns a cluster in which a user wrote all that the planner decided for a node.
func asIfWritten(t *testing.T, c *spec.Cluster, commands map[string][]string, config map[string]any) *spec.Cluster {
	t.Helper()
	args := func(program string) spec.Args {
		var args spec.Args
		for _, word := range commands[program] {
			name, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
			args = append(args, spec.Arg{Name: name, Value: value})
		}
		return args
	}
	data, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	return &spec.Cluster{
		Kubernetes: spec.Kubernetes{
			Version: c.Kubernetes.Version, APIServer: args("kube-apiserver"), Scheduler: args("kube-scheduler"),
			ControllerManager: args("kube-controller-manager"), KubeProxy: args("kube-proxy"),
		},
		Etcd:  spec.Etcd{Args: args("etcd")},
		Nodes: []*spec.Node{{KubeletArgs: args("kubelet"), KubeletConfig: value(t, string(data))}},
	}
}

func value(t *testing.T, text string) *spec.Value {
	t.Helper()
	var found spec.Findings
	documents, ok := yamltree.Parse("config", []byte(text), &found)
	if !ok || len(documents) != 1 {
		t.Fatalf("parsing %s: %v", text, found)
	}
	return documents[0]
}
