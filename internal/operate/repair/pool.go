package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// dismissal is the removal of some clones: one, or all of a pool.
type dismissal struct {
	*Operator
	name   string
	planes fleet.Answers
	clones fleet.Answers
	nodes  []drain.Node
}

func (o *Operator) prepareDismissal(ctx context.Context, name string, clones []fleet.Node) (*dismissal, error) {
	answers := o.Fleet.Survey(ctx, slices.Concat(o.Fleet.With(pki.ControlPlane), clones))
	d := &dismissal{
		Operator: o, name: name,
		planes: answers.Where(func(a fleet.Answer) bool { return a.Serves() && a.Node.Pool == "" }),
		clones: answers.Where(func(a fleet.Answer) bool { return a.Node.Pool != "" }),
	}
	if len(d.planes) == 0 {
		return nil, fmt.Errorf("cannot remove %s: no control-plane node has a ready API server; `rekindle status` says why", name)
	}
	api, err := o.Fleet.Kubernetes(d.planes[0].Node)
	for _, clone := range d.clones {
		d.nodes = append(d.nodes, drain.Node{
			API: api, Name: clone.Node.Name, Reason: drain.ForRemoval, Gone: clone.Gone() || clone.Removed(), EvictBare: o.DeleteLocalData,
		})
	}
	return d, err
}

// ask says what the removal does, in a sentence that has a place for the number of pods.
func (d *dismissal) ask(ctx context.Context, effect string) error {
	if err := d.mayWipe(d.clones...); err != nil {
		return err
	}
	found, err := d.atStake(ctx, d.planes[0].Node, d.clones.Nodes()...)
	if err != nil {
		return err
	}
	if silent := d.clones.Where(func(a fleet.Answer) bool { return !a.Answered() }); len(silent) > 0 {
		d.say("There is no answer from %s.", fleet.Names(silent))
	}
	d.say("Removing %s evicts its pods (%d), %s.", d.name, len(found.Pods), effect)
	return d.confirmRemoval(d.name, found)
}

// drain cordons all first, so that no pod moves from one to the next.
func (d *dismissal) drain(ctx context.Context) error {
	for _, node := range d.nodes {
		if err := node.Cordon(ctx); err != nil {
			return err
		}
	}
	for _, node := range d.nodes {
		d.say("draining %s", node.Name)
		step, cancel := fleet.Within(ctx, d.Timeout)
		err := node.Evict(step, func(obstacle string) { d.say("waiting for %s", obstacle) })
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

// giveUp puts the clones back in service, also after an interrupt.
func (d *dismissal) giveUp(ctx context.Context, cause error) error {
	for _, node := range d.nodes {
		step, cancel := context.WithTimeout(context.WithoutCancel(ctx), fleet.CallTimeout)
		err := node.Uncordon(step)
		cancel()
		if err != nil {
			return errors.Join(cause, fmt.Errorf("%w; run `kubectl uncordon` on the Nodes of %s", err, d.name))
		}
	}
	return fmt.Errorf("%w; %s stays in the cluster", cause, d.name)
}

func (d *dismissal) forget(ctx context.Context) error {
	tries := 0
	for _, node := range d.nodes {
		d.say("deleting the Node %s", node.Name)
		if err := d.persist(ctx, "removing "+node.Name, func(ctx context.Context) error {
			plane := d.planes[tries%len(d.planes)].Node
			ctx, cancel := context.WithTimeout(ctx, removalTimeout)
			defer cancel()
			err := d.Fleet.Client(plane).Forget(ctx, node.Name)
			if err != nil {
				tries++
			}
			return fleet.Explain(plane, err)
		}); err != nil {
			return err
		}
	}
	return nil
}

// removeClone leaves its tombstone on the clone alone. In the cluster it would protect nothing, since
// the pool's config works under any MAC address, and would bar that machine for as long as the pool lasts.
func (o *Operator) removeClone(ctx context.Context, clone fleet.Node) (Removed, error) {
	// One that was found by its address may be a twin of the machine that holds the name.
	if err := o.Fleet.FindClones(ctx); err != nil {
		return Removed{}, fmt.Errorf("cannot remove %s: %w", clone, err)
	}
	if holder, err := o.Fleet.Node(clone.Name); err != nil || holder.Address != clone.Address {
		return Removed{}, fmt.Errorf("the clone at %s has not enrolled, so there is nothing to remove; switch it off", clone.Address)
	}
	d, err := o.prepareDismissal(ctx, clone.Name, []fleet.Node{clone})
	if err != nil {
		return Removed{}, err
	}
	tombstone, err := plan.Sign(o.Fleet.Root, plan.Tombstone{Name: clone.Name, Generation: clone.Generation})
	if err != nil {
		return Removed{}, err
	}
	answers := d.clones[0].Answered()
	effect := "deletes its Node, and stops it until it is reimaged"
	if !answers {
		effect = "and deletes its Node; should it come back, it enrols again"
	}
	if err := d.ask(ctx, effect); err != nil {
		return Removed{}, err
	}
	if err := d.drain(ctx); err != nil {
		return Removed{}, d.giveUp(ctx, err)
	}
	if answers {
		o.say("stopping %s", clone)
		err = o.persist(ctx, "stopping "+clone.Name, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
			defer cancel()
			return fleet.Explain(clone, o.Fleet.Client(clone).Tombstone(ctx, tombstone))
		})
	}
	if err == nil {
		err = o.wipe(ctx, tombstone, clone)
	}
	if err == nil {
		err = d.forget(ctx)
	}
	if err != nil {
		return Removed{}, o.unfinished(clone, err)
	}
	return Removed{Name: clone.Name, Clone: true}, nil
}

// removePool retires the identity that all of a pool's clones share.
func (o *Operator) removePool(ctx context.Context, pool fleet.Node) error {
	r, err := o.prepareRemoval(ctx, pool)
	if err != nil {
		return err
	}
	r.target.Node = pool
	if err := o.Fleet.FindClones(ctx); err != nil {
		return fmt.Errorf("cannot remove %s: %w", pool, err)
	}
	clones := o.Fleet.Clones(pool.Name)
	if i := slices.IndexFunc(clones, func(n fleet.Node) bool { return n.Generation > pool.Generation }); i >= 0 {
		return fmt.Errorf("%s runs generation %d of its pool's identity, and the lock file knows only %d; get the newest lock file", clones[i], clones[i].Generation, pool.Generation)
	}
	d, err := o.prepareDismissal(ctx, "the pool "+pool.Name, clones)
	if err != nil {
		return err
	}
	if err := d.ask(ctx, fmt.Sprintf("deletes the Nodes of its clones (%d), and makes its present config useless for good", len(clones))); err != nil {
		return err
	}
	if err := d.drain(ctx); err != nil {
		return d.giveUp(ctx, err)
	}

	o.say("retiring the identity of %s", pool)
	if doubt, err := r.send(ctx, r.request); err != nil && !doubt {
		return d.giveUp(ctx, err)
	} else if err != nil {
		return o.unfinished(pool, err)
	}
	// A clone that is off, or has enrolled just now, is told by a control plane, which also forgets it.
	o.hand(ctx, r.request.Tombstone, slices.Concat(r.others, d.clones).Where(fleet.Answer.Answered).Nodes())
	if err := o.wipe(ctx, r.request.Tombstone, d.clones.Nodes()...); err != nil {
		return o.unfinished(pool, err)
	}
	if err := d.forget(ctx); err != nil {
		return o.unfinished(pool, err)
	}
	if err := o.Lock.RecordRemoval(pool.Name, pool.Generation); err != nil {
		return o.unfinished(pool, err)
	}
	return nil
}
