package trial

import (
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestOnlyAnInstallThatIsGoingWellEarnsTime(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, row := range map[string]struct {
		step    nodeapi.Step
		elapsed time.Duration
		fails   bool
	}{
		"it is still running":     {step: nodeapi.Step{Wait: nodeapi.Wait{Underway: true}}, elapsed: 10 * time.Minute},
		"it runs after a failure": {step: nodeapi.Step{Wait: nodeapi.Wait{Underway: true, Error: "503"}}, elapsed: 10 * time.Minute},
		"it never ends":           {step: nodeapi.Step{Wait: nodeapi.Wait{Underway: true}}, elapsed: patience + longestInstall, fails: true},
		"it has failed":           {step: nodeapi.Step{Wait: nodeapi.Wait{Error: "no such package"}}, elapsed: patience, fails: true},
		"the rest gets its time":  {step: nodeapi.Step{Done: true, FirstDone: start.Add(5 * time.Minute)}, elapsed: 7 * time.Minute},
		"and no more than that":   {step: nodeapi.Step{Done: true, FirstDone: start.Add(5 * time.Minute)}, elapsed: 8 * time.Minute, fails: true},
		"there was nothing to do": {step: nodeapi.Step{Done: true, FirstDone: start}, elapsed: patience, fails: true},
	} {
		row.step.Name, row.step.Began = nodeapi.StepPackages, start
		status := &nodeapi.Status{Time: start.Add(row.elapsed), Steps: []nodeapi.Step{row.step, {Name: nodeapi.StepReady}}}
		if _, failure := new(Trial).verdict(sight{status: status, placed: true, elapsed: row.elapsed}); (failure != nil) != row.fails {
			t.Errorf("%s: the failure is %+v", name, failure)
		}
	}
}

func TestManifestsThatWaitRollNoNodeBack(t *testing.T) {
	status := &nodeapi.Status{Steps: []nodeapi.Step{{Name: nodeapi.StepReady, Done: true}, {Name: nodeapi.StepManifests}}}
	if passed, failure := new(Trial).verdict(sight{status: status, placed: true, elapsed: patience, healthy: hold}); !passed {
		t.Errorf("the failure is %+v", failure)
	}
}
