package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

const (
	// offAfter is how long a node may be silent before it counts as off, and is skipped.
	offAfter = 5 * time.Second
	// brokenAfter is how long the rollout waits for an unhealthy node before it gives that its turn
	// anyway. The node may only be starting, and a trial demands no more health than it had before.
	brokenAfter = time.Minute
	// lostAfter is how long a node may be silent during its trial before the rollout gives up on it.
	// A node that could roll back would have done so by then.
	lostAfter = 5 * time.Minute
	// workerShare limits the workers that take turns at once to one in so many.
	workerShare = 10
	// maxWaits keeps the record within etcd's limit on a value when thousands of nodes wait.
	maxWaits = 100
)

// Decision is the next record, and what to do for it.
type Decision struct {
	// Commits come before the record is stored, so that a node which shows as current is committed.
	Commits []Commit
	Record  Record
	// The rest comes after, and is decided again until it has had its effect.
	Offer, Drain, Uncordon []string
	Tell                   map[string]nodeapi.Try
	// Snapshot names the first node that is asked to save one.
	Snapshot string
	// Busy is true while a node answers in its trial, which ends by itself.
	Busy bool
	// Awaited is the node that the record's wait is about, if it is about one.
	Awaited string
}

// Commit makes a plan its owner's committed one. From is the node that runs it, if one does.
type Commit struct {
	Owner string
	Plan  plan.Ref
	From  string
}

// Decide is the rule of a rollout. It does not know how long a wait has lasted, so it never stalls one.
func Decide(o Observation) Decision {
	d := Decision{Record: o.Record, Tell: map[string]nodeapi.Try{}, Commits: o.commits()}
	r := &d.Record
	if r.ID == 0 {
		return d
	}
	r.Nodes, r.Wait, r.Turns = nil, nodeapi.Wait{}, nil
	r.Proven, r.Cordoned = slices.Clone(r.Proven), slices.Clone(r.Cordoned)
	progress := map[string]nodeapi.Progress{}
	var listed, pending, applying []Node
	for _, n := range o.Nodes {
		if target, published := o.target(n); published {
			listed, progress[n.Peer.Name] = append(listed, n), d.assess(n, target)
		}
	}
	for _, turn := range o.Record.Turns {
		if n, known := o.named(turn.Node); known && progress[turn.Node].Name != "" {
			progress[turn.Node] = d.follow(o, n, turn, progress[turn.Node])
		}
	}
	for _, n := range listed {
		switch p := progress[n.Peer.Name]; p.Phase {
		case nodeapi.PhaseTrying, nodeapi.PhaseDraining, nodeapi.PhaseDownloading, nodeapi.PhaseWaiting:
			pending = append(pending, n)
		case nodeapi.PhaseApplying:
			applying = append(applying, n)
		}
	}
	switch {
	case r.State == nodeapi.RolloutStopped:
		d.Offer = nil
	case len(pending) > 0:
		d.advance(o, pending, progress)
	case len(applying) > 0:
		// They hold up no turn, since an add-on may need what the other nodes' plans bring.
		r.Wait = applying[0].applying()
	default:
		r.State = nodeapi.RolloutDone
		d.Commits = append(d.Commits, o.upgradesOfAbsent(progress)...)
	}
	waits := 0
	for _, n := range listed {
		p := progress[n.Peer.Name]
		if p.Wait.For != "" && !r.inTurn(p.Name) {
			if waits++; waits > maxWaits {
				p.Wait = nodeapi.Wait{}
			}
		}
		r.Nodes = append(r.Nodes, p)
	}
	d.Uncordon = slices.DeleteFunc(slices.Clone(r.Cordoned), r.inTurn)
	return d
}

func (r *Record) inTurn(name string) bool {
	return slices.ContainsFunc(r.Turns, func(t Turn) bool { return t.Node == name })
}

