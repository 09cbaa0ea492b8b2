package rollout

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// newKeeper returns that of cp-1, in a cluster which has committed that node's plan.
func newKeeper(t *testing.T) (*Keeper, []byte) {
	c := newCluster(t)
	p := must.Get(plan.Open(c.root.Trust, c.seal("cp-1", 1, "first")))
	must.Do(errors.Join(c.store.putBlob(t.Context(), blobOf(p.Ref), p.Sealed), c.store.commit(t.Context(), entryOf(p))))
	k := &Keeper{Self: "cp-1", Etcd: &store.Client{Client: c.store.Etcd}, Store: c.store, CopyPath: "copy", Warn: func(string, string) {}}
	k.Etcd.Backend.Set(store.Backend{Known: true, Healthy: true, Lineage: lineage})
	return k, p.Sealed
}

func TestAKeeperAnswersWithAndWithoutQuorum(t *testing.T) {
	k, sealed := newKeeper(t)
	if answer := must.Get(k.Committed(t.Context(), "cp-1")); !answer.Current || !bytes.Equal(answer.Sealed, sealed) {
		t.Errorf("with quorum: %+v", answer)
	}
	must.Do(k.Store.Refresh(t.Context(), lineage, k.CopyPath))
	k.Etcd.Backend.Set(store.Backend{Known: true, Lineage: lineage})
	if _, err := k.Rollout(t.Context()); !nodeapi.IsCode(err, nodeapi.CodeNotYet) {
		t.Errorf("the rollout without quorum: %v", err)
	}
	for name, row := range map[string]struct {
		holds                   *nodeapi.EtcdState
		knows, founding, notYet bool
	}{
		"no member":              {knows: true},
		"the cluster's data":     {holds: &nodeapi.EtcdState{Holds: nodeapi.HoldsData, Lineage: lineage}, knows: true},
		"another cluster's data": {holds: &nodeapi.EtcdState{Holds: nodeapi.HoldsData, Lineage: nodeapi.Lineage{Cluster: "other"}}},
		"a decision to found":    {holds: &nodeapi.EtcdState{Holds: nodeapi.HoldsDecision, Decision: []nodeapi.Founder{{}}}, founding: true},
		"nothing":                {holds: &nodeapi.EtcdState{Holds: nodeapi.HoldsNothing}, notYet: true},
	} {
		if k.Holds = nil; row.holds != nil {
			k.Holds = func() (nodeapi.EtcdState, error) { return *row.holds, nil }
		}
		answer, founding, err := k.Local(t.Context(), "cp-1")
		if answer.Current || bytes.Equal(answer.Sealed, sealed) != row.knows || founding != row.founding || nodeapi.IsCode(err, nodeapi.CodeNotYet) != row.notYet {
			t.Errorf("%s: %d bytes, %t, %v", name, len(answer.Sealed), founding, err)
		}
	}
}

func TestWorkBeginsWithQuorumAndAnewAfterARecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := &Keeper{Etcd: &store.Client{}}
		begun := make(chan string, 9)
		go k.PerCluster(t.Context(), func(ctx context.Context, on nodeapi.Lineage) {
			begun <- on.Cluster
			<-ctx.Done()
		})
		for i, cluster := range []string{"none", "first", "first", "first", "second", "second"} {
			k.Etcd.Backend.Set(store.Backend{Known: true, Healthy: i%2 == 1, Lineage: nodeapi.Lineage{Cluster: cluster}})
			synctest.Wait()
		}
		if len(begun) != 2 || <-begun != "first" || <-begun != "second" {
			t.Error("work did not begin once in each cluster that had quorum")
		}
	})
}

// Run with -race: the end of a drain changes the turns that the lock on restarts goes by.
func TestADrainThatIsOverEndsInTheRecord(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	api := must.Get(corev1client.NewForConfig(&rest.Config{Host: server.URL}))
	conductor := &term{Conductor: &Conductor{API: func() (drain.API, error) { return api, nil }}}
	o := newScene("w-1").upgrading(34, 6).turn("w-1", true).cordoned("w-1").Observation
	if turns := conductor.act(t.Context(), o, Decide(o)).Turns; len(turns) != 1 || turns[0].Draining {
		t.Errorf("the turns are %+v", turns)
	}
}

func TestADamagedCopyIsMended(t *testing.T) {
	k, sealed := newKeeper(t)
	must.Do(k.Store.Refresh(t.Context(), lineage, k.CopyPath))
	must.Do(os.WriteFile(must.Get(filepath.Glob(plansBeside(k.CopyPath) + "/*"))[0], []byte("noise"), 0o600))
	must.Do(k.Store.Refresh(t.Context(), lineage, k.CopyPath))
	if !bytes.Equal(k.Store.FromCopy(k.CopyPath, lineage, "cp-1").Sealed, sealed) {
		t.Error("it stays damaged")
	}
}
