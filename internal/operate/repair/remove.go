package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/localdata"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// removalTimeout covers an election, which the removal of a leader brings about.
const removalTimeout = 20 * time.Second

// removal is one run of Remove.
type removal struct {
	*Operator
	target  fleet.Answer
	request nodeapi.Removal
	// others are the other etcd and control-plane nodes, and voters those that can do the removal.
	others, voters fleet.Answers
	node           drain.Node
	// via has a ready API server.
	via fleet.Node
}

// Removed describes a node that is no longer in the cluster.
type Removed struct {
	Name string
	// Declared is true while the cluster file still has it.
	Declared bool
	// Named is true if the other nodes' configs name it, as they do each control-plane and etcd node.
	Named bool
	// Earlier is true if an earlier run had finished the job.
	Earlier bool
	// Clone is true for one clone of a pool, of which no file knows.
	Clone bool
}

// Remove retires a node, dead or alive: it drains it, takes it out of etcd and Kubernetes, and
// leaves a tombstone for its identity. The name may be a clone's or a pool's.
func (o *Operator) Remove(ctx context.Context, name string) (Removed, error) {
	if pool, isPool := o.Fleet.Pool(name); isPool {
		removed := Removed{Name: pool.Name, Declared: !pool.Undeclared, Earlier: pool.Removed}
		if pool.Removed {
			return removed, o.tooLateToWipe(pool.Name)
		}
		return removed, o.removePool(ctx, pool)
	}
	node, err := o.Fleet.Find(ctx, name)
	if err == nil && node.Pool != "" {
		return o.removeClone(ctx, node)
	}
	if err != nil && o.Fleet.CouldBeClone(name) && o.Fleet.Census.Err == nil {
		return Removed{}, fmt.Errorf("no clone is enrolled as %s, so there is nothing to remove", name)
	}
	if err != nil {
		name = strings.ToLower(name)
		if slices.ContainsFunc(o.Lock.Tombstones(), func(t plan.Tombstone) bool { return t.Name == name }) {
			return Removed{Name: name, Earlier: true}, o.tooLateToWipe(name)
		}
		return Removed{}, err
	}
	if !node.Removed {
		err = o.remove(ctx, node)
	} else if o.Wipe {
		err = o.wipeRemoved(ctx, node)
	}
	return Removed{Name: node.Name, Declared: !node.Undeclared, Named: node.Has(pki.ControlPlane) || node.Has(pki.Etcd), Earlier: node.Removed}, err
}

func (o *Operator) remove(ctx context.Context, node fleet.Node) error {
	r, err := o.prepareRemoval(ctx, node)
	if err != nil {
		return err
	}
	if err := o.mayWipe(r.target); err != nil {
		return err
	}
	if err := r.ask(ctx); err != nil {
		return err
	}
	if err := r.drain(ctx); err != nil {
		return r.giveUp(ctx, err)
	}

	o.say("retiring the identity of %s", node)
	if doubt, err := r.send(ctx, r.request); err != nil && !doubt {
		return r.giveUp(ctx, err)
	} else if err != nil {
		return o.unfinished(node, err)
	}
	holders := r.others.Where(fleet.Answer.Answered).Nodes()
	if r.target.Answered() {
		holders = append(holders, node)
	}
	o.hand(ctx, r.request.Tombstone, holders)

	o.say("deleting the Node %s", node)
	if err := o.persist(ctx, "removing "+node.Name, r.node.Delete); err != nil {
		return o.unfinished(node, err)
	}
	if err := o.wipe(ctx, r.request.Tombstone, node); err != nil {
		return o.unfinished(node, err)
	}
	// Last, since the lock file may be all that still knows the node.
	if err := o.Lock.RecordRemoval(node.Name, node.Generation); err != nil {
		return o.unfinished(node, err)
	}
	return nil
}

func (o *Operator) unfinished(node fleet.Node, err error) error {
	command := "rekindle remove " + node.Name
	if o.Wipe {
		command += " --wipe"
	}
	return fmt.Errorf("%w; the removal may be half done: run `%s` again", err, command)
}

