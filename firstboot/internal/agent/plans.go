package agent

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Guard sees the trial of a new plan to its end.
func Guard(ctx context.Context) error {
	c, err := loadConfig()
	if err == nil {
		err = c.resolve()
	}
	if err != nil {
		return err
	}
	name := c.plan.Node.Name
	// By its owner's name alone, since a clone may be given another address in this boot.
	client := nodeapi.NewClient(c.credentials, plan.Peer{Name: c.plan.Node.Owner().Name, Address: loopback}, nil)
	guard := trial.Guard{Store: c.store, System: trial.Machine{Manager: &units.Manager{Node: name}}, Status: client.Status, Node: name}
	return guard.Run(ctx)
}

// begin replaces the embedded plan with the one that this run is for.
func (c *config) begin(ctx context.Context) (err error) {
	if c.running, err = c.store.Begin(ctx); err != nil {
		return err
	}
	c.plan, c.serial = c.running.Plan, c.running.Ref.Serial
	return nil
}

func (a *agent) newPlans() error {
	a.plans = &trial.Node{
		Store: a.store, Running: a.running, Self: a.plan.Node.Peer(), System: trial.Machine{Manager: a.units}, Peers: a.peers,
		Steps: a.board.Steps, Keepers: a.keepers, Holders: func() []artifacts.Holder { return a.holders(a.controlPlanes()) },
	}
	a.installer.AskHolders(func() []artifacts.Holder {
		if a.running == a.store.Embedded {
			// A first boot must not wait for control planes that are off.
			return a.holders(a.follower.Picture.Get().Ready())
		}
		return a.plans.Holders()
	})
	state, err := a.plans.Load()
	a.trying = state.Trial != nil && !slices.Contains(state.Trial.Excused, nodeapi.StepAPIServer)
	return err
}

// planStep asks a worker's cluster only once that has a ready API server. Until then the worker has
// nothing to start, and a thousand of them would keep the control plane from starting.
func (a *agent) planStep() steps.Step {
	return steps.Step{
		Name: nodeapi.StepPlan, For: "the cluster to say which plan it runs", Every: time.Hour, Wake: &a.follower.Picture.Signal,
		Check: func(ctx context.Context) error {
			if picture := a.follower.Picture.Get(); !a.plans.Decided() && a.keeper == nil && len(picture.Ready()) == 0 {
				return picture.Explain()
			}
			return a.plans.Decide(ctx)
		},
	}
}

// controlPlanes returns all that are known, those that are ready first.
func (a *agent) controlPlanes() []plan.Peer {
	picture := a.follower.Picture.Get()
	all := picture.Ready()
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, source := range picture.Sources {
		if !slices.Contains(all, source.Peer) {
			all = append(all, source.Peer)
		}
	}
	return all
}

func (a *agent) others(peers []plan.Peer) []plan.Peer {
	return slices.DeleteFunc(peers, func(p plan.Peer) bool { return p.Address == a.plan.Node.Peer().Address })
}

// keepers spreads the workers over the ready control planes: one answer is enough.
func (a *agent) keepers() [][]plan.Peer {
	controlPlanes := a.others(a.controlPlanes())
	all := a.others(plan.MergePeers(controlPlanes, a.follower.Etcd(), a.heardOf()))
	if a.keeper != nil || len(controlPlanes) == 0 {
		return [][]plan.Peer{all}
	}
	first := controlPlanes[0]
	return [][]plan.Peer{{first}, slices.DeleteFunc(all, func(p plan.Peer) bool { return p.Address == first.Address })}
}

// heardOf returns the members that an outdated config does not list.
func (a *agent) heardOf() []plan.Peer {
	if a.member == nil {
		return nil
	}
	return a.member.Asked.Get()
}

func (a *agent) holders(peers []plan.Peer) (holders []artifacts.Holder) {
	for _, peer := range peers {
		holders = append(holders, artifacts.Holder{Name: peer.Name, Read: a.peers.Client(plan.Peer{Address: peer.Address}).Artifact})
	}
	return holders
}

// leave sends the clients of an API server elsewhere before a change stops it or its etcd. Its step
// begins only after the change, and is what makes it ready again.
func (c *controlPlane) leave(ctx context.Context) {
	if state := c.serving.Get(); state.ready {
		state.ready = false
		c.serving.Set(state)
		if len(c.plan.Cluster.ControlPlanes) > 1 {
			select {
			case <-ctx.Done():
			case <-time.After(leaveFor):
			}
		}
	}
}

func describePlan(p nodeapi.PlanStatus) string {
	line := fmt.Sprintf("runs plan %d", p.Good.Serial)
	if p.Why != "" {
		line += " because " + p.Why
	}
	if !p.Trial.IsZero() {
		line += fmt.Sprintf("; is trying plan %d", p.Trial.Serial)
	}
	if p.Failure.Error != "" {
		line += "; " + p.Failure.Account()
	}
	return line
}
