package trial

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// draft is what a test's plan is made from. A kubelet or firstboot whose text has "crash" does, and
// with "hang" in its config a kubelet never becomes healthy.
type draft struct {
	node, firstboot, kubelet, config string
	serial, format                   int
	extras                           bool
	// secrets sign the plan and give it its keys, once there has been a rotation.
	secrets *pki.Secrets
}

var firstDay = draft{node: "w-1", firstboot: "old", kubelet: "1.33.0", config: "fine", serial: 1, format: plan.Format}

func (d draft) next(change func(*draft)) draft {
	d.serial++
	change(&d)
	return d
}

const kubeletConfig = "/etc/kubernetes/kubelet-config.yaml"

// box is a machine: real folders for the state and the programs, and a model of the rest.
type box struct {
	t     *testing.T
	root  *pki.Root
	store *Store
	// uploaded holds files by their digest.
	uploaded map[string]string

	files, sysctls map[string]string
	originals      map[string]string
	boot           int
	guarded        bool
	calls          []string
	restarts       map[string]uint32
	// node is the run of firstboot, if there is one, and stop ends it.
	node *Node
	stop func()
	// due is true if systemd is about to start firstboot.
	due bool
	// cutAt, if positive, counts the changes to the machine down to a power cut.
	cutAt int
	cut   func()
	// full says whether a file finds no room.
	full func(content string) bool
}

var boxSecrets = sync.OnceValue(func() *pki.Secrets { return must.Get(pki.NewSecrets("demo", time.Now())) })

func identityUnder(root *pki.Root) []byte {
	return must.Get(root.Identity(pki.Identity{Name: "w-1", Generation: 1})).PEM()
}

func newBox(t *testing.T) *box {
	dir := t.TempDir()
	b := &box{
		t: t, root: must.Get(boxSecrets().Root()), uploaded: map[string]string{}, stop: func() {},
		originals: map[string]string{}, files: map[string]string{"/etc/hosts": "the image's"}, sysctls: map[string]string{"vm.swappiness": "60"}, restarts: map[string]uint32{},
	}
	b.store = &Store{Config: Keys{Trust: b.root.Trust, Identity: identityUnder(b.root)}, Trust: b.root.Trust, Dir: dir + "/plans", FetchEnv: dir + "/fetch.env", Shelf: artifacts.Shelf{Cache: dir + "/cache", Receipts: dir + "/receipts"}}
	b.store.Embedded = must.Get(plan.Open(b.root.Trust, b.seal(firstDay)))
	must.Do(os.MkdirAll(b.bin(""), 0o755))
	must.Do(os.WriteFile(b.bin("firstboot"), []byte("old"), 0o755))
	must.Do(os.WriteFile(b.store.FetchEnv, fmt.Appendf(nil, "REKINDLE_DIGEST=%q\n", digestOf("old")), 0o644))
	must.Get(b.WriteFiles(t.Context(), b.store.Embedded.Plan))
	b.start()
	t.Cleanup(func() { b.stop() })
	return b
}

func (b *box) bin(name string) string { return filepath.Join(filepath.Dir(b.store.Dir), "bin", name) }

func (b *box) program(name string) string { return string(must.Get(os.ReadFile(b.bin(name)))) }

