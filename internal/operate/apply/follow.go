package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	pollPause = 300 * time.Millisecond
	// quietSilence is how long no answer goes unmentioned: a sole control plane gives none in its turn.
	quietSilence = 10 * time.Second
	// quietTrial is how long a trial's errors go unmentioned: a program that is starting refuses connections.
	quietTrial = 45 * time.Second
	carriesOn  = "the nodes carry on by themselves, and `rekindle wait --for rollout` follows them"
)

// Await follows whichever rollout is the latest, until the nodes bear out that it is done. What etcd says
// may be out of date, as after a restore, or while a node that was off catches up.
func Await(ctx context.Context, f *fleet.Fleet, progress io.Writer) (nodeapi.Rollout, error) {
	for log := progress; ; log = io.Discard {
		rollout, err := Follow(ctx, f, nodeapi.Rollout{State: nodeapi.RolloutMoving}, log, 0)
		if err != nil || rollout.ID == 0 {
			return rollout, err
		}
		if i := slices.IndexFunc(rollout.Nodes, func(p nodeapi.Progress) bool { return p.Phase == nodeapi.PhaseReimage }); i >= 0 {
			return rollout, fmt.Errorf("%s; %s can get its plan only by a reimage", rollout.Summary(), rollout.Nodes[i].Name)
		}
		uncounted := f.FindClones(ctx)
		// One that is skipped cannot take its turn, and says why.
		behind := f.Survey(ctx, f.Members()).Where(func(a fleet.Answer) bool {
			p := a.Status.Plan
			skipped := slices.ContainsFunc(rollout.Nodes, func(n nodeapi.Progress) bool { return n.Name == a.Node.Name && n.Phase == nodeapi.PhaseSkipped })
			return runs(a) && (!p.Trial.IsZero() || !skipped && p.Good.Serial < rollout.Plans[p.Owner].Published.Serial)
		})
		if len(behind) == 0 && uncounted == nil && !fleet.Ended(ctx) {
			return rollout, nil
		}
		if fleet.Pause(ctx, time.Second); fleet.Ended(ctx) {
			return rollout, fmt.Errorf("%w; still to take their plans: %s", context.Cause(ctx), cmp.Or(fleet.Names(behind), "any that could not be asked"))
		}
	}
}

// Follow logs a rollout's progress until it ends, and returns it as last seen. The error is nil only
// if it is done. It gives up once no node has moved on for as long as patience, unless that is zero.
func Follow(ctx context.Context, f *fleet.Fleet, last nodeapi.Rollout, progress io.Writer, patience time.Duration) (nodeapi.Rollout, error) {
	now := time.Now()
	log := &journal{w: progress, start: now, moved: now, said: map[string]string{}, positions: map[string]string{}}
	var silence error
	for answered := now; last.State == nodeapi.RolloutMoving || last.State == nodeapi.RolloutStalled; {
		rollout, _, err := f.Rollout(ctx, f.With(pki.ControlPlane))
		switch {
		case fleet.Ended(ctx):
			return last, gaveUp(context.Cause(ctx), last, silence)
		case err != nil:
			if silence = err; time.Since(answered) > quietSilence {
				log.sayOnce("", "silence", "waiting for a control-plane node with etcd quorum to answer: "+err.Error())
			}
		case last.ID != 0 && rollout.ID > last.ID:
			return last, fmt.Errorf("rollout %d has been replaced by rollout %d, %s", last.ID, rollout.ID, rollout.Origin())
		case rollout.ID < last.ID:
			return last, fmt.Errorf("the cluster no longer knows of rollout %d, as after a recovery from a snapshot; run `rekindle apply` again", last.ID)
		default:
			last, silence, answered = rollout, nil, time.Now()
			log.show(rollout)
			if rollout.State != nodeapi.RolloutMoving && rollout.State != nodeapi.RolloutStalled {
				continue
			}
		}
		if patience > 0 && time.Since(log.moved) > patience {
			return last, gaveUp(fmt.Errorf("no progress for %s", patience), last, silence)
		}
		fleet.Pause(ctx, pollPause)
	}
	if last.State == nodeapi.RolloutStopped {
		return last, errors.New(last.Summary() + "\nNo other node gets a turn. Correct the cluster file, or put it back, and run `rekindle apply` again.")
	}
	return last, nil
}

func gaveUp(cause error, last nodeapi.Rollout, silence error) error {
	if silence != nil {
		return fmt.Errorf("%w; no control-plane node with etcd quorum answers: %w\n%s", cause, silence, carriesOn)
	}
	if last.ID == 0 {
		return cause
	}
	return fmt.Errorf("%w; %s\n%s", cause, last.Summary(), carriesOn)
}

// journal writes a line for each thing that happens.
type journal struct {
	w            io.Writer
	start, moved time.Time
	said         map[string]string
	positions    map[string]string
}

func (j *journal) show(r nodeapi.Rollout) {
	if r.Snapshot.Path != "" {
		j.sayOnce("/snapshot", r.Snapshot.Path, fmt.Sprintf("%s keeps a snapshot in %s", r.Snapshot.Node, r.Snapshot.Path))
	}
	explained := r.Wait.For == ""
	for _, p := range r.Nodes {
		if position := string(p.Phase) + p.Wait.Progress; j.positions[p.Name] != position {
			j.positions[p.Name], j.moved = position, time.Now()
		}
		explained = explained || p.Wait == r.Wait ||
			p.Phase == nodeapi.PhaseTrying || p.Phase == nodeapi.PhaseDraining || p.Phase == nodeapi.PhaseDownloading || p.Phase == nodeapi.PhaseApplying
		if (p.Phase == nodeapi.PhaseTrying || p.Phase == nodeapi.PhaseApplying) && time.Since(j.moved) < quietTrial {
			p.Wait = nodeapi.Wait{For: p.Wait.For}
		}
		j.sayOnce(p.Name, string(p.Phase)+gist(p.Wait), p.Name+": "+p.Account())
	}
	if r.State == nodeapi.RolloutStalled {
		j.sayOnce("", "stalled"+gist(r.Wait), "stalled, "+r.Wait.String())
	} else if !explained || r.Wait.Error != "" && !slices.ContainsFunc(r.Nodes, func(p nodeapi.Progress) bool { return p.Wait.Error == r.Wait.Error }) {
		j.sayOnce("", gist(r.Wait), r.Wait.String())
	}
}

// gist leaves out an error's text, whose ports and times change with each try.
func gist(w nodeapi.Wait) string { return fmt.Sprint(w.For, w.Remedy, w.Error != "") }

func (j *journal) sayOnce(subject, gist, line string) {
	if j.said[subject] != gist {
		j.said[subject] = gist
		fmt.Fprintf(j.w, "%6.1fs %s\n", time.Since(j.start).Seconds(), nodeapi.OneLine(line))
	}
}
