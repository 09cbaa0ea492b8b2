package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// conductorTTL is how long a rollout pauses when its conductor dies.
	conductorTTL = 10 * time.Second
	// restartLockTTL outlasts a restart of the conductor, or the election of another.
	restartLockTTL = 30 * time.Second
	busyEvery      = 400 * time.Millisecond
	idleEvery      = 2 * time.Second
	stallAfter     = time.Minute
	// overdueAfter is longer than a trial can last by itself, with all of its boots.
	overdueAfter = 15 * time.Minute
	sweepEvery   = 30 * time.Minute
	// snapshotTimeout is for a database of some gigabytes.
	snapshotTimeout = 10 * time.Minute
)

// Client is the node API of one node.
type Client interface {
	Status(context.Context) (nodeapi.Status, error)
	RunningPlan(context.Context) ([]byte, error)
	Offer(ctx context.Context, sealed []byte) error
	Try(context.Context, nodeapi.Try) error
	Safeguard(context.Context) (nodeapi.Safeguard, error)
}

// Conductor runs on every control-plane node, and works on the one that is elected. It needs etcd,
// and an API server only for drains.
type Conductor struct {
	Store   *Store
	Records *store.Records
	Self    string
	// Cluster is the lineage of Store.
	Cluster string
	Client  func(plan.Peer) Client
	API     func() (drain.API, error)
	// Warn sets or clears a warning in the node's status.
	Warn func(topic, text string)
}

// Run stands for election, and conducts while it is elected, until ctx is done.
func (c *Conductor) Run(ctx context.Context) {
	election := store.Lock{Etcd: c.Store.Etcd, Key: keyConductor, Holder: store.Holder{Job: store.Conducting, Node: c.Self}, TTL: conductorTTL}
	var wg sync.WaitGroup
	resign := context.CancelFunc(nil)
	for again := true; again; again = live.Pause(ctx, conductorTTL/4, nil) {
		// Any other error is one of etcd, which the node's etcd step or the rounds report.
		err := election.Take(ctx)
		if _, taken := errors.AsType[*store.TakenError](err); taken && resign != nil {
			resign()
			wg.Wait()
			resign = nil
		} else if err == nil && resign == nil {
			elected, cancel := context.WithCancel(ctx)
			resign = cancel
			wg.Go(func() { c.conduct(elected) })
		}
	}
	wg.Wait()
}

// term is what a conductor remembers while it is elected.
type term struct {
	*Conductor
	roster    roster
	committed Entries
	// committedFor is the rollout during which committed was read.
	committedFor int
	// snags say why an action has not had its effect, by the name of the node that it is for.
	snags  map[string]nodeapi.Wait
	drains map[string]*drain.Node
	// position sums up how far the rollout has come, and reached is when it got there. moved is the last
	// time that it got further, or that a node was answering during its trial.
	position       string
	moved, reached time.Time
	// holding is the node for which it holds store.RestartKey.
	holding string
	tidied  time.Time
	untidy  live.Streak
}

func (c *Conductor) conduct(ctx context.Context) {
	t := &term{Conductor: c, snags: map[string]nodeapi.Wait{}}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer c.Warn("rollout", "")
	defer c.Warn("tidy", "")
	wg.Go(func() { t.roster.follow(ctx, c.Records) })
	wg.Go(func() {
		for revision, again := int64(0), true; again; again = live.Pause(ctx, sweepEvery, nil) {
			var err error
			if revision, err = c.Store.sweep(ctx, c.Cluster, revision); err != nil && ctx.Err() == nil {
				slog.Warn("plans that nothing needs are left in etcd until the next sweep", "error", err)
			}
		}
	})
	changes := c.Store.Changes(ctx)
	for worked := time.Now(); ctx.Err() == nil; {
		busy, err := t.round(ctx)
		if err == nil || errors.Is(err, errOvertaken) {
			worked = time.Now()
			c.Warn("rollout", "")
		} else if t.committed = nil; time.Since(worked) > stallAfter && ctx.Err() == nil {
			c.Warn("rollout", "rollouts cannot go on, and plans are not committed: "+err.Error())
		}
		if busy || err != nil {
			live.Pause(ctx, busyEvery, nil)
		} else {
			live.Pause(ctx, idleEvery, changes)
		}
	}
}

// round observes, decides and acts once. It reports whether a node is in its turn or waits for it.
func (t *term) round(ctx context.Context) (busy bool, err error) {
	o, err := t.observe(ctx)
	if err != nil {
		return false, err
	}
	if time.Since(t.tidied) > tidyEvery {
		t.Warn("tidy", t.untidy.Warning("it cannot clean up after a node that has other roles or another name now", t.tidy(ctx, o), stallAfter))
		t.tidied = time.Now()
	}
	d := Decide(o)
	var failed error
	for _, commit := range d.Commits {
		if err := t.commit(ctx, o, commit); err != nil {
			failed = fmt.Errorf("committing plan %d of %s: %w", commit.Plan.Serial, commit.Owner, err)
		}
	}
	if o.Record.ID == 0 {
		return false, failed
	}
	t.explain(o.Record.State, &d)
	if err := t.save(ctx, o.Record, &d.Record); err != nil {
		return true, err
	}
	t.report(o.Record, d.Record)
	acted := t.act(ctx, o, d)
	return d.Record.Wait.For != "" || len(d.Record.Turns) > 0, errors.Join(failed, t.save(ctx, d.Record, &acted))
}

