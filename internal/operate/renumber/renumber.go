// Package renumber brings a cluster to the addresses in its cluster file, with its machines' disks. Each run
// does what can be done with the machines where they are, so it can be run before they move, and again after.
package renumber

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/repair"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

// electionTime is how long members that have moved get to regain quorum through one that has not.
const electionTime = 10 * time.Second

// Operator renumbers one cluster.
type Operator struct {
	*repair.Operator
	Workspace *workspace.Workspace
	// Inputs needs Firstboot and Version.
	Inputs generator.Inputs
}

// Outcome is what a run has done.
type Outcome struct {
	// Moved have taken their new plans, and Behind keep their address and need `rekindle apply` for theirs.
	Moved, Behind []fleet.Node
	// Recovered is true if etcd was started anew from a member's data.
	Recovered bool
}

// Renumber fails unless every declared node answers at its address, and etcd has quorum.
func (o *Operator) Renumber(ctx context.Context) (result Outcome, err error) {
	out, err := o.generate()
	if err != nil {
		return result, err
	}
	moving := o.moving()
	if err := o.checkAddresses(moving); err != nil {
		return result, err
	}
	old := o.Fleet.Of(append(o.Fleet.Where(func(n fleet.Node) bool { return !among(moving, n) }), moving...))
	defer old.Close()
	var before fleet.Answers
	var asking sync.WaitGroup
	asking.Go(func() {
		before = old.Survey(ctx, old.Where(func(n fleet.Node) bool { return among(moving, n) || len(moving) > 0 && n.Has(pki.Etcd) }))
	})
	answers := o.Fleet.Survey(ctx, o.Fleet.Declared())
	asking.Wait()
	// A refusal is worth most while the machines have yet to move.
	if _, err := o.sortOut(ctx, old, before, out); err != nil {
		return result, err
	}
	if result, err = o.sortOut(ctx, o.Fleet, answers, out); err != nil {
		return result, err
	}
	for _, node := range result.Moved {
		if err := o.move(ctx, node, out, true); err != nil {
			return result, fmt.Errorf("%w; nothing was changed", err)
		}
	}
	if len(moving) > 0 || len(result.Moved) > 0 {
		if err := o.begin(ctx, old, before, moving, result.Moved, out); err != nil {
			return result, err
		}
	}
	for _, node := range result.Moved {
		if err := o.move(ctx, node, out, false); err != nil {
			return result, fmt.Errorf("%w; it is safe to run this command again", err)
		}
		o.say("%s has the plan for %s", node, node.Address)
	}
	silent := answers.Where(func(a fleet.Answer) bool { return !a.Answered() && !a.Node.Removed })
	if !slices.ContainsFunc(silent, func(a fleet.Answer) bool { return a.Node.Has(pki.Etcd) }) {
		if result.Recovered, err = o.regainQuorum(ctx); err != nil {
			return result, err
		}
	}
	if len(silent) > 0 {
		return result, fmt.Errorf("no answer from %s at the address in the cluster file; move each machine there, and run this command again. "+
			"A reimage is the other way, and erases etcd's data unless that is on an etcdDisk", fleet.Names(silent))
	}
	return result, o.Workspace.RecordArrival()
}

func among(nodes []fleet.Node, node fleet.Node) bool {
	return slices.ContainsFunc(nodes, func(n fleet.Node) bool { return n.Name == node.Name })
}

// generate lets the etcd nodes keep their places in the lock file by their names.
func (o *Operator) generate() (*generator.Output, error) {
	if err := errors.Join(o.Workspace.CheckRecipients(), o.Workspace.CheckLock()); err != nil {
		return nil, err
	}
	in := o.Inputs
	in.Secrets, in.Lock = o.Workspace.Secrets, o.Workspace.Lock.Clone()
	for _, node := range o.Fleet.Declared() {
		if in.Lock.Etcd[node.Name].IsValid() {
			in.Lock.Etcd[node.Name] = node.Address
		}
	}
	return generator.Generate(o.Workspace.Cluster, in)
}

