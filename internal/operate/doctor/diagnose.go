package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/pki"
)

// level is how deep a finding lies. One can only explain those of its own level or a higher one.
type level int

const (
	levelMachine level = iota
	levelNetwork
	levelHost
	levelInstall
	levelEtcd
	levelAPIServer
	levelControllers
	levelAccess
	levelEnrol
	levelKubelet
	levelReady
	// levelAside is for what holds up none of a node's steps.
	levelAside
)

func levelOf(step nodeapi.StepName) level {
	switch step {
	case nodeapi.StepRemoved, nodeapi.StepAddress:
		return levelMachine
	case nodeapi.StepClock, nodeapi.StepDisks, nodeapi.StepHost:
		return levelHost
	case nodeapi.StepInstall, nodeapi.StepCertificates:
		return levelInstall
	case nodeapi.StepEtcd:
		return levelEtcd
	case nodeapi.StepAPIServer:
		return levelAPIServer
	case nodeapi.StepControllers:
		return levelControllers
	case nodeapi.StepRuntime, nodeapi.StepAPIAccess:
		return levelAccess
	case nodeapi.StepPlan, nodeapi.StepEnrol:
		return levelEnrol
	case nodeapi.StepPackages, nodeapi.StepKubelet:
		return levelKubelet
	default:
		return levelReady
	}
}

// finding is a cause, or the consequence of another.
type finding struct {
	Cause
	level level
	// symptom is true if other nodes or the network can bring it about.
	symptom bool
	// brief is the text as a consequence, if that is shorter.
	brief string
	// alsoHolds are the nodes that it holds up beside its own.
	alsoHolds []string
	// holdsAll is true if the whole cluster waits for it.
	holdsAll bool
}

// Diagnose judges the evidence.
func Diagnose(e Evidence) Report {
	found := merge(slices.Concat(
		silentMachines(e), blockedPaths(e), clocks(e), disks(e), certificates(e), failingUnits(e),
		etcdNotes(e), etcdSpace(e), webhooks(e), requests(e), waits(e), kubeletPaths(e), policies(e), podPaths(e), vips(e),
		uploads(e), revocations(e), keys(e), versions(e), strayServers(e), nodeObjects(e), otherPlans(e), machineIDs(e), clones(e), rollouts(e), notices(e),
	))
	markClusterWide(e, found)
	// The sort is stable, so within a level the order above holds.
	slices.SortStableFunc(found, func(a, b *finding) int {
		return cmp.Or(before(b.Warning, a.Warning), before(a.holdsAll, b.holdsAll), cmp.Compare(a.level, b.level), before(b.symptom, a.symptom))
	})
	report := Report{Format: Format, Cluster: e.Status.Cluster, Healthy: true, Causes: []Cause{}, Etcd: members(e), Unchecked: unchecked(e)}
	roots := fold(found)
	// What only needs time goes after the faults that need the operator.
	slices.SortStableFunc(roots, func(a, b *finding) int { return cmp.Or(before(b.Warning, a.Warning), before(b.Underway, a.Underway)) })
	for _, root := range roots {
		if root.Remedy == "" && root.Underway {
			root.Remedy = "wait; `rekindle wait` follows it"
		} else if root.Remedy == "" {
			root.Remedy = "if this lasts, see `rekindle logs NODE`"
		}
		if len(root.Nodes) == 1 {
			root.Remedy = strings.ReplaceAll(root.Remedy, "`rekindle logs NODE", "`rekindle logs "+root.Nodes[0])
		}
		root.Nodes = append([]string{}, root.Nodes...)
		report.Causes, report.Healthy = append(report.Causes, root.Cause), report.Healthy && root.Warning
	}
	return report
}

// before sorts true ahead of false.
func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// merge says once what holds for many nodes alike. Symptoms stay apart until their causes are known.
func merge(found []finding) []*finding {
	var merged []*finding
	same := map[string]*finding{}
	for _, f := range found {
		if first := same[f.key()]; first != nil && !f.symptom {
			first.Nodes, first.alsoHolds = append(first.Nodes, f.Nodes...), append(first.alsoHolds, f.alsoHolds...)
			continue
		}
		same[f.key()], merged = &f, append(merged, &f)
	}
	return merged
}

func (f *finding) key() string { return fmt.Sprintln(f.Kind, f.Warning, f.symptom, f.Text, f.Remedy) }

