// Package options checks flags, feature gates and kubelet settings against the tables of the
// cluster's release. Which of them Rekindle keeps for itself is the planner's concern.
package options

import (
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Check returns what the programs of the cluster's release would refuse or ignore. It says nothing
// about a release older than the tables, which validation refuses anyway.
func Check(c *spec.Cluster) spec.Findings {
	k := c.Kubernetes
	if k.Version.Major != 1 || k.Version.Minor < profiles.OldestMinor {
		return nil
	}
	kubernetes, etcd := releases(c)
	ch := checker{release: kubernetes, judged: map[mention]bool{}}

	shared := k.FeatureGates
	ch.component("kube-apiserver", k.APIServer, shared, nil)
	ch.component("kube-controller-manager", k.ControllerManager, shared, nil)
	ch.component("kube-scheduler", k.Scheduler, shared, nil)
	ch.component("kube-proxy", k.KubeProxy, shared, nil)
	for _, n := range c.Nodes {
		ch.fields("", n.KubeletConfig)
		ch.component("kubelet", n.KubeletArgs, shared, configGates(n.KubeletConfig))
	}

	ch.release = etcd
	ch.component("etcd", c.Etcd.Args, nil, nil)
	ch.findings.Sort()
	return ch.findings
}

type checker struct {
	release  release
	findings spec.Findings
	// judged keeps a mistake in the defaults from costing a search for the nearest name per node.
	judged map[mention]bool
}

// maxUnknown bounds the work on a file that is full of unknown names.
const maxUnknown = 1000

func (ch *checker) gaveUp() bool { return len(ch.judged) > maxUnknown }

// mention is a name at a place in the cluster file.
type mention struct {
	owner, name string
	pos         spec.Pos
}

// component checks one program's flags, and its gates from all the places that set them.
func (ch *checker) component(program string, args spec.Args, shared, fromConfig []spec.Gate) {
	if ch.gaveUp() {
		return
	}
	gates := slices.Concat(shared, fromConfig)
	emulated := false
	for _, arg := range args {
		if program != "etcd" { // Kubernetes takes an underscore for a dash
			arg.Name = strings.ReplaceAll(arg.Name, "_", "-")
		}
		switch arg.Name {
		case "feature-gates":
			gates = append(gates, ch.parseGates(arg)...)
		case "emulated-version":
			emulated = true
			fallthrough
		default:
			ch.flag(program, arg)
		}
	}
	ch.gates(program, gates, emulated)
}
