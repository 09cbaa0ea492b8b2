package rotate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/apply"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Preview works out what rotating some kinds of key would do, or without any what is left of the rotation
// that is under way. It changes nothing.
func (o *Operator) Preview(ctx context.Context, kinds []pki.KeyKind) (*Report, error) {
	w := o.Workspace
	if err := errors.Join(w.CheckRecipients(), w.CheckLock()); err != nil {
		return nil, err
	}
	furthest, err := o.furthest(ctx)
	if err != nil {
		return nil, err
	}
	r := &Report{Format: Format, Cluster: w.Cluster.Name(), Resumed: w.Secrets.Rotation.Underway()}
	if r.secrets, err = nextSecrets(w.Secrets, furthest, kinds, o.StartOver, time.Now()); err != nil {
		return nil, err
	}
	if !r.Resumed {
		if err := o.previewStart(ctx, r); err != nil {
			return nil, err
		}
	}
	r.Kinds, r.Phase = r.secrets.Rotation.Kinds, r.secrets.Rotation.Phase()
	return r, nil
}

// nextSecrets is the rule by which a run begins. furthest is the latest stage that a node or the lock file has.
func nextSecrets(s *pki.Secrets, furthest pki.Stage, kinds []pki.KeyKind, startOver bool, now time.Time) (*pki.Secrets, error) {
	own := s.Rotation
	others := furthest.ID != own.ID && furthest.Number() >= own.Number()
	replaceable := furthest.Phase() == pki.TrustPhase && furthest.Step <= own.Step+1
	switch {
	case others && (!replaceable || !startOver):
		remedy := "get that copy, which holds the new keys"
		if replaceable {
			remedy += "; if it is lost, --start-over makes others, since none is in use yet"
		}
		return nil, errors.New("a rotation was begun with another copy of " + workspace.SecretsName + "; " + remedy)
	case !own.Underway() && len(kinds) == 0:
		return nil, errors.New("no rotation is under way; name the keys to rotate, or pass --all")
	case !own.Underway():
		return s.Begin(kinds, now)
	case len(kinds) > 0 && !covers(own.Kinds, kinds):
		return nil, fmt.Errorf("the rotation of %s is not done; finish it with `rekindle rotate` first", pki.KindsText(own.Kinds))
	}
	for s.Rotation.Step < furthest.Step {
		s = s.Advance(now)
	}
	return s, nil
}

// covers takes a new root for all, since that leaves out only a key that the cluster does not use.
func covers(have, asked []pki.KeyKind) bool {
	return slices.Contains(have, pki.RootKind) || !slices.ContainsFunc(asked, func(k pki.KeyKind) bool { return !slices.Contains(have, k) })
}

// furthest also calls as the new root's operator, since the nodes may have dropped the old one meanwhile.
func (o *Operator) furthest(ctx context.Context) (pki.Stage, error) {
	stages := map[string]plan.Versions{workspace.LockName: {Keys: o.Workspace.Lock.Stage}}
	candidates := []*pki.Secrets{o.Workspace.Secrets}
	if o.Workspace.Secrets.Rotation.Is(pki.RootKind, pki.TrustPhase) {
		candidates = append(candidates, o.Workspace.Secrets.Advance(time.Now()))
	}
	for _, secrets := range candidates {
		_, f, err := o.open(secrets)
		if err != nil {
			return pki.Stage{}, err
		}
		defer f.Close()
		if err := o.checkWithout(f); err != nil {
			return pki.Stage{}, err
		}
		for _, a := range f.Survey(ctx, f.With(pki.ControlPlane)).Where(fleet.Answer.Answered) {
			stages[a.Node.Name] = a.Status.Plan.Versions
		}
	}
	_, stage := plan.NewestKeys(stages)
	return stage, context.Cause(ctx)
}

func (o *Operator) open(secrets *pki.Secrets) (*workspace.Workspace, *fleet.Fleet, error) {
	w, err := o.Workspace.With(secrets)
	if err != nil {
		return nil, nil, err
	}
	f, err := w.Fleet()
	return w, f, err
}

