package repair

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const firstClone, secondClone = "burst-525400000001", "burst-525400000002"

// newPoolBench has a clone with a pod, and one that is gone.
func newPoolBench(t *testing.T) *bench {
	b := newBench(t, "cp-1")
	b.AddPool("burst")
	b.AddClone("burst", 1)
	b.AddClone("burst", 2).PowerOff()
	b.Kubernetes.AddNode(firstClone, corev1.ConditionTrue)
	b.Kubernetes.AddPod("web", "ReplicaSet")
	return b
}

func (b *bench) removeNamed(name, wantError string) {
	b.t.Helper()
	_, err := b.Remove(b.ctx, name)
	b.expect(err, wantError)
}

func TestRemovingACloneLeavesItsPoolValid(t *testing.T) {
	b := newPoolBench(t)
	b.removeNamed("198.51.100.1", "")
	b.expectCalls("cordon "+firstClone, "evict web", firstClone+" tombstone", "cp-1 forget "+firstClone)
	b.removeNamed(secondClone, "")
	b.expectSaid("stops it until it is reimaged", "should it come back, it enrols again")
	b.expectCalls("cp-1 forget " + secondClone)
	b.removeNamed(secondClone, "nothing to remove")
	b.removeNamed("198.51.100.1", "has not enrolled")
	b.expectCalls()
	if len(b.tombstones) > 0 {
		t.Errorf("the lock has %v", b.tombstones)
	}
}

func TestRemovingAPoolRetiresItsIdentity(t *testing.T) {
	b := newPoolBench(t)
	b.removeNamed("Burst", "")
	b.expectSaid("the Nodes of its clones (2)", "There is no answer from "+secondClone)
	b.expectCalls("cordon "+firstClone, "evict web", "cp-1 remove", "cp-1 tombstone", firstClone+" tombstone", "cp-1 forget "+firstClone, "cp-1 forget "+secondClone)
	if want := []plan.Tombstone{{Name: "burst", Generation: 1}}; !slices.Equal(b.tombstones, want) {
		t.Errorf("the lock has %v", b.tombstones)
	}
}

func TestAPoolStaysIfItsDrainIsGivenUp(t *testing.T) {
	b := newPoolBench(t)
	b.Kubernetes.Budgets, b.interruptAt = map[string]string{"web": "careful"}, "careful"
	b.removeNamed("burst", "the pool burst stays in the cluster")
	b.expectCalls("cordon "+firstClone, "uncordon "+firstClone)
}

func TestADeclinedRemovalOfClonesChangesNothing(t *testing.T) {
	b := newPoolBench(t)
	b.decline()
	b.removeNamed("burst", "declined")
	b.removeNamed(firstClone, "declined")
	b.expectCalls()
}
