package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// atOnce bounds the calls to nodes that are under way.
const atOnce = 64

// act does what a stored decision asks for, and returns the record with what has come of it.
func (t *term) act(ctx context.Context, o Observation, d Decision) Record {
	r := d.Record
	r.Turns, r.Cordoned = slices.Clone(r.Turns), slices.Clone(r.Cordoned)
	snags, drains := map[string]nodeapi.Wait{}, map[string]*drain.Node{}
	var mu sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	// do runs one action. then is called, alone, if it has had its effect.
	do := func(name, what string, action func(context.Context, Node) error, then func()) {
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
			defer cancel()
			n, _ := o.named(name)
			err := action(ctx, n)
			mu.Lock()
			defer mu.Unlock()
			if t.roster.stale(name); err != nil {
				snags[name] = nodeapi.Wait{For: name + " " + what, Error: err.Error()}
			} else if then != nil {
				then()
			}
			return nil
		})
	}
	for _, name := range d.Uncordon {
		do(name, "to be uncordoned", func(ctx context.Context, _ Node) error { return t.uncordon(ctx, name) }, func() {
			r.Cordoned = slices.DeleteFunc(r.Cordoned, func(cordoned string) bool { return cordoned == name })
		})
	}
	_ = calls.Wait() // evicted pods may need the room
	// This reads the turns, which the drains below change as they end.
	taken := t.holdRestartLock(ctx, o, r)
	for _, name := range d.Offer {
		do(name, "to take its plan", func(ctx context.Context, n Node) error {
			sealed, err := t.Store.toSend(ctx, o.Published[n.Owner.Name])
			if errors.Is(err, errBusy) {
				return nil // it is offered in a later round
			} else if err != nil {
				return err
			}
			return t.Client(n.Peer).Offer(ctx, sealed)
		}, nil)
	}
	for _, name := range d.Drain {
		node := cmp.Or(t.drains[name], &drain.Node{Name: name, Reason: drain.ForRollout})
		drains[name], node.EvictBare = node, !r.KeepBarePods
		do(name, "to be drained", func(ctx context.Context, n Node) error {
			// A patch would lift the cordon that it has set.
			if s := n.Status; s != nil && (s.Patch.Phase.Disruptive() || s.Patch.Phase == nodeapi.PatchEnding) {
				return errors.New("it is patching its OS")
			}
			return t.drain(ctx, node)
		}, func() {
			r.Turns[slices.IndexFunc(r.Turns, func(turn Turn) bool { return turn.Node == name })].Draining = false
		})
	}
	for name, turn := range d.Tell {
		do(name, "to begin its trial", func(ctx context.Context, n Node) error {
			if isCore(n.Owner) && taken != nil {
				return taken
			}
			return t.Client(n.Peer).Try(ctx, turn)
		}, nil)
	}
	_ = calls.Wait() // each keeps its own error
	if d.Snapshot != "" {
		var err error
		if r.Snapshot, err = t.safeguard(ctx, o); err != nil {
			snags[""] = nodeapi.Wait{For: "a snapshot of etcd", Error: err.Error()}
		}
	}
	t.snags, t.drains = snags, drains
	return r
}

// safeguard asks each member in turn, since one may have no room for a snapshot.
func (t *term) safeguard(ctx context.Context, o Observation) (nodeapi.Safeguard, error) {
	var causes []string
	for _, n := range o.Nodes {
		if !n.canSave() {
			continue
		}
		call, cancel := context.WithTimeout(ctx, snapshotTimeout)
		saved, err := t.Client(n.Peer).Safeguard(call)
		cancel()
		if err == nil {
			return saved, nil
		}
		causes = append(causes, n.Peer.Name+": "+err.Error())
	}
	return nodeapi.Safeguard{}, errors.New(strings.Join(causes, "; "))
}

// holdRestartLock keeps other jobs from restarting a control-plane or etcd node while one is in its trial.
// The holder is named after that node, so that another conductor can go on holding it.
func (t *term) holdRestartLock(ctx context.Context, o Observation, r Record) error {
	lockOf := func(name string) store.Lock {
		return store.Lock{Etcd: t.Store.Etcd, Key: store.RestartKey, Holder: store.Holder{Job: store.Rollout, Node: name}, TTL: restartLockTTL}
	}
	holder := ""
	for _, turn := range r.Turns {
		if n, _ := o.named(turn.Node); isCore(n.Owner) && !turn.Draining && n.Silent < restartLockTTL {
			holder = turn.Node
		}
	}
	ended := []string{t.holding}
	for _, turn := range o.Record.Turns {
		if n, _ := o.named(turn.Node); isCore(n.Owner) {
			ended = append(ended, turn.Node)
		}
	}
	for _, name := range slices.Compact(ended) {
		if name != "" && name != holder {
			_ = lockOf(name).Release(ctx) // or it runs out
		}
	}
	if t.holding = holder; holder == "" {
		return nil
	}
	return lockOf(holder).Take(ctx)
}

func (t *term) drain(ctx context.Context, node *drain.Node) (err error) {
	if node.API, err = t.API(); err != nil {
		return err
	}
	if err := node.Cordon(ctx); err != nil {
		return err
	}
	left, err := node.Round(ctx)
	if left != "" {
		return errors.New("it waits for " + left)
	}
	return err
}

func (t *term) uncordon(ctx context.Context, name string) error {
	api, err := t.API()
	if err != nil {
		return err
	}
	return drain.Node{API: api, Name: name, Reason: drain.ForRollout}.Uncordon(ctx)
}