// moving returns the nodes that have had another address, at that one.
func (o *Operator) moving() (nodes []fleet.Node) {
	for _, node := range o.Fleet.Declared() {
		locked := o.Workspace.Lock.Nodes[node.Name]
		if was := cmp.Or(locked.MovesFrom, locked.Address); was.IsValid() && was != node.Address {
			node.Address = was
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// checkAddresses refuses a swap among some members, since etcd gives none an address that another's entry has.
func (o *Operator) checkAddresses(moving []fleet.Node) error {
	members := o.members()
	if !slices.ContainsFunc(members, func(n fleet.Node) bool { return !among(moving, n) }) {
		return nil // their list is made anew
	}
	for _, node := range members {
		if i := slices.IndexFunc(moving, func(was fleet.Node) bool { return was.Has(pki.Etcd) && was.Address == node.Address }); i >= 0 {
			return fmt.Errorf("%s would take the address of %s, which etcd still has; move one after the other, by way of a free address", node, moving[i])
		}
	}
	return nil
}

func (o *Operator) members() []fleet.Node {
	return o.Fleet.Where(func(n fleet.Node) bool { return n.Has(pki.Etcd) && !n.Undeclared && !n.Removed })
}

func runsPlan(a fleet.Answer, out *generator.Output) bool {
	return a.Answered() && a.Status.Plan.Good.Hash == out.Lock.Nodes[a.Node.Name].Plan
}

// sortOut finds the nodes whose plan has another address, and fails unless each may take the new one.
func (o *Operator) sortOut(ctx context.Context, f *fleet.Fleet, answers fleet.Answers, out *generator.Output) (result Outcome, err error) {
	keys, err := generator.EncryptionConfig(o.Workspace.Secrets)
	if err != nil {
		return result, err
	}
	for _, a := range answers.Where(func(a fleet.Answer) bool { return a.Answered() && !a.Node.Undeclared && !runsPlan(a, out) }) {
		call, cancel := context.WithTimeout(ctx, 10*fleet.CallTimeout)
		sealed, err := f.Client(a.Node).RunningPlan(call)
		cancel()
		var from, to *plan.Opened
		if err == nil {
			from, err = plan.Open(f.Trust, sealed)
		}
		if err == nil {
			to, err = plan.Open(f.Trust, out.Plans[a.Node.Name])
		}
		if err != nil {
			return result, fmt.Errorf("reading the plan of %w; nothing was changed", fleet.Explain(a.Node, err))
		}
		if slices.Equal(from.Node.Addresses, to.Node.Addresses) {
			result.Behind = append(result.Behind, a.Node)
		} else if err := plan.CheckMove(from, to, keys); err != nil {
			return result, fmt.Errorf("%s: %w; nothing was changed", a, err)
		} else {
			result.Moved = append(result.Moved, a.Node)
		}
	}
	return result, nil
}

func (o *Operator) move(ctx context.Context, node fleet.Node, out *generator.Output, dryRun bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*fleet.CallTimeout)
	defer cancel()
	return fleet.Explain(node, o.Fleet.Client(node).Move(ctx, nodeapi.Move{SealedPlan: nodeapi.SealedPlan{Sealed: out.Plans[node.Name]}, DryRun: dryRun}))
}

// begin asks, saves a snapshot if etcd still runs at its old addresses, and writes the lock file.
func (o *Operator) begin(ctx context.Context, old *fleet.Fleet, before fleet.Answers, moving, moved []fleet.Node, out *generator.Output) error {
	for _, node := range moving {
		locked := out.Lock.Nodes[node.Name]
		locked.MovesFrom = node.Address
		out.Lock.Nodes[node.Name] = locked
		o.say("%s: %s -> %s", node, node.Address, locked.Address)
	}
	if len(moved) > 0 {
		o.say("The plans for the new addresses go to %s at once, without a trial.", fleet.Names(moved))
	}
	movesEtcd, saves := slices.ContainsFunc(moving, func(n fleet.Node) bool { return n.Has(pki.Etcd) }), len(before.Voters()) > 0
	if movesEtcd && !saves {
		o.say("No snapshot is saved, since etcd has no quorum at the old addresses.")
	}
	o.say("Never boot the new configs on other machines while these run: they would found a second cluster.")
	if err := o.Confirm("Renumber the cluster?"); err != nil {
		return err
	}
	if movesEtcd && saves {
		saved, err := snapshot.Keep(ctx, old, filepath.Join(o.Workspace.Dir, workspace.SnapshotsName))
		if err != nil {
			return fmt.Errorf("saving a snapshot first: %w; nothing was changed", err)
		}
		o.say("Saved a snapshot of etcd as %s. It lacks what is written from now on.", saved.Path)
	}
	return o.Workspace.RecordPlans(out.Lock)
}

// regainQuorum waits until every member runs at its new address, since only then can their data be compared.
func (o *Operator) regainQuorum(ctx context.Context) (recovered bool, err error) {
	waiting, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	for unready, last := time.Now(), "the etcd nodes have not answered"; ; fleet.Pause(waiting, time.Second) {
		answers := o.Fleet.Survey(waiting, o.members())
		if fleet.Ended(waiting) {
			return false, fmt.Errorf("%w; %s; it is safe to run this command again", context.Cause(waiting), last)
		}
		starting := answers.Where(func(a fleet.Answer) bool {
			s := a.Etcd()
			return s.Holds == "" || a.Misses(nodeapi.StepAddress) || a.Status.Serial != a.Status.Plan.Good.Serial || s.Holds == nodeapi.HoldsData && s.Revision == 0
		})
		hasQuorum, misplaced := len(answers.Voters()) > 0, answers.Renumbered()
		if len(starting) == 0 && hasQuorum {
			starting = misplaced
		}
		switch {
		case len(starting) > 0:
			unready, last = time.Now(), fmt.Sprintf("%s is %s", starting[0], starting[0].Wait())
		case hasQuorum:
			return false, nil
		case time.Since(unready) < electionTime:
		case len(misplaced) == 0:
			return false, errors.New("etcd has no quorum, and not because of its addresses; `rekindle status` says why")
		default:
			survivor, _ := answers.Survivor()
			_, err := o.RecoverFrom(ctx, answers.Of(fleet.Node{Identity: pki.Identity{Name: survivor.Name}}).Node)
			return err == nil, err
		}
	}
}

func (o *Operator) say(format string, args ...any) { fmt.Fprintf(o.Progress, format+"\n", args...) }
