package rollout

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func ref(owner string, serial int) plan.Ref {
	return plan.Ref{Serial: serial, Hash: fmt.Sprint(owner, serial)}
}

func rolesOf(name string) []pki.Role {
	switch {
	case strings.HasPrefix(name, "cp-"):
		return []pki.Role{pki.ControlPlane, pki.Etcd}
	case strings.HasPrefix(name, "etcd-"):
		return []pki.Role{pki.Etcd}
	}
	return []pki.Role{pki.Worker}
}

func release(name string, kubernetes, etcd int) (v plan.Versions) {
	v.Kubelet = plan.Version{Major: 1, Minor: kubernetes}
	if roles := rolesOf(name); slices.Contains(roles, pki.Etcd) {
		v.Etcd = plan.Version{Major: 3, Minor: etcd}
		if slices.Contains(roles, pki.ControlPlane) {
			v.APIServer = v.Kubelet
		}
	}
	return v
}

func healthy(name string) (steps []nodeapi.Step) {
	names := []nodeapi.StepName{nodeapi.StepAPIAccess, nodeapi.StepKubelet, nodeapi.StepReady}
	if roles := rolesOf(name); slices.Contains(roles, pki.ControlPlane) {
		names = append(names, nodeapi.StepEtcd, nodeapi.StepAPIServer)
	} else if slices.Contains(roles, pki.Etcd) {
		names = append(names, nodeapi.StepEtcd)
	}
	for _, step := range names {
		steps = append(steps, nodeapi.Step{Name: step, Done: true})
	}
	return steps
}

// scene is a cluster on plan 1 in which each node is ready for plan 2, which restarts its kubelet.
type scene struct{ Observation }

func newScene(names string) *scene {
	s := &scene{Observation{Record: Record{Rollout: nodeapi.Rollout{ID: 7, State: nodeapi.RolloutMoving}}, Published: Entries{}, Committed: Entries{}}}
	for i, name := range strings.Fields(names) {
		n := Node{Peer: plan.Peer{Name: name, Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})}, Owner: pki.Identity{Name: name, Roles: rolesOf(name)}}
		if pool, _, isClone := strings.Cut(name, "+"); isClone {
			n.Peer.Pool, n.Owner.Name = pool, pool
		}
		owner, runs := n.Owner.Name, release(name, 33, 6)
		n.Status = &nodeapi.Status{Serial: 1, Joined: true, Steps: healthy(name), Plan: nodeapi.PlanStatus{
			Good: ref(owner, 1), Why: "it does", Versions: runs,
			Offer: nodeapi.OfferStatus{Plan: ref(owner, 2), Ready: true, Change: plan.Change{Restart: []string{plan.KubeletUnit}}},
		}}
		s.Nodes = append(s.Nodes, n)
		s.Committed[owner], s.Published[owner] = Entry{Ref: ref(owner, 1), Versions: runs}, Entry{Ref: ref(owner, 2), Versions: runs}
	}
	var members []nodeapi.Member
	for _, n := range s.Nodes {
		if n.Owner.Has(pki.Etcd) {
			members = append(members, nodeapi.Member{Peer: n.Peer})
		}
	}
	for _, m := range members {
		s.each(m.Name, func(n *Node) {
			n.Status.Etcd = &nodeapi.EtcdState{Holds: nodeapi.HoldsData, Running: true, Quorum: true, Members: members}
		})
	}
	return s
}

func (s *scene) each(names string, change func(*Node)) *scene {
	for i, n := range s.Nodes {
		if names == "" || slices.Contains(strings.Fields(names), n.Peer.Name) {
			change(&s.Nodes[i])
		}
	}
	return s
}

func (s *scene) plans(names string, change func(*nodeapi.PlanStatus)) *scene {
	return s.each(names, func(n *Node) { change(&n.Status.Plan) })
}

func (s *scene) restarting(unit string) *scene {
	return s.plans("", func(p *nodeapi.PlanStatus) { p.Offer.Change.Restart = []string{unit} })
}

