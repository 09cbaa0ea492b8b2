// Package rotate replaces a running cluster's keys. A rotation is three ordinary rollouts:
//
//	trust   every node accepts the new keys beside the old
//	use     the new keys sign and encrypt, and all that the old ones made is made again
//	drop    the nodes forget the old keys
//
// The secrets file holds the phase, and moves on only once every node has passed the last. It is written
// before a plan is published, so a rotation can end anywhere, and goes on from any copy of that file.
package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/apply"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Operator rotates the keys of one cluster.
type Operator struct {
	// Operator publishes the plans. Its Fleet is made anew for each phase.
	apply.Operator
	// Without names nodes and pools that hold up no phase.
	Without []string
	// Until is the last phase of this run.
	Until pki.Phase
	// StartOver replaces new keys that the nodes trust and do not use yet.
	StartOver bool
}

// Format is the version of Report as JSON. Fields may be added without raising it.
const Format = 1

// Report is what a rotation would do and, after Rotate, how far it has come.
type Report struct {
	Format  int           `json:"format"`
	Cluster string        `json:"cluster"`
	Kinds   []pki.KeyKind `json:"kinds"`
	// Resumed is true if the rotation had been begun before.
	Resumed bool `json:"resumed"`
	// Phase is the one that the secrets file is at, or would begin with.
	Phase pki.Phase `json:"phase,omitempty"`
	Done  bool      `json:"done"`
	// Restarts holds the units that restart in the first phase, by node or pool.
	Restarts map[string][]string `json:"restarts,omitempty"`
	Notes    []string            `json:"notes,omitempty"`
	// LeftOut have not got the new keys.
	LeftOut []string `json:"leftOut,omitempty"`
	// Rewritten counts the Secrets that were stored under the new key, and Tokens names those that got a new token.
	Rewritten int      `json:"rewritten,omitempty"`
	Tokens    []string `json:"tokens,omitempty"`
	// OldPods may know only the old CA.
	OldPods []string `json:"oldPods,omitempty"`
	// Configs and Templates name the nodes and the pools whose earlier configs no longer work.
	Configs   []string `json:"configs,omitempty"`
	Templates []string `json:"templates,omitempty"`

	secrets *pki.Secrets
	// shown counts the notes that have been written.
	shown int
}

func (r *Report) has(kind pki.KeyKind) bool { return slices.Contains(r.Kinds, kind) }

// Rotate carries out what Preview has returned, and keeps the report up to date.
func (o *Operator) Rotate(ctx context.Context, r *Report) error {
	for secrets := r.secrets; ; secrets = secrets.Advance(time.Now()) {
		if err := o.Workspace.RecordSecrets(secrets); err != nil {
			return err
		}
		if r.Phase = secrets.Rotation.Phase(); r.Phase == pki.TrustPhase && !r.Resumed {
			o.say("The new keys are in %s. Commit it or back it up now: the cluster is about to depend on them.", workspace.SecretsName)
		}
		o.say("%s", heading(r.Phase))
		if err := o.phase(ctx, r); err != nil {
			return fmt.Errorf("%w\nthe rotation is at the phase %q, and `rekindle rotate` goes on from there", err, r.Phase)
		}
		if r.Phase == pki.DropPhase {
			done := *secrets
			done.Rotation.Done = true
			err := o.Workspace.RecordSecrets(&done)
			r.Done = err == nil
			return err
		}
		if slices.Index(pki.Phases, r.Phase) >= slices.Index(pki.Phases, o.Until) {
			return nil
		}
	}
}

func (o *Operator) phase(ctx context.Context, r *Report) (err error) {
	if o.Fleet, err = o.Workspace.Fleet(); err != nil {
		return err
	}
	defer o.Fleet.Close()
	if err := o.rollOut(ctx, r); err != nil {
		return err
	}
	answers, err := o.hold(ctx, r)
	switch {
	case err != nil:
		return err
	case r.Phase == pki.UsePhase:
		return o.reissue(ctx, r, answers)
	case r.Phase == pki.DropPhase:
		return o.finish(ctx, r, answers)
	}
	return nil
}

// rollOut publishes the phase's plans, unless an earlier run has.
func (o *Operator) rollOut(ctx context.Context, r *Report) error {
	latest, _, err := o.Fleet.Rollout(ctx, o.Fleet.With(pki.ControlPlane))
	if err == nil && latest.State == nodeapi.RolloutMoving {
		// A rollout that has stopped is begun anew below, and one that has stalled is replaced.
		if latest, err = apply.Follow(ctx, o.Fleet, latest, o.Progress, o.Timeout); err != nil && latest.State != nodeapi.RolloutStopped {
			return err
		}
	}
	change, err := o.preview(ctx, o.Workspace, o.Fleet, r.Resumed)
	if err != nil {
		return err
	}
	return o.Apply(ctx, change)
}

// preview refuses a change of anything but keys. For that reason it can go on from a lock file that is
// behind the cluster, as a colleague's is, and lose nobody's work.
func (o *Operator) preview(ctx context.Context, w *workspace.Workspace, f *fleet.Fleet, resumed bool) (*apply.Report, error) {
	applier := o.Operator
	applier.Workspace, applier.Fleet = w, f
	change, err := applier.Preview(ctx)
	if err == nil && change.Refused() != nil && (resumed || o.StartOver) {
		applier.Force = true
		change, err = applier.Preview(ctx)
	}
	if err != nil {
		return nil, err
	}
	return change, errors.Join(change.Refused(), o.checkOnlyKeys(change))
}

func (o *Operator) say(format string, args ...any) { fmt.Fprintf(o.Progress, format+"\n", args...) }
