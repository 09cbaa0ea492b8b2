package repair

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// explainAfter is how long a node may stay at one stage before its wait is shown. Sooner, that is
// often from before it noticed, and advises the very recovery that is running.
const explainAfter = 20 * time.Second

// settle waits until the new cluster has quorum and every etcd node that can join it votes.
func (o *Operator) settle(ctx context.Context, epoch plan.Epoch, answers fleet.Answers) (Recovered, error) {
	// The recovered data may be older than a removal.
	keepers := answers.Where(func(a fleet.Answer) bool {
		return a.Answered() && (a.Node.Has(pki.Etcd) || a.Node.Has(pki.ControlPlane))
	})
	for _, tombstone := range o.Lock.Tombstones() {
		signed, err := plan.Sign(o.Fleet.Root, tombstone)
		if err != nil {
			return Recovered{}, err
		}
		o.hand(ctx, signed, keepers.Nodes())
	}

	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	expected := etcdNodes(answers).Where(canJoin).Nodes()
	stages, since := map[string]string{}, map[string]time.Time{}
	pending := []string{"the etcd nodes have not answered"}
	for {
		round := o.Fleet.Survey(ctx, expected)
		if fleet.Ended(ctx) {
			return Recovered{}, fmt.Errorf("%w: %s; the nodes carry on by themselves, and `rekindle wait` follows them", context.Cause(ctx), strings.Join(pending, ", and "))
		}
		// A blank node learns only from the new cluster that its config is of no use.
		outdated := func(a fleet.Answer) bool { return !holdsData(a) && a.Wait().For == nodeapi.ForNewConfig }
		pending = nil
		for _, a := range round.Where(func(a fleet.Answer) bool { return !outdated(a) }) {
			stage, wait := stageOf(a, epoch)
			if wait != "" {
				pending = append(pending, wait)
			}
			if name := a.Node.Name; stages[name] != stage {
				stages[name], since[name] = stage, time.Now()
				o.say("%s: %s", a, stage)
			} else if wait != "" && time.Since(since[name]) > explainAfter {
				since[name] = time.Now()
				o.say("%s", wait)
			}
		}
		if len(pending) == 0 {
			missing := etcdNodes(answers).Where(func(a fleet.Answer) bool { return !canJoin(a) && !a.Node.Undeclared && !a.Node.Removed })
			return Recovered{Epoch: epoch, Voters: round.Where(fleet.Answer.Votes).Nodes(), Missing: append(missing, round.Where(outdated)...).Nodes()}, nil
		}
		fleet.Pause(ctx, retryPause)
	}
}

// stageOf says how far a node is on its way into an epoch's cluster, and what it waits for unless
// it votes there.
func stageOf(a fleet.Answer, epoch plan.Epoch) (stage, wait string) {
	state, why := a.Etcd(), a.Wait()
	if a.Answered() && (why.For == "" || a.Done(nodeapi.StepEtcd)) {
		why = nodeapi.Wait{For: "its member to join the new cluster"}
	}
	wait = a.Node.Name + " is " + why.String()
	switch {
	case state.Cluster == epoch.Cluster && a.Votes():
		return "votes", ""
	case state.Cluster == epoch.Cluster:
		return "starting in the new cluster", wait
	case state.Cluster != "":
		return "still in the old cluster", wait
	default:
		return cmp.Or(string(status.RoleOf(state)), string(a.Reach)), wait
	}
}