func (b *box) seal(d draft) []byte {
	b.uploaded[digestOf(d.firstboot)], b.uploaded[digestOf(d.kubelet)] = d.firstboot, d.kubelet
	p := &plan.Plan{
		Format: d.format, Host: plan.Host{BinDir: b.bin("")}, Sources: plan.Sources{Offline: true},
		Node:  plan.Record{Identity: pki.Identity{Name: d.node, Generation: 1}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.21")}},
		Files: []plan.File{{Path: kubeletConfig, Content: plan.Content(d.config)}},
		Units: []plan.Unit{{Name: plan.KubeletUnit, Reads: []string{b.bin("kubelet"), kubeletConfig}}, {Name: plan.ContainerdUnit, Content: "containerd"}, {Name: plan.FirstbootUnit}},
		Artifacts: []plan.Artifact{{
			Name: "kubelet", URL: "https://example.com/v" + d.kubelet + "/kubelet", SHA256: digestOf(d.kubelet), Install: []plan.Install{{Path: b.bin("kubelet")}},
		}},
	}
	if d.extras {
		p.Files = append(p.Files, plan.File{Path: "/etc/extra", Content: plan.Content("extra")}, plan.File{Path: "/etc/hosts", Content: plan.Content("ours")})
		p.Units = append(p.Units, plan.Unit{Name: "extra.timer", Content: "extra", Enabled: true})
		p.Host.Sysctls = map[string]string{"vm.swappiness": "1"}
	}
	must.Do(p.Artifacts[0].Version.UnmarshalText([]byte(d.kubelet)))
	root := b.root
	if s := d.secrets; s != nil {
		root, p.Keys = must.Get(s.Root()), plan.Keys{Stage: s.Rotation.Stage, Roots: s.Roots()}
		private := plan.PrivateKeys{Files: []plan.File{{Path: plan.EtcdCA.KeyPath(), Content: plan.Content(s.EtcdCA[0].Key)}}}
		if next := must.Get(s.NextRoot()); next != nil {
			private.NextIdentity = string(identityUnder(next))
		}
		must.Do(p.Keys.Lock(private, identityUnder(root)))
	}
	envelope := plan.Envelope{Format: d.format, Serial: d.serial, Firstboot: digestOf(d.firstboot), Body: must.Get(json.Marshal(p))}
	return must.Get(json.Marshal(must.Get(plan.Sign(root, envelope))))
}

func (b *box) holders() []artifacts.Holder {
	uploaded := maps.Clone(b.uploaded)
	return []artifacts.Holder{{Name: "cp-1", Read: func(_ context.Context, digest string, read func(io.Reader) error) error {
		return read(strings.NewReader(uploaded[digest]))
	}}}
}

// start does what the fetch script and a run of firstboot do.
func (b *box) start() {
	b.stop()
	b.node, b.stop, b.due = nil, func() {}, true
	env := string(must.Get(os.ReadFile(b.store.FetchEnv)))
	if wanted := strings.Split(env, `"`)[1]; digestOf(b.program("firstboot")) != wanted {
		must.Do(copyChecked(filepath.Join(b.store.Shelf.Cache, wanted), b.bin("firstboot"), 0o755, wanted))
	}
	ctx, cancel := context.WithCancel(b.t.Context())
	var wg sync.WaitGroup
	b.stop = func() { cancel(); wg.Wait() }
	var running *plan.Opened
	err := errors.New("it crashed")
	if !strings.Contains(b.program("firstboot"), "crash") {
		running, err = b.store.Begin(ctx)
	}
	if err != nil {
		b.restarts[plan.FirstbootUnit]++
		return
	}
	holders := b.holders
	n := &Node{Store: b.store, Running: running, Self: running.Node.Peer(), System: b, Steps: b.steps, Holders: holders, Keepers: func() [][]plan.Peer { return nil }}
	n.Busy, n.Outdated = func() error { return nil }, func(context.Context, nodeapi.PlanSSHKeys) error { return nil }
	must.Get(n.Load())
	installer := artifacts.NewInstaller(running.Plan.Artifacts, running.Plan.Sources, b.store.Shelf.Cache, b.store.Shelf.Receipts)
	installer.AskHolders(holders)
	installer.Run(ctx)
	b.node, b.due = n, false
	if n.Place(ctx, nil) == nil && b.SetSysctls(running.Plan.Host.Sysctls) == nil {
		wg.Go(func() { n.Prepare(ctx) })
		synctest.Wait()
	}
}

func (b *box) steps() []nodeapi.Step {
	sick := strings.Contains(b.program("kubelet")+b.files[kubeletConfig], "crash") || b.files[kubeletConfig] == "hang"
	return []nodeapi.Step{{Name: nodeapi.StepKubelet, Done: !sick, Wait: nodeapi.Wait{For: "the kubelet to become healthy"}}}
}

func (b *box) status(context.Context) (nodeapi.Status, error) {
	if b.due {
		b.start()
	}
	if b.node == nil {
		return nodeapi.Status{}, errors.New("connection refused")
	}
	if strings.Contains(b.program("kubelet")+b.files[kubeletConfig], "crash") {
		b.restarts[plan.KubeletUnit]++
	}
	return nodeapi.Status{Serial: b.node.Running.Ref.Serial, Steps: b.steps(), Etcd: &nodeapi.EtcdState{Running: true}}, nil
}

var errNoPower = errors.New("the power is off")

// change notes a change to the machine, unless the power has gone.
func (b *box) change(what ...string) error {
	if b.cutAt--; b.cutAt == 0 {
		b.cut()
		b.cutAt = 1
		return errNoPower
	}
	b.calls = append(b.calls, strings.Join(what, " "))
	return nil
}

func (b *box) State(_ context.Context, unit string) (units.State, error) {
	return units.State{Wanted: unit != plan.TrialUnit, Restarts: b.restarts[unit]}, nil
}

func (b *box) Trouble(_ context.Context, unit string) (string, bool) {
	return "", unit == plan.KubeletUnit && b.files[kubeletConfig] == "crash" || unit == plan.FirstbootUnit && b.restarts[unit] > 1
}

func (b *box) Failure(_ context.Context, unit string) units.Failure {
	return units.Failure{First: "the last words of " + unit, Latest: "the last words of " + unit}
}

func (b *box) Stop(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := b.Control(ctx, "stop", name); err != nil {
			return err
		}
	}
	return nil
}

