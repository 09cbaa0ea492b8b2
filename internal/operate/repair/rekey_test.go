package repair

import (
	"testing"

	"github.com/rekindle-k8s/rekindle/pki"
)

func TestRecoveryAfterARotationTouchesNothingThatItCannotFinish(t *testing.T) {
	b := lostQuorum(t)
	b.Operator.Fleet.Keys = pki.Rotation{Stage: pki.Stage{Step: 3}, Done: true}
	b.Keys.Plans = func() (map[string][]byte, error) { return nil, nil }
	_, err := b.RecoverFrom(b.ctx, b.node("cp-1"))
	b.expect(err, "from before a rotation")
	// The fake machines lack the route, as those of the last release do.
	_, err = b.RecoverEmpty(b.ctx)
	b.expect(err, "knows no rotation; reimage cp-1 from a newly generated config; nothing was touched")
	b.expectCalls()
}

func TestOnlyAMachineThatAnswersIsRemovedWithAWipe(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.Wipe = true
	b.Machine("w-1").PowerOff()
	b.removeNamed("w-1", "only a machine that answers can be wiped")
	b.expectCalls()
}
