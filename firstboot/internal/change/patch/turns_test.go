package patch

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/etcdtest"
)

func TestOneNodeHasTheTurnAndHarmKeepsIt(t *testing.T) {
	var core []plan.Peer
	var members []nodeapi.Member
	for i, name := range []string{"cp-1", "cp-2", "cp-3"} {
		peer := plan.Peer{Name: name, Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)})}
		core, members = append(core, peer), append(members, nodeapi.Member{Peer: peer})
	}
	off, rollout := "", nodeapi.Rollout{}
	turns := &Turns{
		Etcd: etcdtest.Start(t, "", store.Dial), Core: func() (_, _ []plan.Peer) { return core, core },
		Rollout: func(context.Context) (nodeapi.Rollout, error) { return rollout, nil },
		Status: func(_ context.Context, peer plan.Peer) (nodeapi.Status, error) {
			if peer.Name == off {
				return nodeapi.Status{}, errors.New("off")
			}
			return nodeapi.Status{Patch: nodeapi.Patch{Phase: nodeapi.PatchDraining}, Etcd: &nodeapi.EtcdState{Running: true, Quorum: true, Members: members}}, nil
		},
	}
	ask := func(name string, turn nodeapi.Turn, want string) {
		t.Helper()
		if err := turns.Ask(t.Context(), plan.Peer{Name: name}, turn); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Fatalf("%s asks %+v and gets %v; want %q", name, turn, err, want)
		}
	}
	take, override, end := nodeapi.Turn{}, nodeapi.Turn{Override: true}, nodeapi.Turn{End: true, Succeeded: true}

	off = "cp-3"
	ask("cp-1", take, "etcd would lose quorum")
	rollout.State = nodeapi.RolloutMoving
	ask("w-1", take, "is changing the nodes")
	rollout.State = nodeapi.RolloutDone
	ask("w-1", take, "")
	ask("w-1", take, "")
	ask("w-2", end, "")
	ask("w-2", override, "w-1 has the turn")
	off = "w-1"
	ask("cp-1", override, "w-1 has the turn")
	ask("w-1", nodeapi.Turn{End: true, Harm: "its kubelet is gone"}, "")
	ask("cp-1", take, "patching has stopped at w-1, since its kubelet is gone")
	if stop, err := turns.Stopped(t.Context()); err != nil || stop.Node != "w-1" || !stop.Stopped() {
		t.Errorf("the stop is %+v: %v", stop, err)
	}
	reimaged := time.Now()
	ask("w-1", nodeapi.Turn{Began: reimaged, End: true, Succeeded: true}, "")
	ask("w-1", nodeapi.Turn{Began: reimaged}, "patching has stopped at w-1")
	ask("cp-1", override, "")
	ask("cp-1", nodeapi.Turn{End: true}, "")
	ask("w-2", take, "patching has stopped at w-1")
	ask("cp-1", override, "")
	ask("cp-1", end, "")
	ask("w-2", take, "")
}

func TestANodeThatNeverReturnsStopsAll(t *testing.T) {
	held := turn{Node: plan.Peer{Name: "w-1"}, Began: time.Now(), Asked: time.Now()}
	if why := held.harm(nil, held.Asked.Add(lostAfter)); !strings.Contains(why, "has not come back") {
		t.Errorf("a silent one gives %q", why)
	}
	if why := held.harm(&nodeapi.Status{}, held.Asked); !strings.Contains(why, "reimaged") {
		t.Errorf("a blank one gives %q", why)
	}
}
