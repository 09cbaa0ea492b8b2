package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

func digestOf(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:])
}

func (b *bench) setMaxPods(n int) {
	b.write("cluster.yaml", strings.Replace(clusterFile, "  os: flatcar\n", fmt.Sprintf("  os: flatcar\n  kubelet: {config: {maxPods: %d}}\n", n), 1))
}

func TestNothingToDo(t *testing.T) {
	b := newBench(t)
	b.apply("", "cp-1, cp-2, cp-3, w-1, w-2: no change", "nothing new to publish")
	if b.rollout.ID != 0 {
		t.Error("a rollout was begun")
	}
}

// The manual's example.
func TestPreviewIsAsTheManualShows(t *testing.T) {
	b := newBench(t)
	b.setMaxPods(200)
	b.edit("1.34.3\n", "1.34.3\n  apiServer: {args: {audit-log-maxage: 30}}\n")
	lock := b.read(workspace.LockName)
	var shown strings.Builder
	if err := must.Get(b.operator().Preview(t.Context())).WritePreview(&shown); err != nil {
		t.Fatal(err)
	}
	manual := string(must.Get(os.ReadFile("../../../docs/changes.md")))
	if !strings.Contains(manual, "$ rekindle apply --dry-run\n"+strings.TrimSpace(shown.String())+"\n```") {
		t.Errorf("docs/changes.md does not show\n%s", &shown)
	}
	if b.read(workspace.LockName) != lock || len(b.uploads) > 0 || b.rollout.ID != 0 {
		t.Error("a preview has changed something")
	}
}

func TestChangeIsPublishedOnce(t *testing.T) {
	for _, loseAnswer := range []bool{false, true} {
		b := newBench(t)
		b.loseAnswer = loseAnswer
		b.setMaxPods(200)
		b.apply("", "Published rollout 1", "w-2: runs plan 2", "rollout 1 is done, with 5 of 5")
		b.apply("", "nothing new to publish")
		if lock := b.open().Lock; b.rollout.ID != 1 || lock.Rollout != 1 || lock.Nodes["w-2"].Serial != 2 {
			t.Errorf("after rollout %d, the lock is %+v", b.rollout.ID, lock)
		}
	}
}

func TestDeadMachinesBlockNothing(t *testing.T) {
	b := newBench(t)
	b.Machine("cp-1").PowerOff()
	b.Machine("w-2").PowerOff()
	b.setMaxPods(200)
	b.apply("", "cp-1 (away; catches up), cp-2, cp-3, w-1, w-2 (away; catches up): restarts kubelet.service", "w-2 was skipped")
}

func TestNewNodeAndPool(t *testing.T) {
	const pool = "pools: [{name: burst, ranges: [192.0.2.128/25]}]\nnodes:\n"
	b := newBench(t, "nodes:\n", pool)
	b.edit("  - {name: w-2", "  - {name: w-3, address: 192.0.2.6}\n  - {name: w-2", "name: burst,", "name: burst, kubelet: {config: {maxPods: 9}},")
	b.apply("", "w-3: has not joined yet", "pool burst: restarts kubelet.service")
	if b.published["w-3"] == nil || b.published["burst"].Ref.Serial != 2 {
		t.Errorf("published: %v", b.published)
	}
}

func TestRollbackIsReportedAndCanBeTriedAgain(t *testing.T) {
	b := newBench(t)
	b.conduct = func() {
		b.rollout.State = nodeapi.RolloutStopped
		b.rollout.Failure = nodeapi.Failure{Node: "cp-1", Plan: b.published["cp-1"].Ref, Unit: "kubelet.service", Error: "no\x1b[2J good"}
	}
	b.setMaxPods(200)
	b.apply("rollout 1 has stopped: cp-1 rolled back from plan 2: kubelet.service: no [2J good")
	b.apply("rollout 2 has stopped", "this replaces rollout 1", "cp-1 will try the very plan that has failed there before")

	b.conduct = b.finish
	b.write("cluster.yaml", clusterFile)
	b.apply("", "w-2: no change", "rollout 3 is done")
}