func (b *box) Kill(ctx context.Context, names ...string) error { return b.Stop(ctx, names...) }
func (b *box) Reload(context.Context) error                    { return b.change("reload") }

func (b *box) Control(_ context.Context, verb, unit string) error {
	if unit == plan.TrialUnit {
		return nil
	}
	err := b.change(verb, unit)
	if err == nil && unit == plan.FirstbootUnit {
		if b.due = verb == "restart" || verb == "start" && (b.due || b.node == nil); verb == "stop" {
			b.node = nil
		}
	}
	return err
}

func (b *box) WriteFiles(_ context.Context, p *plan.Plan) ([]string, error) {
	files := slices.Clone(p.Files)
	for _, unit := range p.Units {
		files = append(files, plan.File{Path: unit.Path(), Content: plan.Content(unit.Content)})
	}
	for _, file := range files {
		if err := b.change("write", file.Path); err != nil {
			return nil, err
		}
		if b.full != nil && b.full(string(file.Content)) {
			return nil, syscall.ENOSPC
		}
		b.files[file.Path] = string(file.Content)
	}
	return nil, nil
}

func (b *box) RemoveFile(path string) error {
	err := b.change("remove", path)
	if content, saved := b.originals[path]; err == nil && saved {
		b.files[path] = content
	} else if err == nil {
		delete(b.files, path)
	}
	return err
}

func (b *box) SaveOriginal(path string) error {
	if content, exists := b.files[path]; exists {
		b.originals[path] = content
	}
	return nil
}

func (b *box) DropOriginal(path string) error {
	delete(b.originals, path)
	return nil
}

func (b *box) Sysctl(name string) (string, error) { return b.sysctls[name], nil }

func (b *box) SetSysctls(sysctls map[string]string) error {
	maps.Copy(b.sysctls, sysctls)
	return nil
}

func (b *box) BootID() (string, error)                    { return fmt.Sprint(b.boot), nil }
func (b *box) Executable() string                         { return b.bin("firstboot") }
func (b *box) PostGuard(context.Context, string) error    { b.guarded = true; return nil }
func (b *box) DismissGuard(context.Context, string) error { b.guarded = false; return nil }

// join has the cluster answer the blank node.
func (b *box) join(answer nodeapi.Committed) error {
	b.node.Local = func(context.Context, string) (nodeapi.Committed, bool, error) { return answer, false, nil }
	err := b.node.MayJoin(b.t.Context())
	if b.due {
		b.start()
	}
	return err
}

func joined(t *testing.T) *box {
	b := newBox(t)
	must.Do(b.join(nodeapi.Committed{Current: true}))
	return b
}

func (b *box) begin(d draft, turn nodeapi.Try) {
	b.t.Helper()
	before := b.picture()
	must.Do(b.node.Offer(b.t.Context(), b.seal(d)))
	synctest.Wait()
	offer := b.node.Status().Offer
	if !offer.Ready || b.picture() != before {
		b.t.Fatalf("before its turn the node has %+v and %s", offer, b.picture())
	}
	// From here on it must need nobody.
	clear(b.uploaded)
	b.calls, turn.Plan = nil, offer.Plan
	must.Do(b.node.Try(b.t.Context(), turn))
}

// guard runs it as systemd would, and reports whether the power was cut on the way.
func (b *box) guard() (wasCut bool) {
	for b.guarded {
		ctx, cut := context.WithCancel(b.t.Context())
		b.cut = cut
		err := (&Guard{Store: b.store, System: b, Status: b.status, Node: "w-1"}).Run(ctx)
		if ctx.Err() != nil {
			b.boot, b.cutAt, b.due, b.guarded, wasCut = b.boot+1, 0, true, true, true
		} else if err != nil {
			b.t.Fatal(err)
		}
		cut()
	}
	if b.cutAt = 0; b.due {
		b.start()
	}
	return wasCut
}

// picture is all that a plan puts on the machine.
func (b *box) picture() string {
	return string(must.Get(json.Marshal([]any{b.files, b.sysctls, b.program("firstboot"), b.program("kubelet")})))
}

