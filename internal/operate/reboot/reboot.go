package reboot

import (
	"context"
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// Reboot drains and reboots the nodes in turn, or every node and clone if there are none. Of those,
// it passes over the ones that do not answer, and fails for them at the end.
func (o *Operator) Reboot(ctx context.Context, nodes []fleet.Node) error {
	named := len(nodes) > 0
	if !named {
		if err := o.Fleet.FindClones(ctx); err != nil {
			return fmt.Errorf("%w; name the nodes to reboot", err)
		}
		nodes = o.Fleet.Where(func(n fleet.Node) bool { return !n.Undeclared && !n.Removed })
	}
	answers := o.survey(ctx, nodes...)
	var restarts []*restart
	var silent fleet.Answers
	for _, a := range inOrder(answers.Where(func(a fleet.Answer) bool { return among(nodes, a.Node) })) {
		if !a.Answered() && !named {
			o.say("passing over %v", fleet.Explain(a.Node, a.Err))
			if !a.Gone() {
				silent = append(silent, a)
			}
			continue
		}
		if armed, err := o.Armings.Get(a.Node.Name); err != nil {
			return err
		} else if armed.Pending(time.Now()) {
			return fmt.Errorf("%s is armed, so a reboot would wipe it; run `rekindle reimage --cancel %[1]s` first", a)
		}
		restarts = append(restarts, &restart{Operator: o, node: a.Node})
	}
	if len(restarts) > 0 {
		if err := o.review(ctx, restarts, answers); err != nil {
			return err
		}
		if err := o.reviewData(ctx, restarts, nil, answers); err != nil {
			return err
		}
		if err := o.Confirm(fmt.Sprintf("Drain and reboot %s%s?", fleet.Names(restarts), oneAtATime(restarts))); err != nil {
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

func oneAtATime(restarts []*restart) string {
	if len(restarts) > 1 {
		return ", one at a time"
	}
	return ""
}