func TestMovingRolloutIsNotReplacedButAStalledOneIs(t *testing.T) {
	b := newBench(t)
	b.conduct, b.timeout = nil, time.Second
	b.setMaxPods(200)
	b.apply("no progress for 1s; rollout 1 is moving")
	b.setMaxPods(201)
	b.refused("rollout 1, published by ops@laptop")

	b.Change(func() {
		b.conduct = func() {
			b.rollout.State, b.rollout.Wait = nodeapi.RolloutStalled, nodeapi.Wait{For: "the budget shop/web"}
		}
	})
	b.apply("rollout 2 is stalled, waiting for the budget shop/web", "this replaces rollout 1, which has stalled")
}

func TestANodeThatGoesAfterAnsweringIsAway(t *testing.T) {
	b := newBench(t)
	b.Change(func() {
		b.Machine("cp-1").Before = func(route nodeapi.Route) *nodeapi.Error {
			if route == nodeapi.RouteRunningPlan.Route() || route == nodeapi.RouteCommittedPlan.Route() {
				return &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "restarting"}
			}
			return nil
		}
	})
	b.setMaxPods(200)
	if n := must.Get(b.operator().Preview(t.Context())).Nodes[0]; n.Name != "cp-1" || n.Standing != Away || len(n.Diff) == 0 {
		t.Errorf("got %+v", n)
	}
}

func TestInterruptLeavesTheRolloutAlone(t *testing.T) {
	b := newBench(t)
	ctx, interrupt := context.WithCancelCause(t.Context())
	b.conduct = func() { interrupt(errors.New("interrupted")) }
	b.setMaxPods(200)
	o := b.operator()
	if err := o.Apply(ctx, must.Get(o.Preview(ctx))); err == nil || !strings.Contains(err.Error(), "the nodes carry on by themselves") {
		t.Fatalf("got %v", err)
	}
	b.Change(func() { b.conduct = b.finish })
	if r, err := Await(t.Context(), b.Fleet, &b.said); err != nil || r.ID != 1 || b.open().Lock.Rollout != 1 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestColleaguesChangeIsNotLost(t *testing.T) {
	for generated, want := range []string{"is older than the cluster", "each has a different plan with serial 2", "does not know of the latest rollout"} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			old := b.read(workspace.LockName)
			b.setMaxPods(200)
			b.apply("")

			b.write(workspace.LockName, old)
			b.setMaxPods(10)
			for i := range generated {
				b.setMaxPods(11 + i)
				b.generate()
			}
			b.refused(want)
			b.force = true
			b.apply("", "rollout 2 is done", "runs plan 3")
		})
	}
}

func TestOldLockWithTheSameChangeCatchesUp(t *testing.T) {
	b := newBench(t)
	old := b.read(workspace.LockName)
	b.setMaxPods(200)
	b.apply("")
	current := b.read(workspace.LockName)
	b.write(workspace.LockName, old)
	b.apply("", "nothing new to publish")
	if b.read(workspace.LockName) != current {
		t.Error("the lock file has not caught up")
	}
}

func TestLostLockIsMadeAgainByForce(t *testing.T) {
	b := newBench(t)
	b.setMaxPods(200)
	b.apply("")
	current := b.read(workspace.LockName)
	if err := os.Remove(filepath.Join(b.dir, workspace.LockName)); err != nil {
		t.Fatal(err)
	}
	b.apply("rekindle lock --from-cluster")
	b.force = true
	b.apply("", "nothing new to publish")
	if got := b.read(workspace.LockName); got != current {
		t.Errorf("got the lock file\n%s\nwant\n%s", got, current)
	}
}