// assess says where a node stands, whether or not it has a turn. The first row that fits wins.
func (d *Decision) assess(n Node, target Entry) nodeapi.Progress {
	r, plans := &d.Record, n.plans()
	at := func(phase nodeapi.Phase, wait nodeapi.Wait) nodeapi.Progress {
		return nodeapi.Progress{Name: n.Peer.Name, Phase: phase, Serial: plans.Good.Serial, Wait: wait}
	}
	stop := func(failure nodeapi.Failure) nodeapi.Progress {
		if r.State != nodeapi.RolloutStopped {
			r.State, r.Failure = nodeapi.RolloutStopped, failure
		}
		return at(nodeapi.PhaseFailed, nodeapi.Wait{})
	}
	var none nodeapi.Wait
	change := plans.Offer.Change
	switch {
	case n.Status == nil && n.Silent < offAfter && r.State != nodeapi.RolloutDone:
		return at(nodeapi.PhaseWaiting, n.silence())
	case n.Status == nil:
		return at(nodeapi.PhaseSkipped, n.silence())
	case !plans.Trial.IsZero():
		d.Busy = true
		return at(nodeapi.PhaseTrying, n.trouble())
	case plans.Failure.Plan == target.Ref && plans.Failure.Rollout == r.ID:
		plans.Failure.Node = n.Peer.Name
		return stop(plans.Failure)
	case plans.Why == "":
		return at(nodeapi.PhaseSkipped, n.trouble())
	case plans.Good == target.Ref && r.State != nodeapi.RolloutDone && n.applying().For != "":
		return at(nodeapi.PhaseApplying, n.applying())
	case plans.Good == target.Ref, plans.Good.Serial > target.Serial:
		return at(nodeapi.PhaseCurrent, none)
	case plans.Good.Serial == target.Serial:
		return at(nodeapi.PhaseReimage, nodeapi.Wait{For: "a reimage or a later plan, since it runs another plan with the same serial"})
	case plans.Offer.Plan != target.Ref:
		d.Offer = append(d.Offer, n.Peer.Name)
		return at(nodeapi.PhaseDownloading, none)
	case change.Impossible != nil:
		return stop(nodeapi.Failure{Error: fmt.Sprintf("the plan of %s differs in what nothing can change: %s", n.Peer.Name, strings.Join(change.Impossible, ", "))})
	case change.Reimage != nil:
		return at(nodeapi.PhaseReimage, nodeapi.Wait{For: "a reimage, to change " + strings.Join(change.Reimage, ", ")})
	case !plans.Offer.Ready && plans.Offer.Wait.Error != "" && !n.sound() && n.Unwell >= brokenAfter:
		return at(nodeapi.PhaseSkipped, plans.Offer.Wait)
	case !plans.Offer.Ready:
		return at(nodeapi.PhaseDownloading, plans.Offer.Wait)
	}
	return at(nodeapi.PhaseWaiting, none)
}

// follow carries a turn on, or ends it.
func (d *Decision) follow(o Observation, n Node, turn Turn, p nodeapi.Progress) nodeapi.Progress {
	r := &d.Record
	proven := slices.Contains(r.Proven, turn.Kind)
	switch {
	case p.Phase == nodeapi.PhaseCurrent, p.Phase == nodeapi.PhaseApplying:
		if !proven && n.sound() {
			r.Proven = append(r.Proven, turn.Kind)
		}
		return p
	case p.Phase == nodeapi.PhaseTrying:
	case r.State == nodeapi.RolloutStopped:
		return p
	case n.Status == nil && turn.Draining && n.Silent >= offAfter, n.Status == nil && proven && n.Silent >= lostAfter:
		return p
	case n.Status == nil && turn.Draining:
		p.Phase = nodeapi.PhaseDraining
	case n.Status == nil:
		// It may be the change that has silenced it, so no other node gets that change.
		if p.Phase, p.Wait = nodeapi.PhaseTrying, (nodeapi.Wait{}); n.Silent >= 2*offAfter {
			p.Wait = n.silence()
			p.Wait.Remedy = "it goes back by itself if it can; to go on without it, run `rekindle apply` again"
		}
	case p.Phase != nodeapi.PhaseWaiting:
		return p // it has lost the offer, and gets another turn once it is ready again
	case turn.Draining:
		p.Phase, d.Drain = nodeapi.PhaseDraining, append(d.Drain, turn.Node)
	default:
		// A drain can take long, so what allowed the turn is checked again.
		if p.Wait, _ = o.unready(n, p); p.Wait.For != "" {
			return p
		}
		target, _ := o.target(n)
		p.Phase, d.Tell[turn.Node] = nodeapi.PhaseTrying, nodeapi.Try{Plan: target.Ref, Rollout: r.ID, LastMember: o.lastMember(n, target)}
	}
	r.Turns = append(r.Turns, turn)
	return p
}