// prepareRemoval makes every check that can be made without changing anything.
func (o *Operator) prepareRemoval(ctx context.Context, node fleet.Node) (*removal, error) {
	for _, role := range []pki.Role{pki.ControlPlane, pki.Etcd} {
		others := o.Fleet.Where(func(n fleet.Node) bool { return n.Has(role) && !n.Removed && n.Name != node.Name })
		if node.Has(role) && len(others) == 0 {
			return nil, fmt.Errorf("%s is the last %s node; add another first, and wait until it has joined", node, role)
		}
	}
	answers := o.Fleet.Survey(ctx, o.Fleet.Where(func(n fleet.Node) bool {
		return n.Name == node.Name || n.Has(pki.Etcd) || n.Has(pki.ControlPlane)
	}))
	r := &removal{
		Operator: o, target: answers.Of(node),
		others: answers.Where(func(a fleet.Answer) bool { return a.Node.Name != node.Name }),
	}
	if r.target.Answered() && r.target.Status.Generation > node.Generation {
		return nil, fmt.Errorf("%s runs generation %d of its identity, and the lock file knows only %d; get the newest lock file", node, r.target.Status.Generation, node.Generation)
	}
	if r.voters = r.others.Voters(); len(r.voters) == 0 {
		return nil, fmt.Errorf("cannot remove %s: no other etcd node has quorum; `rekindle status` says why, and `rekindle recover` brings back a quorum that is lost for good", node)
	}
	planes := r.others.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		return nil, fmt.Errorf("cannot remove %s: no other control-plane node has a ready API server; `rekindle status` says why", node)
	}

	var err error
	if r.request.Tombstone, err = plan.Sign(o.Fleet.Root, plan.Tombstone{Name: node.Name, Generation: node.Generation}); err != nil {
		return nil, err
	}
	// An address that has passed to another node must not be used to find a member.
	heirs := o.Fleet.Where(func(n fleet.Node) bool { return n.Address == node.Address && n.Name != node.Name })
	if len(heirs) == 0 && r.target.Reach != fleet.Misplaced {
		r.request.Peer = node.Peer()
	}
	trial := r.request
	trial.DryRun = true
	if _, err := r.send(ctx, trial); err != nil {
		return nil, err
	}

	r.via, r.node = planes[0].Node, drain.Node{Name: node.Name, Reason: drain.ForRemoval, EvictBare: o.DeleteLocalData}
	r.node.Gone = r.target.Removed() || slices.Contains([]fleet.Reach{fleet.Off, fleet.Foreign, fleet.Misplaced}, r.target.Reach)
	r.node.API, err = o.Fleet.Kubernetes(r.via)
	return r, err
}

func (r *removal) ask(ctx context.Context) error {
	node := r.target.Node
	found, err := r.atStake(ctx, r.via, node)
	if err != nil {
		return err
	}
	if !r.target.Answered() {
		r.say("%s does not answer: %v", node.Peer(), r.target.Err)
	}
	r.say("Removing %s evicts its pods (%d), deletes its Node, and makes its present config useless for good.", node, len(found.Pods))
	if node.Has(pki.Etcd) {
		left := slices.DeleteFunc(quorum.Voters(r.voters[0].Etcd()), func(m plan.Peer) bool { return m.Name == node.Name })
		r.say("etcd's voters will be %s; %d of them can then fail.", fleet.Names(left), (len(left)-1)/2)
	}
	return r.confirmRemoval(node.Name, found)
}

// atStake counts the nodes as wiped, since only a reimage makes a removed machine of use again.
func (o *Operator) atStake(ctx context.Context, via fleet.Node, nodes ...fleet.Node) (localdata.Findings, error) {
	var sites []localdata.Site
	for _, node := range nodes {
		sites = append(sites, localdata.Site{Node: node, Drained: true, Wiped: true})
	}
	return localdata.Find(ctx, o.Fleet, via, sites)
}

func (o *Operator) confirmRemoval(name string, found localdata.Findings) error {
	for _, sentence := range found.Sentences() {
		o.say("%s", sentence)
	}
	if err := found.Refusal(o.DeleteLocalData); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return o.Confirm("Remove " + name + "?")
}

func (r *removal) drain(ctx context.Context) error {
	ctx, cancel := fleet.Within(ctx, r.Timeout)
	defer cancel()
	r.say("draining %s", r.node.Name)
	if err := r.node.Cordon(ctx); err != nil {
		return err
	}
	return r.node.Evict(ctx, func(obstacle string) { r.say("waiting for %s", obstacle) })
}

// send has the voters try the request in turn. After a failure, doubt says whether it may have
// taken effect all the same.
func (r *removal) send(ctx context.Context, request nodeapi.Removal) (doubt bool, err error) {
	tries := 0
	err = r.persist(ctx, "removing "+r.target.Node.Name, func(ctx context.Context) error {
		voter := r.voters[tries%len(r.voters)].Node
		tries++
		ctx, cancel := context.WithTimeout(ctx, removalTimeout)
		defer cancel()
		err := r.Fleet.Client(voter).Remove(ctx, request)
		doubt = doubt || !nodeapi.IsCode(err, nodeapi.CodeRefused)
		return fleet.Explain(voter, err)
	})
	return doubt, err
}

// giveUp puts the node back in service, also after an interrupt.
func (r *removal) giveUp(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fleet.CallTimeout)
	defer cancel()
	if err := r.node.Uncordon(ctx); err != nil {
		return errors.Join(cause, fmt.Errorf("%w; run `kubectl uncordon %s`", err, r.node.Name))
	}
	return fmt.Errorf("%w; %s stays in the cluster", cause, r.node.Name)
}