func TestRacesWhileAsking(t *testing.T) {
	for want, meanwhile := range map[string]func(*bench){
		"has changed since this command read it": func(b *bench) { b.setMaxPods(9); b.generate() },
		"in the meantime":                        func(b *bench) { b.rollout = nodeapi.Rollout{ID: 1, State: nodeapi.RolloutDone} },
	} {
		b := newBench(t)
		b.setMaxPods(200)
		o := b.operator()
		r := must.Get(o.Preview(t.Context()))
		b.Change(func() { meanwhile(b) })
		if err := o.Apply(t.Context(), r); err == nil || !strings.Contains(err.Error(), want) || len(b.published) > 0 {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, edits := range map[string][]string{
		"would skip a minor release; upgrade to 1.35 first": {"1.34.3", "1.36.6"},
		"cannot go back to 1.33":                            {"1.34.3", "1.33.4"},
		"network.pods cannot change":                        {"nodes:", "network: {pods: 10.8.0.0/16}\nnodes:"},
		"network.services cannot change":                    {"nodes:", "network: {services: 10.8.0.0/16}\nnodes:"},
		"network.dnsDomain cannot change":                   {"nodes:", "network: {dnsDomain: k8s.example}\nnodes:"},
		"cp-2 needs a reimage for":                          {"1.34.3", "1.35.0", "name: cp-2,", "name: cp-2, os: debian,"},
		"run `rekindle remove cp-3` first":                  {"1.34.3", "1.35.0", "  - {name: cp-3, roles: [control-plane], address: 192.0.2.3}\n", ""},
	} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			b.edit(edits...)
			b.refused(want)
		})
	}
}

func TestClustersThatCannotBeChanged(t *testing.T) {
	noQuorum := func(nodeapi.Route) *nodeapi.Error {
		return &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "etcd has no quorum"}
	}
	for want, spoil := range map[string]func(b *bench, name string){
		"this command needs a running cluster": func(b *bench, name string) { b.Machine(name).PowerOff() },
		"etcd has no quorum":                   func(b *bench, name string) { b.Machine(name).Before = only(nodeapi.RouteRollout.Route(), noQuorum) },
		"nothing was published":                func(b *bench, name string) { b.Machine(name).Before = only(nodeapi.RouteUpload, noQuorum) },
	} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			for _, name := range names[:3] {
				spoil(b, name)
			}
			b.setMaxPods(200)
			b.refused(want)
		})
	}
}

func only(route nodeapi.Route, fail func(nodeapi.Route) *nodeapi.Error) func(nodeapi.Route) *nodeapi.Error {
	return func(called nodeapi.Route) *nodeapi.Error {
		if called != route {
			return nil
		}
		return fail(called)
	}
}

func TestReimageIsReported(t *testing.T) {
	b := newBench(t)
	b.edit("name: w-1,", "name: w-1, os: debian,")
	b.apply("reimage w-1 with", "w-1: needs a reimage to change")
}

func TestUpgradeSaysWhereThereIsNoWayBack(t *testing.T) {
	b := newBench(t, "1.34.3", "1.36.5")
	b.edit("1.36.5", "1.36.6")
	if r := b.apply("", "is drained", "program kubelet (1.36.5 -> 1.36.6)", "snapshot is taken"); len(r.Notes) != 1 {
		t.Errorf("a patch release has the notes %q", r.Notes)
	}
	b.edit("1.36.6", "1.37.2")
	b.apply("", "once the last API server has left Kubernetes 1.36", "etcd 3.6 cannot open it")
}

func TestNewerRekindleUploadsItsFirstboot(t *testing.T) {
	b := newBench(t)
	b.firstboot = "second"
	b.Machine("cp-2").Before = only(nodeapi.RouteUpload, func(nodeapi.Route) *nodeapi.Error {
		return &nodeapi.Error{Code: nodeapi.CodeFailed, Message: "the disk is full"}
	})
	r := b.apply("", "of this rekindle, second; the lock file was last written by first", "warning: uploading firstboot for amd64: cp-2")
	if want := []string{digestOf("second")}; !slices.Equal(b.uploads["cp-1"], want) || !slices.Equal(b.uploads["cp-3"], want) {
		t.Errorf("uploaded %v", b.uploads)
	}
	if diff := r.Nodes[0].Diff; len(diff) != 1 || diff[0].Name != "firstboot" {
		t.Errorf("got the diff %v", diff)
	}
}

