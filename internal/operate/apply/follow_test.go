package apply

import (
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestATrialsErrorIsShownOnlyIfItLasts(t *testing.T) {
	var said strings.Builder
	j := &journal{w: &said, start: time.Now(), said: map[string]string{}, positions: map[string]string{}}
	r := nodeapi.Rollout{State: nodeapi.RolloutMoving, Wait: nodeapi.Wait{For: "cp-1 to be healthy"}, Nodes: []nodeapi.Progress{
		{Name: "cp-1", Phase: nodeapi.PhaseTrying, Wait: nodeapi.Wait{For: "the kubelet", Error: "connection refused"}},
	}}
	j.show(r)
	j.show(r)
	if _, got, _ := strings.Cut(said.String(), "s "); got != "cp-1: trying its new plan, waiting for the kubelet\n" {
		t.Errorf("at first it says\n%s", &said)
	}
	j.moved = j.moved.Add(-quietTrial)
	if j.show(r); !strings.Contains(said.String(), "connection refused") {
		t.Errorf("later it says\n%s", &said)
	}
	r.Wait = nodeapi.Wait{For: "a snapshot", Error: "the disk is full"}
	if j.show(r); !strings.Contains(said.String(), "the disk is full") {
		t.Errorf("of the rollout's own error it says\n%s", &said)
	}
}
