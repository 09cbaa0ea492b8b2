package apply

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

const clusterFile = `apiVersion: rekindle/v1
kind: Cluster
name: test
kubernetes:
  version: 1.34.3
artifacts: {url: "http://192.0.2.100/artifacts"}
defaults:
  os: flatcar
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.1}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.2}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.3}
  - {name: w-1, address: 192.0.2.4}
  - {name: w-2, address: 192.0.2.5}
`

var names = []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2"}

// bench is a real workspace, and fake machines that run what it first generated.
type bench struct {
	*fleettest.Cluster
	t   *testing.T
	dir string

	firstboot              string
	force, deleteLocalData bool
	timeout                time.Duration
	said                   strings.Builder

	rollout                       nodeapi.Rollout
	running, committed, published map[string]*plan.Opened
	uploads                       map[string][]string
	// conduct moves a moving rollout on, each time it is asked for.
	conduct func()
	// loseAnswer has a publication take effect, and its caller get an error.
	loseAnswer bool
}

func newBench(t *testing.T, edits ...string) *bench {
	b := &bench{
		Cluster: fleettest.New(t, names...), t: t, dir: t.TempDir(), firstboot: "first",
		running: map[string]*plan.Opened{}, committed: map[string]*plan.Opened{}, published: map[string]*plan.Opened{},
		uploads: map[string][]string{},
	}
	b.conduct = b.finish
	b.write(workspace.SecretsName, string(must.Get(b.Secrets.Marshal(nil))))
	b.write("cluster.yaml", clusterFile)
	b.edit(edits...)
	if err := b.open().ReplaceLock(generator.Lock{}); err != nil {
		t.Fatal(err)
	}
	b.bury()
	for name, sealed := range b.generate().Plans {
		b.run(must.Get(plan.Open(b.Fleet.Root.Trust, sealed)))
		if slices.Contains(names, name) {
			b.Machine(name).Routes = b.routes(name)
		}
	}
	return b
}

// bury sets the tombstones that etcd holds.
func (b *bench) bury(graves ...plan.Tombstone) {
	var signed []plan.Signed[plan.Tombstone]
	for _, grave := range graves {
		signed = append(signed, must.Get(plan.Sign(b.Fleet.Root, grave)))
	}
	for _, name := range names[:3] {
		b.Machine(name).Snapshot = fleettest.Snapshot(b.t, b.Fleet.Root.Fingerprint(), 100, signed...)
	}
}

func (b *bench) read(name string) string {
	return string(must.Get(os.ReadFile(filepath.Join(b.dir, name))))
}

func (b *bench) write(name, content string) {
	b.t.Helper()
	path := filepath.Join(b.dir, name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		b.t.Fatal(err)
	}
}

// edit replaces texts in the cluster file, given in pairs.
func (b *bench) edit(pairs ...string) {
	b.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		text := b.read("cluster.yaml")
		if !strings.Contains(text, pair[0]) {
			b.t.Fatalf("the cluster file has no %q", pair[0])
		}
		b.write("cluster.yaml", strings.Replace(text, pair[0], pair[1], 1))
	}
}

func (b *bench) inputs() generator.Inputs {
	return generator.Inputs{Version: b.firstboot, Firstboot: func(string) ([]byte, error) { return []byte(b.firstboot), nil }}
}

func (b *bench) open() *workspace.Workspace {
	return must.Get(workspace.Open(filepath.Join(b.dir, "cluster.yaml")))
}

func (b *bench) generate() *generator.Output {
	out := must.Get(b.open().Generate(filepath.Join(b.dir, "out"), b.inputs()))
	out.Plans = must.Get(b.open().Plans(b.inputs()))
	return out
}

func (b *bench) operator() *Operator {
	return &Operator{
		Workspace: b.open(), Fleet: b.Fleet, Inputs: b.inputs(), Artifacts: filepath.Join(b.dir, "out", "artifacts"),
		By: "ops@laptop", Force: b.force, DeleteLocalData: b.deleteLocalData, Progress: &b.said, Timeout: b.timeout,
	}
}

// apply does what the command does with --yes, and checks its error; an empty text stands for none.
func (b *bench) apply(wantError string, wantSaid ...string) *Report {
	b.t.Helper()
	b.said.Reset()
	o := b.operator()
	r, err := o.Preview(b.t.Context())
	if err == nil {
		err = cmp.Or(r.WritePreview(&b.said), o.Apply(b.t.Context(), r))
	}
	if err == nil {
		err = cmp.Or(r.WriteOutcome(&b.said), r.Unfinished())
	}
	if (err == nil) != (wantError == "") || err != nil && !strings.Contains(err.Error(), wantError) {
		b.t.Fatalf("got the error %v; want %q, after\n%s", err, wantError, &b.said)
	}
	for _, text := range wantSaid {
		if !strings.Contains(b.said.String(), text) {
			b.t.Errorf("want %q in\n%s", text, &b.said)
		}
	}
	return r
}

// refused also requires that nothing has changed, here or there.
func (b *bench) refused(want string) {
	b.t.Helper()
	lock, id, uploads := b.read(workspace.LockName), b.rollout.ID, len(b.uploads["cp-1"])
	b.apply(want)
	if b.read(workspace.LockName) != lock || b.rollout.ID != id || len(b.uploads["cp-1"]) != uploads {
		b.t.Error("a refused change has left a trace")
	}
}

