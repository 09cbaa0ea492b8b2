package member

import (
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestALearnerIsUnderwayWhileItsDataGrows(t *testing.T) {
	var out membership.Outcome
	out.Self = nodeapi.EtcdState{MemberID: 3, Running: true, Error: "its member has yet to get the data from the leader"}
	out.Peers = []membership.Answer{{State: nodeapi.EtcdState{Quorum: true, Members: []nodeapi.Member{{ID: 3, Learner: true}}}}}
	var watched transfer
	now := time.Now()
	at := func(after time.Duration, mib uint64) (nodeapi.Wait, bool) {
		now = now.Add(after)
		return watched.progress(out, now, func() uint64 { return mib << 20 })
	}
	at(0, 1)
	if wait, underway := at(time.Hour, 900); !underway || wait.String() != "waiting for etcd's data from the leader (900 MiB on its disk)" {
		t.Errorf("while it grows: %v, %t", wait, underway)
	}
	if _, underway := at(stillFor, 900); underway {
		t.Error("one that has stopped passes for underway")
	}
	out.Self.Running = false
	if _, underway := at(0, 901); underway {
		t.Error("one that has crashed passes for underway")
	}
}
