package rotate

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestWhereARunBegins(t *testing.T) {
	now, ca, key := time.Now(), []pki.KeyKind{pki.CAKind}, []pki.KeyKind{pki.EncryptionKind}
	first := must.Get(pki.NewSecrets("demo", now))
	trust := must.Get(first.Begin(ca, now))
	done := trust.Advance(now).Advance(now)
	done.Rotation.Done = true
	ours := func(step int) pki.Stage { return pki.Stage{Step: step, ID: trust.Rotation.ID} }
	theirs := func(step int) pki.Stage { return pki.Stage{Step: step, ID: "theirs"} }
	for name, row := range map[string]struct {
		secrets   *pki.Secrets
		furthest  pki.Stage
		kinds     []pki.KeyKind
		startOver bool
		want      string
	}{
		"a first rotation":              {first, pki.Stage{}, ca, false, "step 1, new"},
		"the next one":                  {done, ours(3), key, false, "step 4, new"},
		"nothing to go on with":         {done, ours(3), nil, false, "no rotation is under way"},
		"before anything was published": {trust, pki.Stage{}, nil, false, "step 1, same"},
		"from an older clone":           {trust, ours(3), ca, false, "step 3, same"},
		"other keys meanwhile":          {trust, ours(1), key, false, "the CAs is not done"},
		"a clone without the new keys":  {first, theirs(1), ca, false, "--start-over"},
		"whose keys are lost":           {first, theirs(1), ca, true, "step 1, new"},
		"and in use":                    {first, theirs(2), ca, true, "get that copy"},
		"two who began at once":         {trust, theirs(1), nil, false, "another copy"},
		"a whole rotation behind":       {first, theirs(4), ca, true, "get that copy"},
		"a later one that is unknown":   {trust, theirs(4), nil, true, "get that copy"},
	} {
		s, err := nextSecrets(row.secrets, row.furthest, row.kinds, row.startOver, now)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("step %d, %s", s.Rotation.Step, map[bool]string{true: "same", false: "new"}[s.Rotation.ID == trust.Rotation.ID])
		}
		if !strings.Contains(got, row.want) {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestWhatHoldsAPhase(t *testing.T) {
	stage := pki.Stage{Step: 2, ID: "a"}
	behind := func(a *fleet.Answer) { a.Status.Plan.Versions.Keys.Step-- }
	for name, row := range map[string]struct {
		change    func(*fleet.Answer)
		wait      string
		excusable bool
	}{
		"a node that has passed":         {func(*fleet.Answer) {}, "", true},
		"one that is off":                {func(a *fleet.Answer) { a.Reach, a.Err = fleet.Off, errors.New("silence") }, "--without cp-1", true},
		"one that is up and silent":      {func(a *fleet.Answer) { a.Reach, a.Err = fleet.Refusing, errors.New("refused") }, "once the machine is off", false},
		"one that has left the file":     {func(a *fleet.Answer) { a.Node.Undeclared = true }, "rekindle remove cp-1", false},
		"one whose API server is behind": {behind, "only once its API server is down", false},
		"and down":                       {func(a *fleet.Answer) { behind(a); a.Status.Steps[0].Done = false }, "its new plan", true},
		"one with another rotation's":    {func(a *fleet.Answer) { a.Status.Plan.Versions.Keys.ID = "b" }, "its new plan", false},
		"one that has yet to restart":    {func(a *fleet.Answer) { a.Status.Serial-- }, "its new plan", false},
		"one that is not well on it":     {func(a *fleet.Answer) { a.Status.Steps[0].Done = false }, "the API server", true},
		"a pod with an old token":        {func(a *fleet.Answer) { a.Status.Retiring = []string{"the token of the pod a/b"} }, "pod a/b", true},
	} {
		a := fleet.Answer{Node: fleet.Node{Identity: pki.Identity{Name: "cp-1", Roles: []pki.Role{pki.ControlPlane}}}, Reach: fleet.Answering, Status: nodeapi.Status{
			Serial: 3, Plan: nodeapi.PlanStatus{Why: "it passed", Good: plan.Ref{Serial: 3}, Versions: plan.Versions{Keys: stage}},
			Steps: []nodeapi.Step{{Name: nodeapi.StepAPIServer, Done: true, Wait: nodeapi.Wait{For: "the API server"}}, {Name: nodeapi.StepReady}},
		}}
		row.change(&a)
		if wait, excusable := holdOf(a, stage); (wait.For == "") != (row.wait == "") || !strings.Contains(wait.String(), row.wait) || excusable != row.excusable {
			t.Errorf("%s: got %q and %t", name, wait, excusable)
		}
	}
}
