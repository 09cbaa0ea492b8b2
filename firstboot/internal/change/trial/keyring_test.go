package trial

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// rotated returns the first day's draft, and one for each phase of a rotation.
func rotated(kinds ...pki.KeyKind) []draft {
	drafts := []draft{firstDay}
	for s := must.Get(boxSecrets().Begin(kinds, time.Now())); len(drafts) <= len(pki.Phases); s = s.Advance(time.Now()) {
		drafts = append(drafts, drafts[len(drafts)-1].next(func(d *draft) { d.secrets = s }))
	}
	return drafts
}

var newRoot = sync.OnceValue(func() []draft { return rotated(pki.CAKind, pki.RootKind) })

func TestANewRootIsTakenWhereverThePowerIsCut(t *testing.T) {
	drafts := newRoot()
	for cutAt, wasCut := 1, true; wasCut && !t.Failed(); cutAt++ {
		synctest.Test(t, func(t *testing.T) {
			b := joined(t)
			b.files[plan.EtcdCA.KeyPath()], wasCut = "the config's", false
			for _, d := range drafts[1:] {
				// Each phase fails once first, and the node must then have the keys that it had.
				before, bad := b.picture(), d
				bad.config = "crash"
				for rollout, d := range []draft{bad, d} {
					b.begin(d, nodeapi.Try{Rollout: rollout})
					b.cutAt = cutAt
					if wasCut = b.guard() || wasCut; d == bad && b.picture() != before {
						t.Fatalf("cut at %d: it has gone back from plan %d to %s", cutAt, d.serial, b.picture())
					}
				}
				keys := must.Get(b.store.KeysOf(b.node.Running))
				if b.files[plan.EtcdCA.KeyPath()] != d.secrets.EtcdCA[0].Key || !bytes.Equal(keys.Identity, identityUnder(must.Get(d.secrets.Root()))) {
					t.Fatalf("cut at %d: it lacks the keys of plan %d, and has %+v", cutAt, d.serial, b.node.Status())
				}
			}
			thiefs := firstDay
			thiefs.serial = 99
			if err := b.node.Offer(t.Context(), b.seal(thiefs)); !strings.Contains(fmt.Sprint(err), pki.ErrNotSigned.Error()) {
				t.Errorf("a plan that the old root has signed: %v", err)
			}
		})
	}
}

func TestANodeThatMissedARotationTakesItsKeysBeforeItJoins(t *testing.T) {
	drafts := rotated(pki.EncryptionKind)
	for _, step := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			b := joined(t)
			cluster := func(committed draft) nodeapi.Committed {
				core := map[string]plan.Versions{"cp-1": {Keys: drafts[step].secrets.Rotation.Stage}}
				return nodeapi.Committed{Current: true, Core: core, SealedPlan: nodeapi.SealedPlan{Sealed: b.seal(committed)}}
			}
			// One step behind, it may be only waiting for its turn.
			if b.start(); (b.join(cluster(firstDay)) == nil) != (step == 1) {
				t.Errorf("step %d: whether it may join with its own keys is wrong", step)
			}
			if b.start(); b.join(cluster(drafts[step])) == nil || b.node.Running.Plan.Keys.Step != step {
				t.Errorf("step %d: it joins with %+v", step, b.node.Status())
			}
		})
	}
}

func TestRekeyOnlyGoesForward(t *testing.T) {
	drafts := rotated(pki.CAKind)
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t)
		rekey := func(d draft, dryRun bool) error {
			err := b.node.Rekey(t.Context(), nodeapi.Move{SealedPlan: nodeapi.SealedPlan{Sealed: b.seal(d)}, DryRun: dryRun})
			time.Sleep(2 * time.Second)
			synctest.Wait()
			b.start()
			return err
		}
		if err := rekey(drafts[3], true); err != nil || b.node.Running.Ref.Serial != 1 {
			t.Errorf("a dry run: %v, %+v", err, b.node.Status())
		}
		if err := rekey(drafts[3], false); err != nil || b.files[plan.EtcdCA.KeyPath()] != drafts[3].secrets.EtcdCA[0].Key {
			t.Errorf("got %v, %+v", err, b.node.Status())
		}
		if err := rekey(drafts[1], false); !nodeapi.IsCode(err, nodeapi.CodeRefused) {
			t.Errorf("earlier keys: %v", err)
		}
	})
}

func TestWhichKeysABlankNodeTakes(t *testing.T) {
	at := func(step int) func(*plan.Plan) {
		return func(p *plan.Plan) { p.Keys.Stage = pki.Stage{Step: step, ID: "a"} }
	}
	cluster := func(step int) nodeapi.Committed {
		versions := chooseVersions(34, 34, 6)
		versions.Keys = pki.Stage{Step: step, ID: "a"}
		return nodeapi.Committed{Seen: 4, Core: map[string]plan.Versions{"cp-1": versions}}
	}
	for name, row := range map[string]struct {
		embedded, committed *plan.Opened
		step                int
		want                string
	}{
		"a first-day config":                     {choosePlan(1, 34), choosePlan(4, 34, at(3)), 3, "plan 4"},
		"one that the cluster has no plan for":   {choosePlan(1, 34), nil, 3, "old copy of the secrets file"},
		"a config of the phase that rolls out":   {choosePlan(3, 34, at(2)), choosePlan(2, 34, at(1)), 1, "plan 3"},
		"a later config with older keys":         {choosePlan(9, 34), choosePlan(4, 34, at(3)), 3, "plan 4"},
		"today's config among first-day configs": {choosePlan(4, 34, at(3)), nil, 0, "keys that were retired"},
	} {
		got, _, err := Choose(row.embedded, row.committed, cluster(row.step), nil)
		outcome := fmt.Sprint(err)
		if err == nil {
			outcome = fmt.Sprint("plan ", got.Ref.Serial)
		}
		if !strings.Contains(outcome, row.want) || strings.HasPrefix(row.want, "plan") != (err == nil) {
			t.Errorf("%s: got %s, want %s", name, outcome, row.want)
		}
	}
}