func (s *scene) upgrading(kubernetes, etcd int) *scene {
	return s.each("", func(n *Node) {
		s.Published[n.Owner.Name] = Entry{Ref: ref(n.Owner.Name, 2), Versions: release(n.Peer.Name, kubernetes, etcd)}
		n.Status.Plan.Offer.Change = plan.Change{Drain: true, Snapshot: n.tier() < 2, Restart: []string{plan.APIServerUnit, plan.EtcdUnit}}
	})
}

func (s *scene) saved() *scene { s.Record.Snapshot.Path = "/snapshot"; return s }

func (s *scene) in(state nodeapi.RolloutState) *scene { s.Record.State = state; return s }

func (s *scene) silent(names string, d time.Duration) *scene {
	return s.each(names, func(n *Node) { n.Status, n.Error, n.Silent = nil, errors.New("no route to host"), d })
}

func (s *scene) unwell(names string, step nodeapi.StepName, d time.Duration) *scene {
	return s.each(names, func(n *Node) {
		n.Unwell, n.Status.Joined = d, false
		n.Status.Steps[slices.IndexFunc(n.Status.Steps, func(s nodeapi.Step) bool { return s.Name == step })].Done = false
	})
}

// runs puts nodes on plan 2. passed also commits it.
func (s *scene) runs(names string) *scene {
	return s.each(names, func(n *Node) {
		target := s.Published[n.Owner.Name]
		n.Status.Serial, n.Status.Plan.Good, n.Status.Plan.Versions = 2, target.Ref, target.Versions
	})
}

func (s *scene) passed(names string) *scene {
	return s.runs(names).each(names, func(n *Node) {
		s.Committed[n.Owner.Name], s.Record.Proven = s.Published[n.Owner.Name], append(s.Record.Proven, n.kind())
	})
}

func (s *scene) turn(names string, draining bool) *scene {
	return s.each(names, func(n *Node) {
		s.Record.Turns = append(s.Record.Turns, Turn{Node: n.Peer.Name, Kind: n.kind(), Draining: draining})
	})
}

func (s *scene) trying(names string) *scene {
	return s.turn(names, false).plans(names, func(p *nodeapi.PlanStatus) { p.Trial = p.Offer.Plan })
}

func (s *scene) failed(names string, rollout int) *scene {
	return s.plans(names, func(p *nodeapi.PlanStatus) {
		p.Failure = nodeapi.Failure{Rollout: rollout, Plan: p.Offer.Plan, Error: "bad flag"}
	})
}

func (s *scene) applying(names string) *scene {
	return s.each(names, func(n *Node) {
		n.Status.Steps = append(n.Status.Steps, nodeapi.Step{Name: nodeapi.StepManifests, Wait: nodeapi.Wait{For: "the manifest", Error: "no webhook"}})
	})
}

func (s *scene) cordoned(names ...string) *scene { s.Record.Cordoned = names; return s }

// summary names the state, the turns and every action.
func summary(d Decision) string {
	parts := []string{string(d.Record.State)}
	add := func(what string, names ...string) {
		if len(names) > 0 && names[0] != "" {
			parts = append(parts, what+" "+strings.Join(names, " "))
		}
	}
	var turns, commits []string
	for _, turn := range d.Record.Turns {
		turns = append(turns, turn.Node)
	}
	for _, commit := range d.Commits {
		commits = append(commits, fmt.Sprint(commit.Owner, "@", commit.Plan.Serial))
	}
	add("turn", turns...)
	add("offer", d.Offer...)
	add("snapshot", d.Snapshot)
	add("drain", d.Drain...)
	for _, name := range slices.Sorted(maps.Keys(d.Tell)) {
		if d.Tell[name].LastMember {
			name += " (last member)"
		}
		add("tell", name)
	}
	add("commit", commits...)
	add("uncordon", d.Uncordon...)
	return strings.Join(parts, "; ")
}

