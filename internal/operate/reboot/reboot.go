package reboot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// Reboot drains and reboots the nodes in turn, or every node and clone if there are none. Of those,
// it passes over the ones that do not answer, and fails for them at the end. With ifNeeded it takes only those
// that an update has left due for it.
func (o *Operator) Reboot(ctx context.Context, nodes []fleet.Node, ifNeeded bool) error {
	restarts, silent, answers, err := o.targets(ctx, nodes)
	if err != nil {
		return err
	}
	if ifNeeded {
		if err := knowSystems(restarts, answers); err != nil {
			return err
		}
		restarts = slices.DeleteFunc(restarts, func(r *restart) bool { return answers.Of(r.node).Status.System.RebootDue == "" })
		if len(restarts) == 0 {
			fmt.Fprintln(o.Results, "No node that answers needs a reboot.")
		}
	}
	if err := o.reviewDue(ctx, restarts, answers, len(nodes) > 0); err != nil {
		return err
	}
	if len(restarts) > 0 {
		if err := o.reviewAll(ctx, restarts, answers); err != nil {
			return err
		}
		if err := o.Confirm(fmt.Sprintf("Drain and reboot %s%s?", fleet.Names(restarts), o.pace(restarts))); err != nil {
			return err
		}
		if err := o.restartAll(ctx, restarts, "rebooted"); err != nil {
			return err
		}
	}
	if len(silent) > 0 {
		return fmt.Errorf("not rebooted, for want of an answer: %s", fleet.Names(silent))
	}
	return nil
}

// reviewDue keeps an update that has harmed one node from taking effect on others, unless those were named.
func (o *Operator) reviewDue(ctx context.Context, restarts []*restart, answers fleet.Answers, named bool) error {
	due := slices.DeleteFunc(slices.Clone(restarts), func(r *restart) bool {
		system := answers.Of(r.node).Status.System
		return system == nil || system.RebootDue == ""
	})
	if len(due) == 0 {
		return nil
	}
	stop, err := o.patchStop(ctx, answers)
	if !stop.Stopped() {
		return err
	}
	risk := fmt.Sprintf("%s, and a reboot brings an update into effect on %s", stop, fleet.Names(due))
	if !named {
		return fmt.Errorf("%s; nothing was changed, so name the nodes to reboot them all the same", risk)
	}
	o.say("warning: %s", risk)
	return nil
}

// targets returns the nodes in the order of their turns, or every node and clone if there are none. Only of those may some be silent.
func (o *Operator) targets(ctx context.Context, nodes []fleet.Node) (restarts []*restart, silent, answers fleet.Answers, err error) {
	named := len(nodes) > 0
	if !named {
		if err := o.Fleet.FindClones(ctx); err != nil {
			return nil, nil, nil, fmt.Errorf("%w; name the nodes", err)
		}
		nodes = o.Fleet.Where(func(n fleet.Node) bool { return !n.Undeclared && !n.Removed })
	}
	answers = o.survey(ctx, nodes...)
	for _, a := range inOrder(answers.Where(func(a fleet.Answer) bool { return among(nodes, a.Node) })) {
		if !a.Answered() && !named {
			o.say("passing over %v", fleet.Explain(a.Node, a.Err))
			if !a.Gone() {
				silent = append(silent, a)
			}
			continue
		}
		if err := o.notArmed(a.Node); err != nil {
			return nil, nil, nil, err
		}
		restarts = append(restarts, &restart{Operator: o, node: a.Node})
	}
	return restarts, silent, answers, nil
}

func (o *Operator) notArmed(node fleet.Node) error {
	armed, err := o.Armings.Get(node.Name)
	if err == nil && armed.Pending(time.Now()) {
		return fmt.Errorf("%s is armed, so a reboot would wipe it; run `rekindle reimage --cancel %[1]s` first", node)
	}
	return err
}

// knowSystems refuses nodes that cannot say what they run.
func knowSystems(restarts []*restart, answers fleet.Answers) error {
	for _, r := range restarts {
		switch a := answers.Of(r.node); {
		case !a.Answered():
			return fleet.Explain(r.node, a.Err)
		case a.Status.System == nil:
			return fmt.Errorf("the firstboot of %s is too old for this; run `rekindle apply` first", r.node)
		}
	}
	return nil
}

func (o *Operator) reviewAll(ctx context.Context, restarts []*restart, answers fleet.Answers) error {
	if err := o.review(ctx, restarts, answers); err != nil {
		return err
	}
	return o.reviewData(ctx, restarts, nil, answers)
}

func (o *Operator) pace(restarts []*restart) string {
	switch {
	case len(restarts) < 2:
		return ""
	case o.Parallel > 1:
		return fmt.Sprintf(", with up to %d workers at a time", o.Parallel)
	}
	return ", one at a time"
}
