package trial

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	// patience is how long a node has to become healthy, in each boot.
	patience = 3 * time.Minute
	// longestInstall is how much of the time that packages take is not counted against patience.
	longestInstall = 15 * time.Minute
	// hold is how long it must then stay healthy. briefHold is enough if no unit was restarted.
	hold      = 10 * time.Second
	briefHold = 2 * time.Second
	// A trial fails at once when one unit has crashed maxCrashes times, or after maxBoots boots.
	maxCrashes = 3
	maxBoots   = 3
)

// sight is what the guard sees at one moment.
type sight struct {
	// status is nil if firstboot does not answer, which silence then explains.
	status  *nodeapi.Status
	silence string
	// crashing is a unit that has failed or keeps crashing, and lastWords is what it said.
	crashing, lastWords string
	// placed is true once the plan is in place, and restarted if that has affected a unit.
	placed, restarted bool
	// elapsed counts from the guard's start, and healthy from the last fault or crash.
	elapsed, healthy time.Duration
}

// installing returns the time that the node's packages have taken. A package manager that has failed
// earns none until it runs again.
func (s sight) installing() (took time.Duration) {
	if s.status == nil {
		return 0
	}
	for _, step := range s.status.Steps {
		if step.Name == nodeapi.StepPackages && !step.Began.IsZero() && (step.Done || step.Wait.Underway) {
			took = cmp.Or(step.FirstDone, s.status.Time).Sub(step.Began)
		}
	}
	return min(took, longestInstall)
}

// fault says what keeps a trial from being healthy, if anything does.
func (t *Trial) fault(s sight) string {
	switch {
	case s.status == nil:
		return "firstboot does not answer: " + s.silence
	case s.status.Serial != t.Plan.Serial:
		return "firstboot has not started with the plan"
	}
	for _, step := range s.status.Steps {
		// Manifests wait for add-ons, and going back would undo none of them. The rollout waits instead.
		if !step.Done && step.Name != nodeapi.StepManifests && !slices.Contains(t.Excused, step.Name) {
			return step.Wait.String()
		}
	}
	if !s.placed {
		return "the plan is not in place"
	}
	return ""
}

// verdict is the rule of a trial. With neither result, the trial goes on.
func (t *Trial) verdict(s sight) (passed bool, failure *nodeapi.Failure) {
	fail := func(unit, text string) (bool, *nodeapi.Failure) {
		return false, &nodeapi.Failure{Rollout: t.Rollout, Plan: t.Plan, Unit: unit, Error: text, Kept: t.Irreversible}
	}
	fault := t.fault(s)
	switch {
	case len(t.Boots) > maxBoots:
		return fail("", fmt.Sprintf("the machine booted %d times before it had stayed healthy", maxBoots))
	case s.crashing != "":
		return fail(s.crashing, s.lastWords)
	case fault == "" && (s.healthy >= hold || !s.restarted && s.healthy >= briefHold):
		return true, nil
	case fault != "" && s.elapsed >= patience+s.installing():
		return fail("", fmt.Sprintf("it was not healthy within %s: %s", patience, fault))
	}
	return false, nil
}
