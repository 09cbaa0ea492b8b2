package status

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

func TestRolloutAndPlansAreShown(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1", "w-2")
	rollout := nodeapi.Rollout{ID: 4, State: nodeapi.RolloutMoving, By: "ops@laptop", Published: time.Unix(0, 0), Nodes: []nodeapi.Progress{
		{Name: "cp-1", Phase: nodeapi.PhaseCurrent, Serial: 2},
		{Name: "w-1", Phase: nodeapi.PhaseTrying},
		{Name: "w-2", Phase: nodeapi.PhaseDraining, Wait: nodeapi.Wait{For: "the budget shop/web"}},
	}}
	c.Machine("cp-1").Routes = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(rollout) })
	c.Machine("cp-1").Status.Plan = nodeapi.PlanStatus{Good: plan.Ref{Serial: 2}, Why: "it passed its trial"}
	c.Machine("w-1").Status.Plan = nodeapi.PlanStatus{Good: plan.Ref{Serial: 1}, Trial: plan.Ref{Serial: 3}, Why: "it is in its config"}
	c.Machine("w-2").Status.Plan = nodeapi.PlanStatus{Good: plan.Ref{Serial: 1}, Why: "it is in its config", Failure: nodeapi.Failure{Plan: plan.Ref{Serial: 2}, Error: "no good"}}
	const want = `NODE  ADDRESS    STEP    ETCD    PLAN  WAITING FOR
cp-1  192.0.2.1  joined  leader  2     -
w-1   192.0.2.2  joined  -       1->3  -
w-2   192.0.2.3  joined  -       1     -

w-2: on this plan because it is in its config
w-2: it rolled back from plan 2: no good
w-1: rollout 4: trying its new plan
w-2: rollout 4: draining, waiting for the budget shop/web
rollout 4 is moving, with 1 of 3 nodes on their new plan (published by ops@laptop at 1970-01-01T00:00:00Z)
test: 3 of 3 nodes joined
`
	var log strings.Builder
	for how, report := range map[string]Report{
		"asked once": Get(t.Context(), c.Fleet),
		"watched":    Watch(t.Context(), c.Fleet, NewDisplay(&log), Report.Complete),
	} {
		var text strings.Builder
		if err := report.WriteText(&text); err != nil || text.String() != want {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", how, err, &text, want)
		}
	}
}

func TestAPlanThatIsNotTheFilesIsNamed(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1")
	for _, name := range []string{"cp-1", "w-1"} {
		c.Machine(name).Status.Plan = nodeapi.PlanStatus{Owner: name, Good: plan.Ref{Serial: 1}, Outline: "old", Why: "it is in its config"}
	}
	c.Fleet.Wanted = func() (map[string]string, error) {
		return map[string]string{"cp-1": "old", "w-1": "new"}, nil
	}
	report := Get(t.Context(), c.Fleet)
	var text strings.Builder
	if err := errors.Join(report.CompareWithFile(c.Fleet), report.WriteText(&text)); err != nil || !strings.Contains(text.String(), "\nw-1: "+DiffersText) {
		t.Errorf("got %v and\n%s", err, &text)
	}
}
