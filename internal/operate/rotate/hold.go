package rotate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// explainAfter keeps quiet about a node that is only settling.
const explainAfter = 5 * time.Second

// hold waits until every node has passed the phase, and returns the answers of those that have.
func (o *Operator) hold(ctx context.Context, r *Report) (fleet.Answers, error) {
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	stage, began, said := o.Workspace.Secrets.Rotation.Stage, time.Now(), map[string]bool{}
	held := []string{"the nodes have not answered"}
	for {
		uncounted := o.Fleet.FindClones(ctx)
		answers := o.Fleet.Survey(ctx, o.Fleet.Where(func(n fleet.Node) bool { return !n.Removed }))
		if fleet.Ended(ctx) {
			return nil, fmt.Errorf("%w; %s", context.Cause(ctx), strings.Join(held, "\n"))
		}
		var passed fleet.Answers
		if held, r.LeftOut = nil, nil; uncounted != nil {
			held = []string{"the clones are not known: " + uncounted.Error()}
		}
		for _, a := range answers {
			wait, excusable := holdOf(a, stage)
			switch p := a.Status.Plan; {
			case wait.For == "":
				passed = append(passed, a)
			case excusable && o.without(a.Node.Name, a.Node.Pool):
				r.LeftOut = append(r.LeftOut, a.Node.Name)
			case excusable && a.Node.Undeclared: // the cluster has no plan for it, or it would have had to be named
			case p.Failure.Plan.Serial > p.Good.Serial && p.Trial.IsZero():
				return nil, errors.New(p.Failure.Account())
			default:
				line := nodeapi.OneLine(a.Node.Name + " holds up the rotation, " + wait.String())
				if held = append(held, line); time.Since(began) > explainAfter && !said[a.Node.Name+wait.For] {
					said[a.Node.Name+wait.For] = true
					o.say("%s", line)
				}
			}
		}
		if held == nil {
			return passed, nil
		}
		fleet.Pause(ctx, time.Second)
	}
}

// holdOf is the rule of a phase. It says what a node has yet to do, and whether the rotation could go on without it.
func holdOf(a fleet.Answer, stage pki.Stage) (wait nodeapi.Wait, excusable bool) {
	p := a.Status.Plan
	switch {
	case a.Node.Has(pki.ControlPlane) && (a.Reach == fleet.Refusing || a.Reach == fleet.Failing):
		wait = a.Wait()
		wait.Remedy = strings.TrimPrefix(wait.Remedy+"; its API server may be up, so --without counts only once the machine is off", "; ")
		return wait, false
	case !a.Answered():
		wait = a.Wait()
		wait.Remedy = strings.TrimPrefix(wait.Remedy+", or pass --without "+a.Node.Name, ", or ")
		return wait, true
	case a.Node.Undeclared:
		return nodeapi.Wait{For: "its removal", Remedy: "it has left the cluster file: run `rekindle remove " + a.Node.Name + "`, or power it off"}, !a.Serves()
	case p.Why == "" || p.Versions.Keys != stage || !p.Trial.IsZero() || a.Status.Serial != p.Good.Serial:
		wait = nodeapi.Wait{For: "its new plan", Remedy: "`rekindle status` says more"}
		if a.Serves() {
			// It could store a Secret under a key that the others are about to drop.
			wait.Remedy += ", and --without counts only once its API server is down"
		}
		return wait, !a.Serves()
	}
	for _, step := range a.Status.Steps {
		// These two also depend on what the user runs in the cluster.
		if !step.Done && step.Name != nodeapi.StepReady && step.Name != nodeapi.StepManifests {
			return step.Wait, true
		}
	}
	if len(a.Status.Retiring) > 0 {
		return nodeapi.Wait{For: "the renewal of " + strings.Join(a.Status.Retiring, ", "), Remedy: "if this lasts, delete any such pod, or see `rekindle logs " + a.Node.Name + "`"}, true
	}
	return nodeapi.Wait{}, true
}
