package repair

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

// lostQuorum has two survivors of five, of which cp-2 is ahead.
func lostQuorum(t *testing.T) *bench {
	b := newBench(t, "cp-1", "cp-2", "cp-3", "cp-4", "cp-5", "w-1")
	b.Machine("cp-1").LoseQuorum()
	b.Machine("cp-2").LoseQuorum()
	b.Machine("cp-2").Status.Etcd.Revision += 7
	b.Machine("cp-3").Wipe()
	b.Machine("cp-4").Wipe()
	b.Machine("cp-5").PowerOff()
	return b
}

func TestRecoverFromShowsTheLossAndCanBeRepeated(t *testing.T) {
	b := lostQuorum(t)
	result, err := b.RecoverFrom(b.ctx, b.node("cp-1"))
	b.expect(err, "")
	b.expectSaid("cp-2  no-quorum  0      107", "cp-2 is 7 revisions ahead", "no answer from cp-5")
	b.expectCalls("cp-1 recover")
	if result.Count != 1 || b.epoch != 1 || len(result.Voters) != 4 || fleet.Names(result.Missing) != "cp-5" || result.Earlier {
		t.Errorf("got %+v, and the lock has epoch %d", result, b.epoch)
	}

	b.decline()
	result, err = b.RecoverFrom(b.ctx, b.node("cp-1"))
	b.expect(err, "")
	b.expectCalls()
	if !result.Earlier || b.epoch != 1 {
		t.Errorf("the repetition gave %+v, and the lock has epoch %d", result, b.epoch)
	}
	_, err = b.RecoverFrom(b.ctx, b.node("cp-2"))
	b.expect(err, "etcd has quorum")
}

func TestRecoverFromRefusesAndChangesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		from    string
		arrange func(*bench)
		want    string
	}{
		"a worker":         {"w-1", func(*bench) {}, "not an etcd node"},
		"a blank node":     {"cp-3", func(*bench) {}, "run `rekindle recover --from cp-2`"},
		"a dead node":      {"cp-5", func(*bench) {}, "power it on"},
		"a learner":        {"cp-2", func(b *bench) { b.Machine("cp-2").Status.Etcd.Learner = true }, "run `rekindle recover --from cp-1`"},
		"foreign data":     {"cp-1", func(b *bench) { b.Machine("cp-1").Status.Etcd.Holds = nodeapi.HoldsForeignData }, "another CA"},
		"the user says no": {"cp-1", (*bench).decline, "declined"},
		"a read-only lock": {"cp-1", func(b *bench) { b.lockError = errors.New("read-only") }, "read-only"},
		"quorum returns while the question stands": {"cp-1", func(b *bench) {
			b.Confirm = func(string) error { b.Change(func() { b.Machine("cp-2").Status.Etcd.Quorum = true }); return nil }
		}, "etcd has quorum on cp-2"},
	} {
		t.Run(name, func(t *testing.T) {
			b := lostQuorum(t)
			test.arrange(b)
			_, err := b.RecoverFrom(b.ctx, b.node(test.from))
			b.expect(err, test.want)
			b.expectCalls()
		})
	}
}

func TestEpochOutranksAllThatAreKnown(t *testing.T) {
	for name, test := range map[string]struct{ lock, worker, want int }{
		"the lock's": {lock: 4, worker: 2, want: 5},
		"a worker's": {lock: 0, worker: 2, want: 3},
	} {
		t.Run(name, func(t *testing.T) {
			b := lostQuorum(t)
			b.epoch, b.Machine("w-1").Status.Epoch = test.lock, test.worker
			result, err := b.RecoverFrom(b.ctx, b.node("cp-2"))
			b.expect(err, "")
			b.expectSaid("from before recovery 2")
			if result.Count != test.want || b.epoch != test.want {
				t.Errorf("got epoch %d, and %d in the lock; want %d", result.Count, b.epoch, test.want)
			}
		})
	}
}

func TestRecoverNamesTheNodeThatDoesNotJoin(t *testing.T) {
	b := lostQuorum(t)
	b.Machine("cp-4").Stubborn = true
	b.interruptAt = "cp-4: blank"
	_, err := b.RecoverFrom(b.ctx, b.node("cp-2"))
	b.expect(err, "interrupted: cp-4 is waiting for a cluster to join")
}

func (b *bench) file(content []byte) string {
	path := filepath.Join(b.t.TempDir(), "etcd.db")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		b.t.Fatal(err)
	}
	return path
}

func TestRecoverSnapshotOverALiveCluster(t *testing.T) {
	b := newBench(t, "cp-1", "cp-2", "cp-3")
	b.Machine("cp-1").PowerOff()
	b.failRoute("cp-2", nodeapi.RouteRecover, 0, 1, nodeapi.CodeNotYet)
	b.tombstones = []plan.Tombstone{{Name: "w-9", Generation: 1}}
	good := fleettest.Snapshot(t, b.Operator.Fleet.Root.Fingerprint(), 42)

	_, err := b.RecoverSnapshot(b.ctx, b.file(good[:len(good)-1]))
	b.expect(err, "nothing was touched")
	_, err = b.RecoverSnapshot(b.ctx, b.file(fleettest.Snapshot(t, "sha256:theirs", 42)))
	b.expect(err, "another CA")
	b.expectCalls()

	result, err := b.RecoverSnapshot(b.ctx, b.file(good))
	b.expect(err, "")
	b.expectSaid("at revision 42", "Replace the LIVE cluster")
	b.expectCalls("cp-2 recover", "cp-2 tombstone", "cp-3 tombstone")
	seed := b.Machine("cp-2")
	if result.Count != 1 || seed.Recoveries[0].Source != nodeapi.FromSnapshot || !bytes.Equal(seed.Snapshot, good) {
		t.Errorf("got %+v; cp-2 has %d of %d bytes", result, len(seed.Snapshot), len(good))
	}
}

func TestRecoverEmpty(t *testing.T) {
	b := lostQuorum(t)
	b.Machine("cp-1").Status.Etcd.Holds, b.Machine("cp-1").Stubborn = nodeapi.HoldsForeignData, true
	result, err := b.RecoverEmpty(b.ctx)
	b.expect(err, "")
	b.expectSaid("`rekindle recover --from cp-2` would keep")
	b.expectCalls("cp-2 recover")
	if fleet.Names(result.Missing) != "cp-1 and cp-5" || b.Machine("cp-2").Recoveries[0].Source != nodeapi.FromNothing {
		t.Errorf("got %+v", result)
	}

	b = newBench(t, "cp-1")
	b.Machine("cp-1").PowerOff()
	_, err = b.RecoverEmpty(b.ctx)
	b.expect(err, "no etcd node can start")
}

func TestRecoverDoesNotWaitForANodeThatNeedsANewConfig(t *testing.T) {
	b := lostQuorum(t)
	b.Machine("cp-4").Stubborn = true
	b.Machine("cp-4").WaitAt(nodeapi.StepEtcd, nodeapi.Wait{For: nodeapi.ForNewConfig})
	b.interruptAt = "cp-4: blank"
	result, err := b.RecoverFrom(b.ctx, b.node("cp-2"))
	if b.expect(err, ""); fleet.Names(result.Voters) != "cp-1, cp-2 and cp-3" || fleet.Names(result.Missing) != "cp-5 and cp-4" {
		t.Errorf("the voters are %v, and missing are %v", result.Voters, result.Missing)
	}
}
