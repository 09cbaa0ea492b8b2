package generator_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestWhatEachPhaseChanges(t *testing.T) {
	cluster := parse(t, example(t, "minimal.yaml"))
	planes := []string{plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit}
	for kind, want := range map[pki.KeyKind]struct{ plane, worker []string }{
		pki.EncryptionKind:     {planes, nil},
		pki.ServiceAccountKind: {planes, nil},
		pki.CAKind:             {append(planes, plan.EtcdUnit, plan.KubeProxyUnit, plan.KubeletUnit), []string{plan.KubeProxyUnit, plan.KubeletUnit}},
	} {
		in := inputs(t, generator.Lock{})
		before := must.Get(generator.Generate(cluster, in))
		trust := must.Get(in.Secrets.Trust())
		in.Secrets = must.Get(in.Secrets.Begin([]pki.KeyKind{kind}, time.Now()))
		for _, phase := range pki.Phases {
			in.Lock = before.Lock
			out := must.Get(generator.Generate(cluster, in))
			in.Lock = out.Lock
			for name, sealed := range must.Get(generator.Generate(cluster, in)).Plans {
				if !bytes.Equal(sealed, out.Plans[name]) || bytes.Contains(sealed, []byte("PRIVATE KEY")) {
					t.Errorf("%s, %s: the plan of %s is not the same twice, or shows a key", kind, phase, name)
				}
				from, to := must.Get(plan.Open(trust, before.Plans[name])).Plan, must.Get(plan.Open(trust, sealed)).Plan
				restarts := want.worker
				if to.Node.Has(pki.ControlPlane) {
					restarts = want.plane
				}
				change := plan.Compare(from, to, false)
				if !slices.Equal(change.Restart, slices.Sorted(slices.Values(restarts))) || change.Reimage != nil || from.Outline("") != to.Outline("") {
					t.Errorf("%s, %s: %s has the change %+v, or another outline", kind, phase, name, change)
				}
			}
			before, in.Secrets = out, in.Secrets.Advance(time.Now())
		}
	}
}

func TestOnlyItsOwnNodeOpensAPlansKeys(t *testing.T) {
	in := inputs(t, generator.Lock{})
	in.Secrets = must.Get(in.Secrets.Begin(pki.KeyKinds, time.Now()))
	out, root := must.Get(generator.Generate(parse(t, example(t, "minimal.yaml")), in)), must.Get(in.Secrets.Root())
	for name, sealed := range out.Plans {
		p := must.Get(plan.Open(root.Trust, sealed)).Plan
		for other, sealed := range out.Plans {
			identity := must.Get(root.Identity(must.Get(plan.Open(root.Trust, sealed)).Node.Identity))
			private, err := p.Keys.Unlock(identity.PEM())
			if other != name && !errors.Is(err, plan.ErrOtherIdentity) {
				t.Errorf("%s opens the keys of %s: %v", other, name, err)
			} else if other == name && (private.NextIdentity == "" || (len(private.Files)+len(private.PlanKeys) > 0) != p.Node.Has(pki.ControlPlane)) {
				t.Errorf("%s gets %d files and %d keys: %v", name, len(private.Files), len(private.PlanKeys), err)
			}
		}
	}
}

func TestSecretsThatAreOlderThanTheLockMakeNoConfig(t *testing.T) {
	cluster, in := parse(t, example(t, "minimal.yaml")), inputs(t, generator.Lock{})
	in.Lock = in.Lock.WithKeys(must.Get(in.Secrets.Begin([]pki.KeyKind{pki.CAKind}, time.Now())))
	if _, err := generator.Generate(cluster, in); !strings.Contains(fmt.Sprint(err), "older than the lock file") {
		t.Errorf("got %v", err)
	}
}