func TestFetchedProgramsAreUploadedWithoutAServer(t *testing.T) {
	b := newBench(t, `artifacts: {url: "http://192.0.2.100/artifacts"}`, "")
	b.edit("1.34.3", "1.34.4")
	lock, digest := b.open().Lock, digestOf("a kubelet")
	for _, download := range b.generate().Index.Downloads {
		if strings.HasSuffix(download.URL, "/kubelet") {
			lock.Artifacts[download.URL] = digest
		}
	}
	b.write(workspace.LockName, string(must.Get(lock.Marshal())))
	b.write("out/artifacts/sha256/"+digest, "a kubelet")
	b.apply("", "Uploading kubelet 1.34.4")
	if !slices.Contains(b.uploads["cp-2"], digest) {
		t.Errorf("uploaded %v", b.uploads)
	}
}

func TestNoSecretIsShown(t *testing.T) {
	const secrets = `
registries: {registry.example.com: {username: puller, password: "file:password"}}
proxy: {https: "http://user:SECRET-proxy@proxy.example.com:3128"}
manifests: [objects.yaml]
defaults:
  files:
    - {path: /etc/private, mode: "0600", content: "SECRET-file"}
    - {path: /etc/public, content: "colour: SHOWN\npassword: SECRET-named\n"}
  units: [{name: a.service, content: "[Service]\nEnvironment=API_TOKEN=SECRET-unit\nExecStart=/bin/true\n"}]
  butane: {passwd: {users: [{name: a, password_hash: SECRET-butane}]}}
`
	b := newBench(t)
	for _, round := range []string{"one", "two"} {
		fill := strings.NewReplacer("SECRET", "hush"+round, "SHOWN", "plain"+round).Replace
		b.write("password", fill("SECRET-registry"))
		b.write("objects.yaml", fill("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: b}, stringData: {word: SECRET-object}}"))
		b.write("cluster.yaml", strings.Replace(clusterFile, "defaults:\n", fill(secrets), 1))
		r := b.apply("to finish, reimage", "plain"+round, "object Secret b/a", "file /etc/private")
		if all := b.said.String() + string(must.Get(json.Marshal(r))); strings.Contains(all, "hush") {
			t.Errorf("a secret is in\n%s", &b.said)
		}
	}
}

func TestADiffIsShownOnceForNodesThatDifferInAddress(t *testing.T) {
	change := func(name, address, also string) NodeChange {
		return NodeChange{Name: name, To: plan.Ref{Hash: name}, addresses: []netip.Addr{netip.MustParseAddr(address)}, Change: plan.Change{
			Restart: []string{name + " at " + netip.AddrPortFrom(netip.MustParseAddr(address), 1).String() + also},
		}}
	}
	r := Report{Nodes: []NodeChange{change("w-1", "192.0.2.1", ""), change("w-2", "2001:db8::2", ""), change("w-3", "192.0.2.3", " and 192.0.2.30")}}
	var out strings.Builder
	must.Do(r.WritePreview(&out))
	if want := "w-1, w-2: restarts <its name> at <its address>:1\n\nw-3: restarts w-3 at 192.0.2.3:1 and 192.0.2.30\n\n"; out.String() != want {
		t.Errorf("got\n%s", &out)
	}
}

func TestACloneThatNeedsAReimageIsNoSuccess(t *testing.T) {
	b := newBench(t, "nodes:\n", "pools: [{name: burst, ranges: [192.0.2.128/25]}]\nnodes:\n")
	b.edit("name: burst,", "name: burst, osVersion: lts,")
	b.conduct = func() {
		b.finish()
		b.rollout.Nodes = append(b.rollout.Nodes, nodeapi.Progress{Name: "burst-000007", Phase: nodeapi.PhaseReimage})
	}
	b.apply("reimage burst-000007 with")
	if _, err := Await(t.Context(), b.Fleet, &b.said); err == nil || !strings.Contains(err.Error(), "burst-000007") {
		t.Errorf("wait: %v", err)
	}
}

func TestANodeThatHasLeftTheFileIsNoSuccess(t *testing.T) {
	b := newBench(t)
	b.edit("  - {name: w-2, address: 192.0.2.5}\n", "")
	b.Fleet.Nodes[4].Undeclared = true
	if r := b.apply("to finish, run `rekindle remove w-2`"); !r.Differs() {
		t.Error("--exit-code would give 0")
	}
}
