package repair

import (
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestReset(t *testing.T) {
	for name, test := range map[string]struct {
		reset   string
		arrange func(*bench)
		refusal string
	}{
		"a worker":         {reset: "w-1", arrange: func(b *bench) { b.Machine("cp-1").PowerOff() }},
		"one of three":     {reset: "cp-1", arrange: func(*bench) {}},
		"the broken third": {reset: "cp-1", arrange: func(b *bench) { b.Machine("cp-1").LoseQuorum() }},
		"the only holder of foreign data": {reset: "cp-1", arrange: func(b *bench) {
			b.Machine("cp-1").Status.Etcd = &nodeapi.EtcdState{Peer: b.node("cp-1").Peer(), Holds: nodeapi.HoldsForeignData}
			b.Machine("cp-2").Wipe()
			b.Machine("cp-3").Wipe()
		}},
		"a machine that is off": {"cp-1", func(b *bench) { b.Machine("cp-1").PowerOff() }, "power it on"},
		"the second of three":   {"cp-1", func(b *bench) { b.Machine("cp-3").PowerOff() }, "would break quorum"},
		"the last holder": {"cp-1", func(b *bench) {
			b.Machine("cp-1").LoseQuorum()
			b.Machine("cp-2").Wipe()
			b.Machine("cp-3").PowerOff()
		}, "`rekindle recover --from cp-1`"},
		"without a quorum to rejoin": {"cp-1", func(b *bench) {
			b.Machine("cp-1").LoseQuorum()
			b.Machine("cp-2").LoseQuorum()
			b.Machine("cp-3").PowerOff()
		}, "no quorum"},
		"the seed of a recovery": {"cp-1", func(b *bench) { b.Machine("cp-1").Status.Etcd.Lineage = b.Lineage(1, "cp-1") }, "no quorum"},
		"the user says no":       {"cp-1", (*bench).decline, "declined"},
		"another fails while the question stands": {"cp-1", func(b *bench) {
			b.Confirm = func(string) error { b.Change(b.Machine("cp-2").PowerOff); return nil }
		}, "would break quorum"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "cp-1", "cp-2", "cp-3", "w-1")
			test.arrange(b)
			_, err := b.Reset(b.ctx, b.node(test.reset))
			b.expect(err, test.refusal)
			if test.refusal == "" {
				b.expectCalls(test.reset + " reset")
			} else {
				b.expectCalls()
			}
		})
	}
}