// markClusterWide finds the causes behind a lack of quorum, or else of any API server.
func markClusterWide(e Evidence, found []*finding) {
	role, top := pki.Etcd, levelEtcd
	switch {
	case slices.ContainsFunc(e.Nodes, func(n *Node) bool { return n.Done(nodeapi.StepAPIServer) }):
		return
	case slices.ContainsFunc(e.Nodes, (*Node).Votes):
		role, top = pki.ControlPlane, levelAPIServer
	}
	named := byName(e.Nodes)
	for _, f := range found {
		f.holdsAll = f.holdsAll || !f.Warning && f.level <= top &&
			slices.ContainsFunc(f.Nodes, func(name string) bool { return named[name] != nil && named[name].has(role) })
	}
}

// fold puts each finding under the first cause that explains it, and returns those that are left.
// A cause on the same node is preferred to one that the finding names, and that to one for all.
func fold(found []*finding) []*finding {
	var roots, wide []*finding
	holding, on, same := map[string][]*finding{}, map[string][]*finding{}, map[string]*finding{}
	for _, f := range found {
		var candidates []*finding
		for _, name := range f.Nodes {
			candidates = append(candidates, holding[name]...)
		}
		if f.symptom && f.level >= levelEtcd {
			for _, word := range strings.FieldsFunc(f.Text, notInName) {
				candidates = append(candidates, on[word]...)
			}
			candidates = append(candidates, wide...)
		}
		if i := slices.IndexFunc(candidates, func(cause *finding) bool { return cause.explains(f) }); i >= 0 {
			candidates[i].addConsequence(f)
			continue
		}
		root := same[f.key()]
		if root == nil {
			root, same[f.key()], roots = f, f, append(roots, f)
			if f.holdsAll {
				wide = append(wide, f)
			}
		} else {
			root.Nodes = append(root.Nodes, f.Nodes...)
		}
		for _, name := range f.Nodes {
			on[name] = append(on[name], root)
		}
		for _, name := range slices.Concat(f.Nodes, f.alsoHolds) {
			holding[name] = append(holding[name], root)
		}
	}
	return roots
}

func notInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.'
}

func (f *finding) explains(effect *finding) bool {
	switch {
	case f.Warning, f.level > effect.level:
		return false
	case effect.symptom:
		return f.level < effect.level || !f.symptom
	case len(effect.Nodes) > 1:
		return false
	case effect.Kind == KindUnit:
		return f.Kind == KindDisk
	case effect.Kind == KindDownload:
		return f.Kind == KindDisk || f.Kind == KindMTU
	default:
		return effect.Kind == KindWait && f.Kind == KindDisk
	}
}

func (f *finding) addConsequence(effect *finding) {
	text := cmp.Or(effect.brief, effect.Text)
	if i := slices.IndexFunc(f.Consequences, func(c Consequence) bool { return c.Text == text }); i >= 0 {
		f.Consequences[i].Nodes = append(f.Consequences[i].Nodes, effect.Nodes...)
		return
	}
	f.Consequences = append(f.Consequences, Consequence{Nodes: append([]string{}, effect.Nodes...), Text: text})
}

func unchecked(e Evidence) []string {
	var what []string
	if failed := where(e.Nodes, func(n *Node) bool { return n.ExamError != nil }); len(failed) > 0 {
		what = append(what, fmt.Sprintf("the disks, units and paths of %s: %v", list(namesOf(failed)), failed[0].ExamError))
	}
	if failed := where(e.Nodes, func(n *Node) bool {
		return n.KubeletError != nil && !nodeapi.IsCode(n.KubeletError, nodeapi.CodeNotYet)
	}); len(failed) > 0 {
		what = append(what, fmt.Sprintf("the path to the kubelet of %s: asking %s: %v", list(namesOf(failed)), failed[0].KubeletFrom, failed[0].KubeletError))
	}
	if e.Uncounted != nil {
		what = append(what, "clones: "+e.Uncounted.Error())
	}
	if err := e.Kubernetes.Err; err != nil {
		what = append(what, "Nodes, CSRs, webhooks and the pods' traffic: "+err.Error())
	} else if failed := where(e.Nodes, func(n *Node) bool { return n.VersionError != nil }); len(failed) > 0 {
		what = append(what, fmt.Sprintf("the version of the API server on %s: %v", list(namesOf(failed)), failed[0].VersionError))
	}
	if e.Uncompared != nil {
		what = append(what, "whether the nodes run what the cluster file says: "+e.Uncompared.Error())
	}
	return slices.Concat(what, uncheckedTraffic(e), uncheckedPolicies(e))
}

func namesOf(nodes []*Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name()
	}
	return names
}

// fault returns a finding on one node.
func fault(kind Kind, at level, n *Node, text, remedy string) finding {
	return finding{Cause: Cause{Kind: kind, Nodes: []string{n.Name()}, Text: text, Remedy: remedy}, level: at}
}

func warning(kind Kind, at level, n *Node, text, remedy string) finding {
	f := fault(kind, at, n, text, remedy)
	f.Warning = true
	return f
}