func TestATrialEndsOnOneWholePlanWhereverThePowerIsCut(t *testing.T) {
	upgrade := func(d *draft) { d.firstboot, d.kubelet, d.extras = "new", "1.34.0", true }
	for name, row := range map[string]struct {
		change      func(*draft)
		unit, cause string
	}{
		"an upgrade":               {change: upgrade},
		"a kubelet that crashes":   {func(d *draft) { upgrade(d); d.config = "crash" }, plan.KubeletUnit, "the last words of kubelet.service"},
		"one that never gets well": {func(d *draft) { upgrade(d); d.config = "hang" }, "", "within 3m0s: waiting for the kubelet to become healthy"},
		"a firstboot that crashes": {func(d *draft) { upgrade(d); d.firstboot = "crash" }, plan.FirstbootUnit, "the last words of rekindle-firstboot.service"},
		"a plan that none reads":   {func(d *draft) { d.firstboot, d.format = "new", plan.Format+1 }, plan.FirstbootUnit, "the last words"},
	} {
		t.Run(name, func(t *testing.T) {
			for cutAt, wasCut := 1, true; wasCut && !t.Failed(); cutAt++ {
				synctest.Test(t, func(t *testing.T) {
					b := joined(t)
					before := b.picture()
					b.begin(firstDay.next(row.change), nodeapi.Try{Rollout: 4})
					b.cutAt = cutAt
					wasCut = b.guard()
					got, after := b.node.Status(), b.picture()
					switch {
					case !got.Trial.IsZero() || got.Good != b.node.Running.Ref || got.Failure.Unit != row.unit || !strings.Contains(got.Failure.Error, row.cause):
						t.Errorf("cut at %d: the status is %+v", cutAt, got)
					case row.cause != "" && (got.Good.Serial != 1 || after != before || got.Failure.Rollout != 4):
						t.Errorf("cut at %d: it went back to %+v with\n%s\nand had\n%s", cutAt, got, after, before)
					case row.cause == "" && (got.Good.Serial != 2 || !strings.Contains(after, `"/etc/extra"`) || !strings.HasSuffix(after, `{"vm.swappiness":"1"},"new","1.34.0"]`)):
						t.Errorf("cut at %d: it kept %+v with %s", cutAt, got, after)
					}
				})
			}
		})
	}
}

func TestTheCrashesOfOneTrialExcuseNoneInTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := joined(t)
		for rollout := range 2 {
			b.begin(firstDay.next(func(d *draft) { d.firstboot = "crash" }), nodeapi.Try{Rollout: rollout})
			b.guard()
			if got := b.node.Status().Failure; got.Unit != plan.FirstbootUnit {
				t.Errorf("rollout %d: %+v", rollout, got)
			}
		}
	})
}

func TestOnlyWhatAChangeAffectsIsTouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := joined(t)
		before := b.picture()
		expect := func(d draft, want string) {
			t.Helper()
			b.begin(d, nodeapi.Try{})
			b.guard()
			calls := slices.DeleteFunc(b.calls, func(call string) bool {
				return strings.HasPrefix(call, "write") || call == "reload" || strings.HasSuffix(call, plan.FirstbootUnit)
			})
			if got := strings.Join(calls, "; "); got != want {
				t.Errorf("plan %d:\ngot  %s\nwant %s", d.serial, got, want)
			}
		}
		second := firstDay.next(func(d *draft) { d.extras = true })
		expect(second, "reenable extra.timer; restart extra.timer")
		third := second.next(func(d *draft) { d.config = "tuned" })
		expect(third, "stop kubelet.service")
		expect(third.next(func(d *draft) { d.config, d.extras = "fine", false }),
			"stop kubelet.service; stop extra.timer; disable extra.timer; remove /etc/extra; remove /etc/hosts; remove /etc/systemd/system/extra.timer")
		if after := b.picture(); after != before {
			t.Errorf("it has\n%s\nand had\n%s", after, before)
		}
		if kept := must.Get(filepath.Glob(b.store.Dir + "/*.plan")); len(kept) != 1 {
			t.Errorf("it keeps %v", kept)
		}
	})
}

func TestWhichPlansANodeRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, ctx := newBox(t), t.Context()
		bad := firstDay.next(func(d *draft) { d.config = "crash" })
		expect := func(what string, err error, code nodeapi.Code, says string) {
			t.Helper()
			if !nodeapi.IsCode(err, code) || !strings.Contains(err.Error(), says) {
				t.Errorf("%s: got %v, want %d saying %q", what, err, code, says)
			}
		}
		expect("while it is blank", b.node.Offer(ctx, b.seal(bad)), nodeapi.CodeNotYet, "not learnt")
		must.Do(b.join(nodeapi.Committed{Current: true}))
		expect("an edited one", b.node.Offer(ctx, []byte(strings.Replace(string(b.seal(bad)), "crash", "clash", 1))), nodeapi.CodeInvalid, "not signed")
		expect("another node's", b.node.Offer(ctx, b.seal(firstDay.next(func(d *draft) { d.node = "w-2" }))), nodeapi.CodeInvalid, "that of w-2")
		expect("an old one", b.node.Offer(ctx, b.seal(firstDay)), nodeapi.CodeRefused, "not newer")
		turn := nodeapi.Try{Plan: must.Get(b.store.Verify(b.seal(bad))).Ref, Rollout: 1}
		expect("one that was not offered", b.node.Try(ctx, turn), nodeapi.CodeNotYet, "not offered")
		b.begin(bad, turn)
		expect("during a trial", b.node.Offer(ctx, b.seal(bad.next(func(*draft) {}))), nodeapi.CodeNotYet, "is trying")
		b.guard()
		expect("one that has just failed", b.node.Try(ctx, turn), nodeapi.CodeRefused, "gone back")

		b.begin(bad, nodeapi.Try{Rollout: 2, LastMember: true})
		b.guard()
		if got := b.node.Status(); got.Good.Serial != 2 || !got.Failure.Kept {
			t.Fatalf("after etcd's data was converted, it has %+v", got)
		}
		b.begin(bad.next(func(d *draft) { d.extras = true }), nodeapi.Try{Rollout: 3})
		b.guard()
		if got := b.node.Status(); got.Good.Serial != 3 {
			t.Errorf("a node that was broken before has %+v", got)
		}
	})
}

func TestAReimagedNodeTakesTheCommittedPlanAndItsFirstboot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t)
		committed := nodeapi.Committed{SealedPlan: nodeapi.SealedPlan{Sealed: b.seal(firstDay.next(func(d *draft) { d.firstboot, d.kubelet = "new", "1.34.0" }))}}
		if b.node.MayRunEtcd(t.Context()) == nil {
			t.Error("it may run etcd before anybody has answered")
		}
		if b.join(committed) == nil || b.program("firstboot") != "new" || b.program("kubelet") != "1.34.0" {
			t.Fatalf("it has %s", b.picture())
		}
		if b.join(committed) == nil || b.node.Decided() || b.node.MayRunEtcd(t.Context()) != nil {
			t.Error("an answer without quorum must let etcd run, and nothing more")
		}
		committed.Current = true
		if err := b.join(committed); err != nil || !strings.Contains(b.node.Status().Why, "plan 1 in its config is older") {
			t.Errorf("got %v and %+v", err, b.node.Status())
		}
	})
}

func TestGoingBackDrawsOnItsReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := joined(t)
		before := b.picture()
		b.begin(firstDay.next(func(d *draft) { d.config = "crash" }), nodeapi.Try{})
		// The disk is full, and something else takes the first two pieces.
		b.full = func(content string) bool { return content == "fine" && isFile(piece(b.store.Dir, 2)) }
		b.guard()
		if got := b.node.Status(); got.Failure.Unit != plan.KubeletUnit || b.picture() != before {
			t.Errorf("it has %s and %+v", b.picture(), got)
		}
		if left := must.Get(filepath.Glob(b.store.Dir + "/.reserve*")); len(left) > 0 {
			t.Errorf("%q is left", left)
		}
	})
}

func TestANodeThatWasOffForTooManyUpgradesDoesNotJoinAsItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := joined(t)
		cluster := func(minor int, committed []byte) nodeapi.Committed {
			core := map[string]plan.Versions{"cp-1": chooseVersions(minor, minor, 6)}
			return nodeapi.Committed{Current: true, Seen: 5, Core: core, SealedPlan: nodeapi.SealedPlan{Sealed: committed}}
		}
		upgraded := b.seal(firstDay.next(func(d *draft) { d.kubelet = "1.37.0" }))
		for name, answer := range map[string]nodeapi.Committed{"no quorum": {}, "a cluster within the skew": cluster(36, upgraded)} {
			if b.start(); b.join(answer) != nil || b.program("kubelet") != "1.33.0" {
				t.Errorf("with %s it waits, or has %s", name, b.picture())
			}
		}
		b.start()
		for _, answer := range []nodeapi.Committed{cluster(37, b.store.Embedded.Sealed), {}} {
			if err := b.join(answer); !strings.Contains(fmt.Sprint(err), "holds plan 5 or a later one") {
				t.Errorf("got %v", err)
			}
		}
		if b.join(cluster(37, upgraded)) == nil || b.program("kubelet") != "1.37.0" || b.join(cluster(37, upgraded)) != nil {
			t.Errorf("it has %s", b.picture())
		}
	})
}
