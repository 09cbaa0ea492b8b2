package repair

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Revoke ends the credentials that a name was issued up to the holder's time. It needs neither etcd nor Kubernetes.
// It fails unless every node has been told, although those that a control plane reaches hear of it anyway.
func (o *Operator) Revoke(ctx context.Context, holder pki.Holder) error {
	id := holder.Identity()
	signed, err := plan.Sign(o.Fleet.Root, plan.Tombstone{Name: id.Name, Generation: id.Generation})
	if err != nil {
		return err
	}
	// From here a recovery hands it out again.
	if err := o.Lock.RecordRemoval(id.Name, id.Generation); err != nil {
		return err
	}
	uncounted := o.Fleet.FindClones(ctx)
	answers := o.Fleet.Survey(ctx, o.Fleet.Nodes).Where(func(a fleet.Answer) bool { return !a.Gone() && (a.Answered() || !a.Node.Removed) })
	var calls sync.WaitGroup
	for i, a := range answers {
		if a.Answered() {
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
				defer cancel()
				answers[i].Err = o.Fleet.Client(a.Node).Tombstone(ctx, signed)
			})
		}
	}
	calls.Wait()
	missed := answers.Where(func(a fleet.Answer) bool { return a.Err != nil })
	if len(missed) == 0 && uncounted == nil {
		return nil
	}
	next := "no control plane has it, so run this again"
	if len(answers.Where(func(a fleet.Answer) bool { return a.Err == nil && a.Status.Has(pki.ControlPlane) })) > 0 {
		next = "each takes it from a control plane as soon as it reaches one"
	}
	if len(missed) == 0 {
		return fmt.Errorf("the clones were not told of the revocation: %w; %s", uncounted, next)
	}
	return errors.Join(fmt.Errorf("the revocation has not reached %s; %s", fleet.Names(missed), next), fleet.Explain(missed[0].Node, missed[0].Err))
}
