package repair

import (
	"context"
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// mayWipe refuses before anything has changed, since a machine that was removed is easily forgotten.
func (o *Operator) mayWipe(machines ...fleet.Answer) error {
	if !o.Wipe {
		return nil
	}
	for _, a := range machines {
		if !a.Answered() {
			return fmt.Errorf("nothing was changed, since only a machine that answers can be wiped: %w\nor leave --wipe out, and erase its disks yourself", fleet.Explain(a.Node, a.Err))
		}
	}
	o.say("--wipe erases the keys, etcd's data and snapshots, the pods' data and ALL that is on the declared disks of %s.", fleet.Names(machines))
	return nil
}

func (o *Operator) wipe(ctx context.Context, tombstone plan.Signed[plan.Tombstone], machines ...fleet.Node) error {
	if !o.Wipe {
		return nil
	}
	for _, node := range machines {
		o.say("wiping %s", node)
		if err := o.persist(ctx, "wiping "+node.Name, func(ctx context.Context) error {
			if err := o.Fleet.Client(node).Tombstone(ctx, tombstone); err != nil {
				return fleet.Explain(node, err)
			}
			wiped, err := o.Fleet.Client(node).Wipe(ctx)
			for _, left := range wiped.Left {
				o.say("warning: %s has not erased %s", node, left)
			}
			return fleet.Explain(node, err)
		}); err != nil {
			return err
		}
	}
	return nil
}

// wipeRemoved is for a node that an earlier command has removed, and that the cluster file still declares.
func (o *Operator) wipeRemoved(ctx context.Context, node fleet.Node) error {
	a := o.Fleet.Survey(ctx, []fleet.Node{node})[0]
	if err := o.mayWipe(a); err != nil {
		return err
	}
	// The generation in the fleet is the next one.
	tombstone, err := plan.Sign(o.Fleet.Root, plan.Tombstone{Name: node.Name, Generation: node.Generation - 1})
	if err == nil {
		err = o.Confirm("Wipe " + node.Name + "?")
	}
	if err != nil {
		return err
	}
	return o.wipe(ctx, tombstone, node)
}

// tooLateToWipe is for a name that nothing leads from to a machine any more.
func (o *Operator) tooLateToWipe(name string) error {
	if !o.Wipe {
		return nil
	}
	return fmt.Errorf("%s was already removed, and nothing was wiped; declare a node again with its address and repeat this, or erase the disks yourself", name)
}
