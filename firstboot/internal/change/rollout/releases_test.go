package rollout

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	releases.State(t, releases.First, plan.EtcdDir+"/committed-plans.json", durable.Load[Copy])
}

func TestTheSnapshotOfEveryReleaseKeepsItsRecordsAndPlans(t *testing.T) {
	releases.Each(t, func(t *testing.T, dir string) {
		secrets := must.Get(pki.ParseSecrets(releases.Read(t, dir, "operator", "cluster.secrets"), ""))
		key := must.Get(pki.FirstPlanKey([]byte(secrets.EtcdCA[0].Key)))
		plans := &Store{Etcd: startEtcd(t, releases.Snapshot(t, dir)), Trust: must.Get(secrets.Root()).Trust, Keys: func() ([][]byte, error) { return [][]byte{key}, nil }}
		records := &store.Records{Etcd: plans.Etcd, Trust: plans.Trust, Tombstones: peers.OpenTombstones("tombstones.json", plans.Trust)}
		if removed := must.Get(records.LearnTombstones(t.Context())); removed["w-2"] != 1 {
			t.Errorf("the removed nodes are %v", removed)
		}
		keptPath := filepath.Join(dir, "disks", "cp-1", plan.EtcdDir, "committed-plans.json")
		kept := must.Get(durable.Load[Copy](keptPath))
		lineage, path := nodeapi.Lineage{Cluster: kept.Cluster}, filepath.Join(t.TempDir(), "copy")
		must.Do(durable.Save(path, kept))
		if kept.Sealed == nil {
			must.Do(os.CopyFS(plansBeside(path), os.DirFS(plansBeside(keptPath))))
		}
		before := plans.FromCopy(path, lineage, "cp-1").Sealed
		must.Do(plans.Refresh(t.Context(), lineage, path))
		if after := plans.FromCopy(path, lineage, "cp-1").Sealed; before == nil || !bytes.Equal(before, after) {
			t.Error("the copy has lost the plan of cp-1")
		}
		for _, file := range append(must.Get(filepath.Glob(plansBeside(path)+"/*")), path) {
			if text := must.Get(os.ReadFile(file)); bytes.Contains(text, before[:300]) || bytes.Contains(text, base64.StdEncoding.AppendEncode(nil, before[:300])) {
				t.Errorf("%s holds a plan in the clear", file)
			}
		}
		var lock struct {
			Nodes map[string]struct{ Serial int }
		}
		must.Do(json.Unmarshal(releases.Read(t, dir, "operator", "cluster.lock"), &lock))
		for _, name := range []string{"cp-1", "w-1"} {
			if entry, _, err := records.Entry(t.Context(), name); err != nil || entry.Record.Name != name {
				t.Errorf("the record of %s is %+v: %v", name, entry.Record, err)
			}
			committed := must.Get(plans.Committed(t.Context(), nodeapi.Lineage{Cluster: kept.Cluster}, name))
			if p := must.Get(plan.Open(plans.Trust, committed.Sealed)); p.Node.Name != name || p.Ref.Serial != lock.Nodes[name].Serial {
				t.Errorf("%s has the plan %d of %s", name, p.Ref.Serial, p.Node.Name)
			}
		}
	})
}