// run puts a node on a plan, and commits it.
func (b *bench) run(p *plan.Opened) {
	name := p.Node.Name
	b.running[name], b.committed[name] = p, p
	if slices.Contains(names, name) {
		b.Machine(name).Status.Plan = nodeapi.PlanStatus{Owner: name, Good: p.Ref, Versions: p.Plan.Versions(), Why: "it is the cluster's"}
	}
}

// finish gives every node that is on its published plan.
func (b *bench) finish() {
	b.rollout.State, b.rollout.Nodes = nodeapi.RolloutDone, nil
	for _, name := range names {
		progress := nodeapi.Progress{Name: name, Phase: nodeapi.PhaseSkipped}
		if b.Machine(name).DialError == nil {
			b.run(b.published[name])
			progress.Phase, progress.Serial = nodeapi.PhaseCurrent, b.published[name].Ref.Serial
		}
		b.rollout.Nodes = append(b.rollout.Nodes, progress)
	}
}

func (b *bench) routes(name string) http.Handler {
	mux := http.NewServeMux()
	handle := func(route nodeapi.Route, answer func(*json.Encoder, http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(string(route), func(w http.ResponseWriter, r *http.Request) {
			if before := b.Machine(name).Before; before != nil {
				if failure := before(route); failure != nil {
					_, _ = io.Copy(io.Discard, r.Body)
					w.WriteHeader(int(failure.Code))
					_ = json.NewEncoder(w).Encode(failure)
					return
				}
			}
			if err := answer(json.NewEncoder(w), w, r); err != nil {
				b.t.Errorf("%s on %s: %v", route, name, err)
			}
		})
	}
	handle(nodeapi.RouteRunningPlan.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		return out.Encode(nodeapi.SealedPlan{Sealed: b.running[name].Sealed})
	})
	handle(nodeapi.RouteCommittedPlan.Route(), func(out *json.Encoder, _ http.ResponseWriter, r *http.Request) error {
		var query nodeapi.CommittedQuery
		if err := json.NewDecoder(r.Body).Decode(&query); err != nil {
			return err
		}
		committed, published := cmp.Or(b.committed[query.Owner], &plan.Opened{}), cmp.Or(b.published[query.Owner], &plan.Opened{})
		return out.Encode(nodeapi.Committed{
			SealedPlan: nodeapi.SealedPlan{Sealed: committed.Sealed}, Current: true, Seen: max(committed.Ref.Serial, published.Ref.Serial),
		})
	})
	handle(nodeapi.RouteRollout.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		if b.rollout.State == nodeapi.RolloutMoving && b.conduct != nil {
			b.conduct()
		}
		b.rollout.Plans = map[string]nodeapi.OwnerPlans{}
		for _, owner := range slices.Concat(slices.Collect(maps.Keys(b.committed)), slices.Collect(maps.Keys(b.published))) {
			b.rollout.Plans[owner] = nodeapi.OwnerPlans{Published: cmp.Or(b.published[owner], &plan.Opened{}).Ref, Committed: cmp.Or(b.committed[owner], &plan.Opened{}).Ref}
		}
		return out.Encode(b.rollout)
	})
	handle(nodeapi.RoutePublish, b.publish)
	handle(nodeapi.RouteArtifact, func(_ *json.Encoder, w http.ResponseWriter, r *http.Request) error {
		if !slices.Contains(b.uploads[name], r.URL.Query().Get("sha256")) {
			w.WriteHeader(int(nodeapi.CodeNotYet))
		}
		return nil
	})
	handle(nodeapi.RouteUpload, func(_ *json.Encoder, _ http.ResponseWriter, r *http.Request) error {
		content, err := io.ReadAll(r.Body)
		if digest := r.URL.Query().Get("sha256"); digestOf(string(content)) == digest {
			b.uploads[name] = append(b.uploads[name], digest)
		}
		return err
	})
	return mux
}

func (b *bench) publish(out *json.Encoder, w http.ResponseWriter, r *http.Request) error {
	values := json.NewDecoder(r.Body)
	var header nodeapi.Publication
	if err := values.Decode(&header); err != nil {
		return err
	}
	plans := map[string]*plan.Opened{}
	for range header.Plans {
		var sealed json.RawMessage
		if err := values.Decode(&sealed); err != nil {
			return err
		}
		opened := must.Get(plan.Open(b.Fleet.Root.Trust, sealed))
		plans[opened.Node.Name] = opened
		if locked := must.Get(generator.ParseLock([]byte(b.read(workspace.LockName)))).Nodes[opened.Node.Name]; refOf(locked) != opened.Ref {
			b.t.Errorf("the plan of %s is published before the lock file has it", opened.Node.Name)
		}
	}
	if header.Replaces != b.rollout.ID {
		w.WriteHeader(int(nodeapi.CodeRefused))
		return nil
	}
	b.published, b.rollout = plans, nodeapi.Rollout{ID: b.rollout.ID + 1, State: nodeapi.RolloutMoving, By: header.By, KeepBarePods: header.KeepBarePods}
	if b.loseAnswer {
		w.WriteHeader(int(nodeapi.CodeFailed))
		return nil
	}
	return out.Encode(b.rollout)
}