// advance gives the turns that can be given, and says what the rollout waits for.
func (d *Decision) advance(o Observation, pending []Node, progress map[string]nodeapi.Progress) {
	r := &d.Record
	waitFor := func(name string, wait nodeapi.Wait) {
		if r.Wait.For == "" {
			r.Wait, d.Awaited = wait, name
		}
	}
	slices.SortStableFunc(pending, func(a, b Node) int { return cmp.Compare(a.tier(), b.tier()) })
	active, alone := 0, false
	for _, n := range pending {
		if p := progress[n.Peer.Name]; p.Phase == nodeapi.PhaseTrying || p.Phase == nodeapi.PhaseDraining {
			i := slices.IndexFunc(r.Turns, func(t Turn) bool { return t.Node == p.Name })
			active, alone = active+1, alone || n.tier() < 2 || i < 0 || !slices.Contains(r.Proven, r.Turns[i].Kind)
			waitFor(p.Name, turnWait(n, p))
		}
	}
	limit, open := max(1, len(o.Nodes)/workerShare), 2
	for _, n := range pending {
		p := progress[n.Peer.Name]
		if p.Phase == nodeapi.PhaseTrying || p.Phase == nodeapi.PhaseDraining {
			continue
		}
		if alone || active >= limit || n.tier() > open {
			return
		}
		if wait, holdsUp := o.unready(n, p); wait.For != "" {
			if waitFor(p.Name, wait); holdsUp {
				open = n.tier()
			}
			if p.Phase == nodeapi.PhaseWaiting {
				p.Wait = wait
				progress[p.Name] = p
			}
			continue
		}
		change := n.plans().Offer.Change
		if change.Snapshot && r.Snapshot.Path == "" {
			saver, _ := o.node(Node.canSave)
			d.Snapshot, d.Awaited, r.Wait = saver.Peer.Name, "", nodeapi.Wait{For: "a snapshot of etcd"}
			return
		}
		// Without its kubelet or the API, a node's pods cannot be moved, and the change may be the cure.
		turn := Turn{Node: p.Name, Kind: n.kind(), Draining: change.Drain && n.done(nodeapi.StepKubelet) && n.done(nodeapi.StepAPIAccess)}
		first := n.tier() < 2 || !slices.Contains(r.Proven, turn.Kind)
		if first && active > 0 {
			return
		}
		if p.Phase = nodeapi.PhaseTrying; turn.Draining {
			p.Phase = nodeapi.PhaseDraining
			r.Cordoned = append(slices.DeleteFunc(r.Cordoned, func(name string) bool { return name == p.Name }), p.Name)
		}
		r.Turns, progress[p.Name], active, alone = append(r.Turns, turn), p, active+1, first
		r.Wait, d.Awaited = turnWait(n, p), p.Name
	}
}

func turnWait(n Node, p nodeapi.Progress) nodeapi.Wait {
	if n.Status == nil && p.Wait.Remedy != "" {
		return p.Wait // it has gone silent in its trial
	}
	if p.Phase == nodeapi.PhaseDraining {
		return nodeapi.Wait{For: p.Name + " to be drained"}
	}
	return nodeapi.Wait{For: p.Name + " to be healthy on its new plan"}
}

// unready says why a node cannot have its turn now, and whether later tiers must wait for it.
func (o Observation) unready(n Node, p nodeapi.Progress) (wait nodeapi.Wait, holdsUp bool) {
	switch {
	case n.Status == nil:
		return n.silence(), true
	case p.Phase == nodeapi.PhaseDownloading:
		return nodeapi.Wait{For: p.Name + " to download what its plan needs", Error: p.Wait.Error, Remedy: p.Wait.Remedy, Progress: p.Wait.Progress}, true
	case !n.Status.Joined && n.Unwell < brokenAfter:
		return nodeapi.Wait{For: p.Name + " to be healthy", Error: n.trouble().String(), Remedy: "after a minute it takes its turn as it is"}, true
	}
	return o.obstacle(n), false
}

