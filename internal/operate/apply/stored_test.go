package apply

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

func TestTheLockIsRebuiltFromTheCluster(t *testing.T) {
	b := newBench(t, "version: 1.34.3", "version: 1.34.3\n  apiServer: {args: [service-account-issuer=https://first]}")
	w, pinned := b.open(), b.generate().Index.Downloads[0].URL
	must.Get(must.Get(workspace.OpenPins(filepath.Join(b.dir, "cluster.yaml"))).Add(map[string]string{pinned: digestOf("x")}, nil))
	// w-2 was removed and came back, and is off now. w-9 is gone for good.
	if err := w.RecordRemoval("w-2", 1); err != nil {
		t.Fatal(err)
	}
	b.run(must.Get(plan.Open(b.Fleet.Root.Trust, b.generate().Plans["w-2"])))
	b.Machine("w-2").PowerOff()
	b.apply("")
	b.bury(plan.Tombstone{Name: "w-2", Generation: 1}, plan.Tombstone{Name: "w-9", Generation: 3})
	b.Machine("cp-2").Status.Epoch = 2
	want := b.open().Lock.WithRemoved("w-9", 3)
	want.Epoch, want.Rekindle = 2, ""

	if err := os.Remove(filepath.Join(b.dir, workspace.LockName)); err != nil {
		t.Fatal(err)
	}
	if _, err := b.open().Generate(filepath.Join(b.dir, "out"), b.inputs()); err == nil {
		t.Error("configs were made without the lock file")
	}
	o := b.operator()
	if err := o.Workspace.ReplaceLock(must.Get(o.Relock(t.Context()))); err != nil {
		t.Fatal(err)
	}
	if got, want := b.read(workspace.LockName), string(must.Get(want.Marshal())); got != want || !strings.Contains(got, pinned) {
		t.Errorf("got the lock file\n%s\nwant\n%s", got, want)
	}
}

func TestARebuiltLockKnowsAPlanThatWasOnlyPublished(t *testing.T) {
	b := newBench(t)
	b.Machine("w-2").PowerOff()
	must.Do(b.open().RecordRemoval("w-2", 1))
	b.bury(plan.Tombstone{Name: "w-2", Generation: 1})
	delete(b.committed, "w-2")
	b.setMaxPods(50)
	b.apply("")
	must.Do(os.Remove(filepath.Join(b.dir, workspace.LockName)))
	o := b.operator()
	must.Do(o.Workspace.ReplaceLock(must.Get(o.Relock(t.Context()))))
	if r := must.Get(b.operator().Preview(t.Context())); r.Changed {
		t.Errorf("it would publish %+v", r.Nodes)
	}
}

func TestAKeyAddedByHandIsRefused(t *testing.T) {
	b := newBench(t)
	edited := *b.Secrets
	edited.EncryptionKeys = append([][]byte{make([]byte, 32)}, edited.EncryptionKeys...)
	b.write(workspace.SecretsName, string(must.Get(edited.Marshal(nil))))
	b.refused("holds other encryptionKeys")
}

func TestAnEarlierIssuerStaysAccepted(t *testing.T) {
	b := newBench(t)
	b.edit("version: 1.34.3", "version: 1.34.3\n  apiServer: {args: [service-account-issuer=https://new]}")
	b.apply("")
	const first = "https://kubernetes.default.svc.cluster.local"
	if got := b.running["cp-1"].Plan.APIServer.Issuers; !slices.Equal(got, []string{"https://new", first}) {
		t.Errorf("the issuers are %q", got)
	}
	b.edit("service-account-issuer=https://new", "")
	b.apply("")
	if got := b.running["cp-1"].Plan.APIServer.Issuers; !slices.Equal(got, []string{first, "https://new"}) {
		t.Errorf("back on the default, the issuers are %q", got)
	}
}

func TestAnEncryptionKeyComesInTwoSteps(t *testing.T) {
	b := newBench(t)
	own := fmt.Sprintf("{secretbox: {keys: [{name: key1, secret: %s}]}}", base64.StdEncoding.EncodeToString(b.Secrets.EncryptionKeys[0]))
	const theirs = "{aescbc: {keys: [{name: mine, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}"
	b.edit("version: 1.34.3", "version: 1.34.3\n  apiServer: {args: [encryption-provider-config=/etc/keys.yaml]}",
		"os: flatcar", "os: flatcar\n  files: [{path: /etc/keys.yaml, mode: '0600', content: 'resources: [{resources: [secrets], providers: [KEYS, {identity: {}}]}]'}]",
		"KEYS", theirs+", "+own)
	b.refused("apply it in second place first")
	b.edit(theirs+", "+own, own+", "+theirs)
	b.apply("")
	b.edit(own+", "+theirs, theirs+", "+own)
	b.apply("")
	b.edit(", "+own, "")
	b.refused(`may need the secretbox key "key1"`)
}

func TestAnUpgradeAsksBeforeItLosesAPodAndKeepsASnapshot(t *testing.T) {
	b := newBench(t)
	b.Kubernetes.AddPod("notebook", "")
	b.edit("1.34.3", "1.35.0")
	b.refused("shop/notebook")
	b.deleteLocalData = true
	b.apply("", "No controller will bring back shop/notebook", "Saved a snapshot")
	if kept := must.Get(filepath.Glob(filepath.Join(b.dir, workspace.SnapshotsName, "*.db"))); len(kept) != 1 || b.rollout.KeepBarePods {
		t.Errorf("the snapshots are %q, and the rollout %+v", kept, b.rollout)
	}
}

func TestPodSecurityIsNotRaisedOverPodsThatItRejects(t *testing.T) {
	b := newBench(t, "version: 1.34.3", "version: 1.34.3\n  podSecurity: privileged")
	b.Kubernetes.AddPod("agent", "DaemonSet").Spec.HostNetwork = true
	b.edit("podSecurity: privileged", "")
	b.refused("these namespaces: shop;")
	b.Kubernetes.Namespaces = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{
		Name: "shop", Labels: map[string]string{generator.PodSecurityLabel: "privileged"},
	}}}
	b.apply("", "must meet Pod Security level baseline")
}
