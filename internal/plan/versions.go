package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Version is a release of a program. The zero value stands for a program that a node does not run.
type Version struct{ Major, Minor, Patch int }

// IsZero reports whether there is no version.
func (v Version) IsZero() bool { return v == Version{} }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d.%d.%d", &v.Major, &v.Minor, &v.Patch)
	return err
}

// CompareMinor orders versions by their minor release.
func (v Version) CompareMinor(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor))
}

func (v Version) minor(plus int) Version { return Version{Major: v.Major, Minor: v.Minor + plus} }

func (v Version) release() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Versions are the releases that one node runs, and the keys that it has.
type Versions struct {
	APIServer  Version   `json:"apiServer,omitzero"`
	Kubelet    Version   `json:"kubelet,omitzero"`
	Etcd       Version   `json:"etcd,omitzero"`
	Containerd Version   `json:"containerd,omitzero"`
	Keys       pki.Stage `json:"keys,omitzero"`
}

// Versions returns the releases that a plan runs.
func (p *Plan) Versions() Versions {
	of := func(name string) Version { return p.artifact(name).Version }
	return Versions{APIServer: of("kube-apiserver"), Kubelet: of("kubelet"), Etcd: of("etcd"), Containerd: of("containerd"), Keys: p.Keys.Stage}
}

func (p *Plan) artifact(name string) Artifact {
	if i := slices.IndexFunc(p.Artifacts, func(a Artifact) bool { return a.Name == name }); i >= 0 {
		return p.Artifacts[i]
	}
	return Artifact{}
}

// kubeletLag is how many minor releases a kubelet may be behind an API server.
const kubeletLag = 3

// CheckSkew returns an error unless a cluster can move to a node's target. running holds the versions
// of the nodes that count, by name: leave out those that are off, which catch up later.
//
// API servers and etcd go forward by one minor release at a time. They go back only to a minor
// release that one of them still runs, as after an upgrade that stopped half way.
func CheckSkew(running map[string]Versions, target Versions) error {
	kubernetes := cmp.Or(target.APIServer, target.Kubelet)
	if err := checkStep("Kubernetes", running, func(v Versions) Version { return v.APIServer }, kubernetes); err != nil {
		return err
	}
	if err := checkStep("etcd", running, func(v Versions) Version { return v.Etcd }, target.Etcd); err != nil {
		return err
	}
	name, oldest := oldestOf(running, func(v Versions) Version { return v.Kubelet })
	if name != "" && !target.APIServer.IsZero() && target.APIServer.CompareMinor(oldest.minor(kubeletLag)) > 0 {
		return fmt.Errorf("the kubelet of %s runs %s, which is more than %d minor releases behind %s; upgrade, reimage or remove that node first", name, oldest, kubeletLag, target.APIServer)
	}
	return nil
}

func checkStep(program string, running map[string]Versions, pick func(Versions) Version, target Version) error {
	name, oldest := oldestOf(running, pick)
	switch {
	case name == "" || target.IsZero():
	case target.CompareMinor(oldest) < 0:
		return fmt.Errorf("%s runs %s %s, and a cluster cannot go back to %s; restore a snapshot from before the upgrade instead", name, program, oldest, target.release())
	case target.CompareMinor(oldest.minor(1)) > 0:
		return fmt.Errorf("%s runs %s %s, and %s would skip a minor release; upgrade to %s first", name, program, oldest, target, oldest.minor(1).release())
	}
	return nil
}

func oldestOf(running map[string]Versions, pick func(Versions) Version) (name string, oldest Version) {
	for node, versions := range running {
		if v := pick(versions); !v.IsZero() && (name == "" || cmp.Or(v.CompareMinor(oldest), cmp.Compare(node, name)) < 0) {
			name, oldest = node, v
		}
	}
	return name, oldest
}

// CheckNotBehind returns an error if the cluster has been upgraded, or its keys rotated, further than a node
// can bear. A node that is less far behind catches up by a trial.
func CheckNotBehind(core map[string]Versions, node Versions) error {
	if name, newest := NewestKeys(core); newest.Step > node.Keys.Step+1 {
		return fmt.Errorf("its keys are older than those of %s", name)
	}
	for _, name := range slices.Sorted(maps.Keys(core)) {
		for _, pair := range []struct {
			program      string
			ours, theirs Version
			lag          int
		}{
			{"an API server", node.APIServer, core[name].APIServer, 1},
			{"a kubelet", node.Kubelet, core[name].APIServer, kubeletLag},
			{"an etcd", node.Etcd, core[name].Etcd, 1},
		} {
			if !pair.ours.IsZero() && pair.theirs.Minor-pair.ours.Minor > pair.lag {
				return fmt.Errorf("%s of %s is too far behind the %s of %s", pair.program, pair.ours, pair.theirs, name)
			}
		}
	}
	return nil
}

// CheckJoin returns an error unless a node can join the control-plane and etcd nodes as they are. Those
// that were left too far behind run nothing, and do not count.
func CheckJoin(all map[string]Versions, node Versions) error {
	if err := CheckKeys(all, node.Keys); err != nil {
		return err
	}
	core := maps.Clone(all)
	maps.DeleteFunc(core, func(_ string, v Versions) bool { return CheckNotBehind(all, v) != nil })
	if !node.APIServer.IsZero() {
		return CheckSkew(core, node)
	}
	var newest Version
	etcd := map[string]Versions{}
	for name, v := range core {
		etcd[name] = Versions{Etcd: v.Etcd}
		if v.APIServer.CompareMinor(newest) > 0 {
			newest = v.APIServer
		}
	}
	if lag := newest.Minor - node.Kubelet.Minor; !newest.IsZero() && (lag < 0 || lag > kubeletLag) {
		return fmt.Errorf("a kubelet of %s does not fit API servers of %s", node.Kubelet, newest)
	}
	return CheckSkew(etcd, node)
}