func (o *Operator) checkWithout(f *fleet.Fleet) error {
	for _, name := range o.Without {
		if _, isPool := f.Pool(name); !isPool && !f.CouldBeClone(name) {
			if _, err := f.Node(name); err != nil {
				return fmt.Errorf("--without: %w", err)
			}
		}
	}
	return nil
}

func (o *Operator) without(names ...string) bool {
	return slices.ContainsFunc(o.Without, func(given string) bool { return slices.Contains(names, strings.ToLower(given)) })
}

// previewStart makes every check that can be made before the secrets file is touched.
func (o *Operator) previewStart(ctx context.Context, r *Report) error {
	w, f, err := o.open(r.secrets)
	if err != nil {
		return err
	}
	defer f.Close()
	change, err := o.preview(ctx, w, f, false)
	if err != nil {
		return err
	}
	if kinds := r.secrets.Rotation.Kinds; slices.Contains(kinds, pki.EncryptionKind) && slices.ContainsFunc(change.Nodes, apply.NodeChange.OwnEncryption) {
		const own = "the API servers have an encryption-provider-config of your own"
		if !slices.Contains(kinds, pki.RootKind) {
			return errors.New(own + ", so its keys are yours to rotate, with `rekindle apply`")
		}
		r.Notes = append(r.Notes, own+", whose keys are not rotated")
		kinds = slices.DeleteFunc(slices.Clone(kinds), func(k pki.KeyKind) bool { return k == pki.EncryptionKind })
		if r.secrets, err = o.Workspace.Secrets.Begin(kinds, time.Now()); err != nil {
			return err
		}
	}
	// The second phase has the largest configs, and one that its platform has no room for would end the rotation there.
	in := o.Inputs
	in.Secrets, in.Lock = r.secrets.Advance(time.Now()), w.Lock
	if _, err := generator.Generate(w.Cluster, in); err != nil {
		return err
	}
	r.Restarts, r.Notes = map[string][]string{}, append(r.Notes, change.Notes...)
	for _, n := range change.Nodes {
		if len(n.Restart) > 0 {
			r.Restarts[n.Name] = n.Restart
		}
		if (n.Standing == apply.Away || n.Standing == apply.New) && !o.without(n.Name) {
			r.Notes = append(r.Notes, fmt.Sprintf("%s is not running, and will hold up the second phase; bring it back, or pass --without %[1]s", n))
		}
	}
	return nil
}

// checkOnlyKeys also refuses while the cluster has a node for which there would be no plan.
func (o *Operator) checkOnlyKeys(change *apply.Report) error {
	edited := slices.DeleteFunc(slices.Clone(change.Nodes), func(n apply.NodeChange) bool { return !n.Edited() || n.Standing != apply.Running || o.without(n.Name) })
	if i := slices.IndexFunc(edited, func(n apply.NodeChange) bool { return n.Reimage != nil }); i >= 0 {
		return fmt.Errorf("%s takes no new plan while its %s differs; run `rekindle generate` and reimage it, or put the cluster file back",
			edited[i], strings.Join(edited[i].Reimage, ", "))
	} else if len(edited) > 0 {
		return fmt.Errorf("more than the keys of %s would change, since the cluster file or this rekindle differs from what was applied; "+
			"run `rekindle apply` first, or go back to what was applied", fleet.Names(edited))
	}
	for _, owner := range slices.Sorted(maps.Keys(change.Rollout.Plans)) {
		declared := slices.ContainsFunc(change.Nodes, func(n apply.NodeChange) bool { return n.Name == owner })
		if !declared && !change.Rollout.Plans[owner].Committed.IsZero() && !o.without(owner) {
			return fmt.Errorf("%s is in the cluster and not in the cluster file, so it would get no new keys; declare it, run `rekindle remove %[1]s`, or pass --without %[1]s", owner)
		}
	}
	return nil
}