// obstacle says why the cluster cannot spare a node now, or cannot have it on its new release.
func (o Observation) obstacle(n Node) nodeapi.Wait {
	if refusal := o.spare(n); refusal != nil {
		return nodeapi.Wait{For: refusal.Lacks, Error: refusal.Cause, Remedy: refusal.Remedy}
	}
	target, _ := o.target(n)
	if old, found := o.node(func(other Node) bool {
		server := other.plans().Versions.APIServer
		return n.tier() > 0 && !server.IsZero() && server.CompareMinor(target.Versions.Kubelet) < 0 && other.done(nodeapi.StepAPIServer)
	}); found {
		return nodeapi.Wait{
			For: old.Peer.Name + " to be upgraded", Error: fmt.Sprintf("a kubelet of %s must not use its API server of %s", target.Versions.Kubelet, old.plans().Versions.APIServer),
		}
	}
	return nodeapi.Wait{}
}

// spare asks whether the cluster can do without what a node's change restarts.
func (o Observation) spare(n Node) *quorum.Refusal {
	absence := quorum.APIRestart
	if change := n.plans().Offer.Change; change.Restarts(plan.EtcdUnit) {
		absence = quorum.Restart
	} else if !change.Restarts(plan.APIServerUnit) {
		return nil
	}
	var others []quorum.Node
	for _, other := range o.Nodes {
		if isCore(other.Owner) && other.Peer.Name != n.Peer.Name {
			others = append(others, other.forQuorum())
		}
	}
	_, refusal := quorum.Spare(n.forQuorum(), others, absence)
	return refusal
}

// lastMember reports whether a node's turn would put all of etcd on a new minor release.
func (o Observation) lastMember(n Node, target Entry) bool {
	next := target.Versions.Etcd
	if next.IsZero() || n.plans().Versions.Etcd.CompareMinor(next) >= 0 {
		return false
	}
	return !slices.ContainsFunc(o.voters(), func(voter plan.Peer) bool {
		other, _ := o.node(func(n Node) bool { return n.Peer.Address == voter.Address })
		runs := cmp.Or(other.plans().Versions.Etcd, o.Committed[other.Owner.Name].Versions.Etcd)
		return voter.Address != n.Peer.Address && runs.CompareMinor(next) < 0
	})
}

// commits returns, for each owner, a newer plan that works, or the way back from one that has failed.
func (o Observation) commits() (commits []Commit) {
	failed := map[plan.Ref]bool{}
	for _, n := range o.Nodes {
		if failure := n.plans().Failure; failure.Error != "" && !failure.Kept {
			failed[failure.Plan] = true
		}
	}
	chosen := map[string]bool{}
	for _, n := range o.Nodes {
		plans, owner := n.plans(), n.Owner.Name
		committed := o.Committed[owner].Ref
		switch {
		case plans.Why == "" || chosen[owner] || plans.Good == committed || failed[plans.Good]:
		case plans.Good.Serial > committed.Serial && (n.sound() || plans.Failure.Kept), failed[committed] && plans.Failure.Plan == committed:
			commits, chosen[owner] = append(commits, Commit{Owner: owner, Plan: plans.Good, From: n.Peer.Name}), true
		}
	}
	return commits
}

// upgradesOfAbsent commits the published plans of owners that had no machine on during an upgrade or a
// rotation which others have passed, so that a reimage or a new clone brings back neither the old release
// nor the old keys. Any other change reaches such a machine as a trial.
func (o Observation) upgradesOfAbsent(progress map[string]nodeapi.Progress) (commits []Commit) {
	present, passed := map[string]bool{}, map[plan.Versions]bool{}
	// What all roles have in common.
	shared := func(v plan.Versions) plan.Versions { return plan.Versions{Kubelet: v.Kubelet, Keys: v.Keys} }
	for _, n := range o.Nodes {
		present[n.Owner.Name] = present[n.Owner.Name] || progress[n.Peer.Name].Phase != nodeapi.PhaseSkipped
		if n.sound() {
			passed[shared(n.plans().Versions)] = true
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(o.Published)) {
		target := o.Published[owner]
		committed, known := o.Committed[owner]
		if !target.Dropped && !present[owner] && passed[shared(target.Versions)] &&
			(known || target.Versions.Keys.Step > 0) && target.Serial > committed.Serial && target.Versions != committed.Versions {
			commits = append(commits, Commit{Owner: owner, Plan: target.Ref})
		}
	}
	return commits
}
