package status

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// LatestRollout returns nil if there was none, or if no control plane can say. It asks only while
// etcd has quorum, so that a cluster in trouble is not reported any later.
func LatestRollout(ctx context.Context, f *fleet.Fleet, answers fleet.Answers) *nodeapi.Rollout {
	rollout, _, err := f.Rollout(ctx, rolloutSources(answers))
	if err != nil || rollout.ID == 0 {
		return nil
	}
	return &rollout
}

func rolloutSources(answers fleet.Answers) []fleet.Node {
	if len(answers.Voters()) == 0 {
		return nil
	}
	return answers.Where(func(a fleet.Answer) bool { return a.Status.Has(pki.ControlPlane) }).Nodes()
}

// rolloutWatch asks in the background, so that the table never waits for it.
type rolloutWatch struct {
	fleet   *fleet.Fleet
	asked   time.Time
	busy    atomic.Bool
	calls   sync.WaitGroup
	rollout atomic.Pointer[nodeapi.Rollout]
}

func (w *rolloutWatch) latest(ctx context.Context, answers fleet.Answers) *nodeapi.Rollout {
	if time.Since(w.asked) > time.Second && len(rolloutSources(answers)) > 0 && !w.busy.Swap(true) {
		w.asked = time.Now()
		w.calls.Go(func() {
			defer w.busy.Store(false)
			if rollout := LatestRollout(ctx, w.fleet, answers); rollout != nil {
				w.rollout.Store(rollout)
			}
		})
	}
	return w.rollout.Load()
}

func (w *rolloutWatch) last() *nodeapi.Rollout {
	w.calls.Wait()
	return w.rollout.Load()
}

// plan is zero for a node that does not answer.
func (r Row) plan() nodeapi.PlanStatus {
	if r.Status == nil {
		return nodeapi.PlanStatus{}
	}
	return r.Status.Plan
}

// planCell is the serial that the node runs, and the one that it is trying.
func (r Row) planCell() string {
	switch p := r.plan(); {
	case p.Why == "":
		return "-"
	case !p.Trial.IsZero():
		return fmt.Sprintf("%d->%d", p.Good.Serial, p.Trial.Serial)
	default:
		return fmt.Sprint(p.Good.Serial)
	}
}

func (r Report) hasPlans() bool {
	return slices.ContainsFunc(r.Nodes, func(row Row) bool { return !row.plan().Good.IsZero() })
}

// addPlans says where each node stands in the rollout, and why it runs its plan if that is in doubt.
func (r Report) addPlans(details *grouped) {
	var rollout nodeapi.Rollout
	if r.Rollout != nil {
		rollout = *r.Rollout
	}
	progress := map[string]nodeapi.Progress{}
	for _, p := range rollout.Nodes {
		progress[p.Name] = p
	}
	for _, row := range r.Nodes {
		if p := row.plan(); p.Why != "" {
			if row.Differs {
				details.add(row, DiffersText+"; "+DiffersRemedy)
			}
			if row.Differs || !row.Joined || p.Failure.Error != "" {
				details.add(row, "on this plan because "+p.Why)
			}
			// A node knows of its own failure also while no control plane can be asked.
			if failure := p.Failure; failure.Error != "" && (rollout.State != nodeapi.RolloutStopped || rollout.Failure.Node != row.Name) {
				failure.Node = "it"
				details.add(row, failure.Account())
			}
		}
	}
	for _, row := range r.Nodes {
		switch p, known := progress[row.Name]; {
		case !known, p.Phase == nodeapi.PhaseCurrent, p.Phase == nodeapi.PhaseFailed:
		case rollout.State != nodeapi.RolloutStopped || p.Phase == nodeapi.PhaseReimage:
			details.add(row, fmt.Sprintf("rollout %d: %s", rollout.ID, p.Account()))
		}
	}
}
