package rollout

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A rollout that stayed moving could never be replaced.
func TestATrialThatNeverEndsStallsTheRollout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conductor := &term{}
		look := func() Record {
			d := Decide(newScene("cp-1 w-1").trying("cp-1").Observation)
			conductor.explain(nodeapi.RolloutMoving, &d)
			return d.Record
		}
		for began := time.Now(); time.Since(began) < overdueAfter; time.Sleep(stallAfter / 2) {
			if r := look(); r.State != nodeapi.RolloutMoving {
				t.Fatalf("after %s: %s", time.Since(began), r.Summary())
			}
		}
		time.Sleep(stallAfter)
		if r := look(); r.State != nodeapi.RolloutStalled || !strings.Contains(r.Wait.Remedy, "should have ended") {
			t.Error(r.Summary())
		}
	})
}

type fullDisk struct {
	Client
	name string
}

func (f fullDisk) Safeguard(context.Context) (nodeapi.Safeguard, error) {
	if f.name == "cp-1" {
		return nodeapi.Safeguard{}, errors.New("no room")
	}
	return nodeapi.Safeguard{Node: f.name}, nil
}

func TestAnotherMemberSavesTheSnapshot(t *testing.T) {
	conductor := &term{Conductor: &Conductor{Client: func(peer plan.Peer) Client { return fullDisk{name: peer.Name} }}}
	if saved, err := conductor.safeguard(t.Context(), newScene("cp-1 cp-2").Observation); err != nil || saved.Node != "cp-2" {
		t.Errorf("got %+v and %v", saved, err)
	}
	if _, err := conductor.safeguard(t.Context(), newScene("cp-1 w-1").Observation); err == nil || err.Error() != "cp-1: no room" {
		t.Errorf("with one member: %v", err)
	}
}
