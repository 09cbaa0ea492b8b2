package doctor

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
)

func TestRolloutsThatNeedTheOperatorAreWarnings(t *testing.T) {
	for want, rollout := range map[string]nodeapi.Rollout{
		"":                    {State: nodeapi.RolloutDone},
		"were not compared":   {State: nodeapi.RolloutMoving, Wait: nodeapi.Wait{For: "a turn"}},
		"the program's error": {State: nodeapi.RolloutStopped, Failure: nodeapi.Failure{Node: "cp-1", Error: "the program's error"}},
		"the budget shop/web": {State: nodeapi.RolloutStalled, Wait: nodeapi.Wait{For: "the budget shop/web"}},
		"only a reimage":      {State: nodeapi.RolloutDone, Nodes: []nodeapi.Progress{{Name: "w-1", Phase: nodeapi.PhaseReimage}}},
	} {
		found := rollouts(Evidence{Status: status.Report{Rollout: &rollout}})
		if (want == "") != (len(found) == 0) || want != "" && (!found[0].Warning || !strings.Contains(found[0].Text, want) || found[0].Remedy == "") {
			t.Errorf("a rollout that is %s: got %+v; want %q", rollout.State, found, want)
		}
	}
}