func TestDecide(t *testing.T) {
	const cps = "cp-1 cp-2 cp-3"
	usual := func() *scene { return newScene("a-1 " + cps + " w-1") }
	large := func() *scene {
		names := "cp-1"
		for i := range 30 {
			names += fmt.Sprintf(" w-%02d", i)
		}
		return newScene(names).passed("cp-1")
	}
	downloading := func(p *nodeapi.PlanStatus) {
		p.Offer.Ready, p.Offer.Wait = false, nodeapi.Wait{For: "it", Error: "404"}
	}
	for _, row := range []struct {
		name  string
		scene *scene
		want  string
		// says is in the wait, the failure or a node's progress.
		says string
	}{
		{"nodes are offered their plans", usual().plans("", func(p *nodeapi.PlanStatus) { p.Offer = nodeapi.OfferStatus{} }), "moving; offer a-1 cp-1 cp-2 cp-3 w-1", "cp-1 to download"},
		{"one control plane goes first", usual(), "moving; turn cp-1", "cp-1 to be healthy"},
		{"and is told once its turn is stored", usual().turn("cp-1", false), "moving; turn cp-1; tell cp-1", ""},
		{"nobody else goes during its trial", usual().trying("cp-1"), "moving; turn cp-1", ""},
		{"nor during one that an earlier rollout began", usual().plans("w-1", func(p *nodeapi.PlanStatus) { p.Trial = ref("w-1", 9) }), "moving", "w-1 to be healthy"},
		{"once it has passed it is committed, and the next goes", usual().turn("cp-1", false).runs("cp-1"), "moving; turn cp-2; commit cp-1@2", ""},
		{"etcd nodes come after control planes, and before workers", newScene("a-1 cp-1 etcd-1").passed("cp-1"), "moving; turn etcd-1", ""},
		{"all have passed", usual().passed(""), "done", ""},
		{"a node with a newer plan is left alone", newScene("w-1").passed("").plans("", func(p *nodeapi.PlanStatus) { p.Good = ref("w-1", 3) }), "done", ""},

		{"manifests that wait hold up no turn", usual().turn("cp-1", false).runs("cp-1").applying("cp-1"), "moving; turn cp-2; commit cp-1@2", "cp-1: applying"},
		{"but they hold up the end", usual().passed("").applying("cp-2"), "moving", "no webhook"},
		{"also while the API server restarts", usual().passed("").applying("cp-2").unwell("cp-2", nodeapi.StepAPIServer, time.Hour), "moving", "no webhook"},
		{"and do not undo it", usual().passed("").applying("cp-2").in(nodeapi.RolloutDone), "done", ""},

		{"a failure stops it", usual().turn("cp-1", false).failed("cp-1", 7), "stopped", "cp-1 rolled back from plan 2: bad flag"},
		{"for good", usual().in(nodeapi.RolloutStopped), "stopped", ""},
		{"a later rollout tries again", usual().failed("cp-1", 6), "moving; turn cp-1", ""},
		{"an impossible change stops it", usual().plans("w-1", func(p *nodeapi.PlanStatus) { p.Offer.Change.Impossible = []string{"network.pods"} }), "stopped", "network.pods"},
		{"one that needs a reimage holds up nobody", usual().plans("cp-1", func(p *nodeapi.PlanStatus) { p.Offer.Change.Reimage = []string{"os"} }), "moving; turn cp-2", "to change os"},
		{"a node that refuses the call is not taken for one that needs a reimage", usual().each("cp-1", func(n *Node) {
			n.Status, n.Error, n.Silent = nil, nodeapi.Errorf(nodeapi.CodeForbidden, "not for you"), time.Minute
		}), "moving; turn cp-2", "cp-1: skipped, waiting for cp-1 to answer: not for you"},

		{"a control plane that has just gone silent holds up the workers", usual().passed("cp-1 cp-2").silent("cp-3", time.Second), "moving", "cp-3 to answer"},
		{"one that is off does not", usual().passed("cp-1 cp-2").silent("cp-3", time.Minute), "moving; turn a-1", "no route to host"},
		{"nor does it keep the rollout from ending", usual().passed("a-1 cp-1 cp-2 w-1").silent("cp-3", time.Minute), "done", "skipped"},
		{"it catches up", usual().passed("a-1 cp-1 cp-2 w-1").in(nodeapi.RolloutDone), "done; turn cp-3", ""},
		{"and may stop the rollout then", usual().passed("a-1 cp-1 cp-2 w-1").in(nodeapi.RolloutDone).failed("cp-3", 7), "stopped", "cp-3 rolled back"},
		{"the first node may have been silenced by its change", usual().turn("cp-1", false).silent("cp-1", time.Hour), "moving; turn cp-1", "run `rekindle apply` again"},
		{"a later one is waited for", usual().passed("cp-1").turn("cp-2", false).silent("cp-2", time.Minute), "moving; turn cp-2", "cp-2 to answer"},
		{"and then given up", usual().passed("cp-1").turn("cp-2", false).silent("cp-2", time.Hour), "moving; turn cp-3", ""},

		{"a node that is starting waits", newScene("w-1").unwell("w-1", nodeapi.StepKubelet, time.Second), "moving", "w-1 to be healthy"},
		{"also if it has its turn", newScene("w-1").turn("w-1", false).unwell("w-1", nodeapi.StepKubelet, time.Second), "moving", "w-1 to be healthy"},
		{"a broken one takes the change", newScene("w-1").unwell("w-1", nodeapi.StepKubelet, time.Hour), "moving; turn w-1", ""},
		{"but is not committed while it is broken", newScene("w-1").runs("w-1").unwell("w-1", nodeapi.StepKubelet, time.Hour), "done", ""},
		{"a failing download holds up later tiers", usual().passed("cp-1 cp-2").plans("cp-3", downloading), "moving", "404"},
		{"but not its own", usual().plans("cp-1", downloading), "moving; turn cp-2", ""},
		{"and nobody if the node is broken too", usual().passed("cp-1 cp-2").plans("cp-3", downloading).unwell("cp-3", nodeapi.StepKubelet, time.Hour), "moving; turn a-1", ""},

		{"etcd keeps quorum", newScene(cps).restarting(plan.EtcdUnit).silent("cp-3", time.Hour), "moving", "these members are down: cp-3"},
		{"and the workers go on meanwhile", usual().restarting(plan.EtcdUnit).silent("cp-3", time.Hour), "moving; turn a-1", "keep quorum"},
		{"five members can spare two", newScene(cps+" etcd-1 etcd-2").restarting(plan.EtcdUnit).silent("cp-3", time.Hour), "moving; turn cp-1", ""},
		{"a member that is down itself costs nothing", newScene(cps).restarting(plan.EtcdUnit).unwell("cp-3", nodeapi.StepEtcd, time.Hour), "moving; turn cp-3", ""},
		{"a sole member restarts", newScene("cp-1").restarting(plan.EtcdUnit), "moving; turn cp-1", ""},
		{"one other API server is enough", newScene(cps).restarting(plan.APIServerUnit).silent("cp-3", time.Hour), "moving; turn cp-1", ""},
		{"none is not", newScene("cp-1 cp-2").restarting(plan.APIServerUnit).silent("cp-2", time.Hour), "moving", "another API server"},
		{"quorum is checked again after the turn was given", newScene(cps).restarting(plan.EtcdUnit).turn("cp-1", false).silent("cp-3", time.Hour), "moving", "keep quorum"},

		{"an upgrade begins with a snapshot", usual().upgrading(34, 6), "moving; snapshot cp-1", "snapshot"},
		{"then comes a drain", usual().upgrading(34, 6).saved().turn("cp-1", true).cordoned("cp-1"), "moving; turn cp-1; drain cp-1", "cp-1 to be drained"},
		{"the cordon lasts for the trial", usual().upgrading(34, 6).saved().trying("cp-1").cordoned("cp-1"), "moving; turn cp-1", ""},
		{"and is lifted after a failure too", usual().upgrading(34, 6).saved().turn("cp-1", false).failed("cp-1", 7).cordoned("cp-1"), "stopped; uncordon cp-1", ""},
		{"or if the node goes off in its drain", newScene("w-1").upgrading(33, 6).turn("w-1", true).cordoned("w-1").silent("w-1", time.Minute), "done; uncordon w-1", ""},
		{"no kubelet gets ahead of an API server", usual().upgrading(34, 6).saved().silent("cp-3", time.Hour), "moving", "must not use its API server of 1.33"},
		{"etcd's second member can go back", newScene(cps).upgrading(33, 7).saved().passed("cp-1").turn("cp-2", false), "moving; turn cp-2; tell cp-2", ""},
		{"its last cannot", newScene(cps).upgrading(33, 7).saved().passed("cp-1 cp-2").turn("cp-3", false), "moving; turn cp-3; tell cp-3 (last member)", ""},
		{"a node that missed an upgrade is reimaged to the new release", newScene("cp-1 w-1").upgrading(34, 6).passed("cp-1").silent("w-1", time.Hour), "done; commit w-1@2", ""},
		{"unless nobody has passed it", newScene("w-1").upgrading(34, 6).silent("w-1", time.Hour), "done", ""},
		{"a pool without clones is upgraded too", func() *scene {
			s := newScene("cp-1 pool+1").upgrading(34, 6).passed("cp-1")
			s.Nodes = s.Nodes[:1]
			return s
		}(), "done; commit pool@2", ""},

		{"the first worker goes alone", large(), "moving; turn w-00", ""},
		{"then a tenth at once", large().passed("w-00"), "moving; turn w-01 w-02 w-03", ""},
		{"but another kind of change goes alone again", large().passed("w-00").plans("w-01", func(p *nodeapi.PlanStatus) { p.Offer.Change.Restart = nil }), "moving; turn w-01", ""},
		{"and one that missed a rotation to the new keys, also if it has never run", func() *scene {
			s := newScene("cp-1 w-1 w-2").passed("cp-1").silent("w-1 w-2", time.Hour)
			for name, e := range s.Published {
				e.Versions.Keys.Step = 1
				s.Published[name] = e
			}
			delete(s.Committed, "w-2")
			return s.plans("cp-1", func(p *nodeapi.PlanStatus) { p.Versions.Keys.Step = 1 })
		}(), "done; commit w-1@2 w-2@2", ""},
		{"a pool's plan is committed once", newScene("pool+1 pool+2").runs(""), "done; commit pool@2", ""},
		{"and taken back if a clone fails on it", newScene("pool+1 pool+2").passed("pool+1").failed("pool+2", 7), "stopped; commit pool@1", ""},
		{"and then stays so", newScene("pool+1 pool+2").runs("pool+1").failed("pool+2", 7), "stopped", ""},
		{"plans are committed without any rollout", func() *scene {
			s := newScene("cp-1 w-1")
			s.Record, s.Published, s.Committed = Record{}, nil, nil
			return s
		}(), "; commit cp-1@1 w-1@1", ""},
	} {
		d := Decide(row.scene.Observation)
		said := d.Record.Summary()
		for _, p := range d.Record.Nodes {
			said += "\n" + p.Name + ": " + p.Account()
		}
		if got := summary(d); got != row.want || !strings.Contains(said, row.says) {
			t.Errorf("%s:\ngot  %s\nwant %s, saying %q\n%s", row.name, got, row.want, row.says, said)
		}
	}
}

func TestTheRecordOfALargeClusterFitsInEtcd(t *testing.T) {
	var names []string
	for i := range 5000 {
		names = append(names, fmt.Sprintf("worker-%04d", i))
	}
	s := newScene(strings.Join(names, " ")).plans("", func(p *nodeapi.PlanStatus) {
		p.Offer.Ready, p.Offer.Wait = false, nodeapi.Wait{For: "the download", Error: strings.Repeat("a mirror is down; ", 30)}
	})
	if size := len(must.Get(json.Marshal(Decide(s.Observation).Record))); size > 1<<20 {
		t.Errorf("it has %d bytes", size)
	}
}