func (t *term) save(ctx context.Context, was Record, next *Record) error {
	before, _ := json.Marshal(was) // it was read from JSON
	if after, _ := json.Marshal(next); string(before) == string(after) {
		return nil
	}
	return t.Store.saveRecord(ctx, next)
}

func (t *term) observe(ctx context.Context) (o Observation, err error) {
	if o.Record, err = t.Store.record(ctx, t.Cluster); err != nil {
		return o, err
	}
	if o.Published, err = t.Store.published(ctx, o.Record); err != nil {
		return o, err
	}
	if t.committed == nil || t.committedFor != o.Record.ID {
		if t.committed, err = t.Store.committed(ctx); err != nil {
			return o, err
		}
		t.committedFor = o.Record.ID
	}
	removed := func(e Entry) bool {
		_, removed := t.Records.Tombstones.Of(e.Identity)
		return removed
	}
	for owner, e := range t.committed {
		if removed(e) {
			if err := t.Store.forget(ctx, owner); err != nil {
				return o, err
			}
			delete(t.committed, owner)
		}
	}
	o.Committed = t.committed
	o.Nodes, err = t.roster.look(ctx, o, removed, t.Client)
	return o, err
}

func (t *term) commit(ctx context.Context, o Observation, commit Commit) error {
	entry := o.Published[commit.Owner]
	if entry.Ref != commit.Plan || entry.Dropped {
		n, _ := o.named(commit.From)
		call, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		sealed, err := t.Client(n.Peer).RunningPlan(call)
		if err != nil {
			return nil // it has gone off, and is asked again when it is back
		}
		p, err := plan.Open(t.Store.Trust, sealed)
		if err != nil {
			return err
		} else if p.Ref != commit.Plan || p.Node.Owner().Name != commit.Owner {
			return errors.New(commit.From + " has sent another plan")
		}
		if err := t.Store.putBlob(ctx, blobOf(p.Ref), sealed); err != nil {
			return err
		}
		entry = entryOf(p)
	} else if commit.From == "" {
		if carries, err := t.carries(ctx, commit); err != nil || !carries {
			return err
		}
	}
	if err := t.Store.commit(ctx, entry); err != nil {
		return err
	}
	t.committed[commit.Owner] = entry
	return nil
}

// carries reports whether a config that fits the committed plan would fit the published one too.
func (t *term) carries(ctx context.Context, commit Commit) (bool, error) {
	if t.committed[commit.Owner].IsZero() {
		return true, nil
	}
	var plans []*plan.Plan
	for _, ref := range []plan.Ref{t.committed[commit.Owner].Ref, commit.Plan} {
		sealed, err := t.Store.blob(ctx, blobOf(ref))
		if err != nil {
			return false, err
		}
		p, err := plan.Open(t.Store.Trust.WithRetired(), sealed)
		if err != nil || p.Plan == nil {
			return false, err
		}
		plans = append(plans, p.Plan)
	}
	change := plan.Compare(plans[0], plans[1], false)
	return change.Reimage == nil && change.Impossible == nil, nil
}

// explain adds what the last round's actions ran into, and stalls a rollout that gets no further.
func (t *term) explain(was nodeapi.RolloutState, d *Decision) {
	r := &d.Record
	position := fmt.Sprint(r.ID, r.Snapshot)
	for i, p := range r.Nodes {
		if p.Phase != nodeapi.PhaseSkipped && p.Phase != nodeapi.PhaseWaiting {
			position += fmt.Sprint(i, p.Phase, p.Wait.Progress)
		}
		_, told := d.Tell[p.Name]
		snag, snagged := t.snags[p.Name]
		if snagged && (told || slices.Contains(d.Drain, p.Name) || slices.Contains(d.Offer, p.Name)) {
			if r.Nodes[i].Wait = snag; r.inTurn(p.Name) || d.Awaited == p.Name {
				r.Wait = snag
			}
		}
	}
	if snag, snagged := t.snags[""]; snagged && d.Snapshot != "" {
		r.Wait = snag
	}
	switch now := time.Now(); {
	case position != t.position:
		t.position, t.reached, t.moved = position, now, now
	case d.Busy && now.Sub(t.reached) < overdueAfter:
		t.moved = now
	case d.Busy && r.Wait.For != "":
		r.Wait.Remedy = "a trial should have ended by now: see `rekindle logs NODE rekindle-trial`, or power that node off and run `rekindle apply` again"
	}
	if r.State == nodeapi.RolloutMoving || r.State == nodeapi.RolloutStalled {
		if r.State = nodeapi.RolloutMoving; time.Since(t.moved) >= stallAfter {
			r.State = nodeapi.RolloutStalled
		}
	}
	// A rollout is over only once its cordons are lifted, if they can be.
	if r.State == nodeapi.RolloutDone && len(d.Uncordon) > 0 && was != nodeapi.RolloutDone && time.Since(t.moved) < stallAfter {
		r.State, r.Wait = nodeapi.RolloutMoving, nodeapi.Wait{For: "the cordon of " + d.Uncordon[0] + " to be lifted"}
	}
}

func (t *term) report(was, now Record) {
	for _, turn := range now.Turns {
		if !was.inTurn(turn.Node) {
			slog.Info("giving a node its turn", "rollout", now.ID, "node", turn.Node, "drain", turn.Draining)
		}
	}
	if was.State != now.State {
		slog.Info(now.Summary())
	}
}
