package repair

import (
	"context"
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Reset returns a node to blank, from where it joins again by itself.
func (o *Operator) Reset(ctx context.Context, node fleet.Node) (nodeapi.Aside, error) {
	asked := o.Fleet.Where(func(n fleet.Node) bool { return n.Name == node.Name || node.Has(pki.Etcd) && n.Has(pki.Etcd) })
	answers := o.Fleet.Survey(ctx, asked)
	if err := mayReset(node, answers); err != nil {
		return nodeapi.Aside{}, err
	}
	switch state := answers.Of(node).Etcd(); state.Holds {
	case nodeapi.HoldsForeignData:
		o.say("%s holds etcd data that was made under another CA. It will be moved aside, within %s.", node, plan.EtcdDir)
	case nodeapi.HoldsData, nodeapi.HoldsDecision:
		o.say("The etcd data of %s (%s) will be moved aside, within %s. It will copy the others' and vote again.", node, revision(state), plan.EtcdDir)
	default:
		o.say("%s holds no etcd data.", node)
	}
	o.say("It will forget the cluster and enrol again.")
	if err := o.Confirm("Reset " + node.Name + "?"); err != nil {
		return nodeapi.Aside{}, err
	}

	// The question may have stood for long, and the node checks only while its own member has quorum.
	if err := mayReset(node, o.Fleet.Survey(ctx, answers.Where(fleet.Answer.Answered).Nodes())); err != nil {
		return nodeapi.Aside{}, err
	}
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	aside, err := o.Fleet.Client(node).Reset(ctx)
	return aside, fleet.Explain(node, err)
}

// mayReset allows a reset only if the cluster can do without the node's data.
func mayReset(node fleet.Node, answers fleet.Answers) error {
	target := answers.Of(node)
	state := target.Etcd()
	switch {
	case !target.Answered():
		return fmt.Errorf("cannot reset %w", fleet.Explain(node, target.Err))
	case target.Removed() && node.Pool != "":
		return fmt.Errorf("%s was removed, and a reset does not undo that; reimage it", node)
	case target.Removed():
		return fmt.Errorf("%s was removed, and a reset does not undo that; run `rekindle generate` and reimage it", node)
	case !target.Status.Has(pki.Etcd):
		return nil
	case target.Misses(nodeapi.StepAddress):
		return cannotStart(target)
	case state.Holds == "":
		return fmt.Errorf("%s does not know yet what etcd data it holds: it is %s", node, target.Wait())
	}

	_, err := answers.Spare(node, quorum.Reset)
	return err
}

func holdsData(a fleet.Answer) bool { return a.Etcd().Holds == nodeapi.HoldsData }

func revision(state nodeapi.EtcdState) string {
	if state.Revision == 0 {
		return "revision unknown"
	}
	return fmt.Sprintf("revision %d", state.Revision)
}
