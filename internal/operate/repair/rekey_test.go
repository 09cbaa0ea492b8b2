package repair

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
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

func TestAnOldSecretsFileRecoversNothing(t *testing.T) {
	for name, ahead := range map[string]func(*bench){
		"the lock file": func(b *bench) { b.Keys.Locked.Step = 3 },
		"w-1":           func(b *bench) { b.Machine("w-1").Status.Plan.Versions.Keys.Step = 3 },
	} {
		b := newBench(t, "cp-1", "w-1")
		ahead(b)
		_, err := b.RecoverSnapshot(b.ctx, b.file(fleettest.Snapshot(t, b.Operator.Fleet.Trust.Fingerprint(), 50)))
		b.expect(err, name+" knows of later keys")
		b.expectCalls()
	}
}

func TestASurvivorWithSecretsUnderARetiredKeyIsNoSuccess(t *testing.T) {
	b := lostQuorum(t)
	b.Keys.Secrets = must.Get(b.Secrets.Begin([]pki.KeyKind{pki.EncryptionKind}, time.Now())).Advance(time.Now()).Advance(time.Now())
	b.Operator.Fleet.Keys = b.Keys.Secrets.Rotation
	b.Machine("cp-1").Status.Plan.Versions.Keys.Step = 2
	b.Machine("cp-1").Routes = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"key1": 2, "key2": 5}`) })
	_, err := b.RecoverFrom(b.ctx, b.node("cp-1"))
	b.expect(err, "2 Secrets are under a key that was retired")
}

func TestOnlyAMachineThatAnswersIsRemovedWithAWipe(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.Wipe = true
	b.Machine("w-1").PowerOff()
	b.removeNamed("w-1", "only a machine that answers can be wiped")
	b.expectCalls()
}
