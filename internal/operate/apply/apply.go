// Package apply is the operator's side of a change to a running cluster: it compares the cluster
// file with what the nodes run, refuses what is unsafe, publishes the signed plans and watches. The
// nodes do the rollout themselves.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

// Operator changes one cluster.
type Operator struct {
	Workspace *workspace.Workspace
	Fleet     *fleet.Fleet
	// Inputs needs Firstboot and Version.
	Inputs generator.Inputs
	// Artifacts is the folder in which `rekindle fetch` left its downloads. It need not exist.
	Artifacts string
	// By tells others who published.
	By string
	// Force goes on from what Relock returns, for a lock file that is behind, has diverged or is lost.
	Force bool
	// DeleteLocalData is the consent to evict pods that have no controller.
	DeleteLocalData bool
	// Progress gets the steps.
	Progress io.Writer
	// Timeout bounds each upload, and the time in which a rollout makes no progress. Zero is for ever.
	Timeout time.Duration
}

// Format is the version of Report as JSON. Fields may be added without raising it.
const Format = 1

// Report is what a change would do and, after Apply, what it did.
type Report struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	// Changed is true if there are plans to publish.
	Changed bool `json:"changed"`
	// Nodes holds the declared nodes, and then the pools.
	Nodes []NodeChange `json:"nodes"`
	// Notes are what the operator should know before going ahead.
	Notes []string `json:"notes,omitempty"`
	// Refusals are why the plans cannot be published.
	Refusals []string `json:"refusals,omitempty"`
	// Rollout is the cluster's latest, as last seen.
	Rollout nodeapi.Rollout `json:"rollout,omitzero"`

	out *generator.Output
	// controlPlanes are those that answer.
	controlPlanes []fleet.Node
	left          fleet.Answers
	// unknown is true if the cluster may differ in ways that Nodes cannot show.
	unknown bool
}

// Refused returns the refusals as an error, if there are any.
func (r *Report) Refused() error {
	if len(r.Refusals) == 0 {
		return nil
	}
	return errors.New("nothing was changed: " + strings.Join(r.Refusals, "\nalso: "))
}

// Preview works out what applying the cluster file would do. It changes nothing, here or there.
func (o *Operator) Preview(ctx context.Context) (*Report, error) {
	if err := o.Workspace.CheckRecipients(); err != nil {
		return nil, err
	}
	if err := o.Workspace.CheckLock(); err != nil && !o.Force {
		return nil, err
	}
	c, err := o.survey(ctx)
	if err != nil {
		return nil, err
	}
	in := o.Inputs
	in.Secrets, in.Lock, in.Configs = o.Workspace.Secrets, o.Workspace.Lock, generator.Discard
	if o.Force {
		if in.Lock, err = o.relock(ctx, c); err != nil {
			return nil, err
		}
	}
	if o.Fleet.Large() {
		o.say("Making the plans of %d nodes.", len(o.Fleet.Declared()))
	}
	out, err := generator.Generate(o.Workspace.Cluster, in)
	if err != nil {
		return nil, err
	}

	r := &Report{Format: Format, Cluster: out.Lock.Cluster, Rollout: c.rollout, out: out, controlPlanes: c.controlPlanes}
	if r.Nodes, err = o.compare(ctx, c, out); err != nil {
		return nil, err
	}
	r.left = c.left()
	if err := o.sealForFormat1(r); err != nil {
		return nil, err
	}
	r.Changed = c.lacks(r.Nodes) || o.DeleteLocalData && c.drainWaitsForConsent()
	data, err := o.atStake(ctx, c, r.Nodes)
	if err != nil {
		return nil, err
	}
	untried, rejected := o.tryManifests(ctx, c, r.Nodes)
	r.Refusals = refusals(c, in.Lock, out.Lock, r.Nodes,
		o.checkStored(r.Nodes), o.checkAdminGroup(r.Nodes), o.checkPodSecurity(ctx, c, r.Nodes), rejected, data.Refusal(o.DeleteLocalData))
	r.Notes = slices.Concat(notes(c, o.Workspace.Lock, out.Lock, r.Nodes), untried, o.notePolicies(ctx, c, r.Nodes), o.notePlannedLeftovers(ctx, c, r.Nodes), data.Sentences())
	return r, nil
}

// Apply publishes the plans of a preview, if the cluster lacks them, and watches the rollout to its
// end. It keeps r.Rollout up to date.
func (o *Operator) Apply(ctx context.Context, r *Report) error {
	if err := r.Refused(); err != nil {
		return err
	}
	if r.Changed {
		err := o.upload(ctx, r)
		if err == nil {
			err = o.keepSnapshot(ctx, r)
		}
		if err != nil {
			return fmt.Errorf("%w; nothing was published", err)
		}
	}
	// The lock file goes first, or a serial could come to name two plans.
	if err := o.Workspace.RecordPlans(r.out.Lock); err != nil {
		return err
	}
	if r.Changed {
		id, err := o.publish(ctx, r)
		if err != nil {
			return err
		}
		r.Rollout = nodeapi.Rollout{ID: id, State: nodeapi.RolloutMoving}
		o.say("Published rollout %d. The nodes carry it out by themselves, also if this command ends.", id)
	}
	if err := o.Workspace.RecordRollout(r.Rollout.ID); err != nil {
		return fmt.Errorf("rollout %d is published, but the lock file does not say so: %w", r.Rollout.ID, err)
	}
	var err error
	r.Rollout, err = Follow(ctx, o.Fleet, r.Rollout, o.Progress, o.Timeout)
	if r.Rollout.State == nodeapi.RolloutStopped {
		for _, note := range o.noteRolledBack(ctx, r) {
			r.Notes = append(r.Notes, note)
			o.say("note: %s", note)
		}
	}
	return err
}

func (o *Operator) say(format string, args ...any) {
	fmt.Fprintf(o.Progress, format+"\n", args...)
}
