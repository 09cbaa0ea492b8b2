package patch

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

const (
	turnKey = "/rekindle/v1/turns/patch"
	// lostAfter is how long a node may be silent after it has last asked for its turn, as it does before a reboot.
	lostAfter   = 20 * time.Minute
	callTimeout = 4 * time.Second
)

// turn is the value of turnKey.
type turn struct {
	Format int       `json:"format"`
	Node   plan.Peer `json:"node"`
	// Began is that of the node's patch, so that the same name cannot end the turn after a reimage.
	Began time.Time `json:"began"`
	Asked time.Time `json:"asked"`
	Harm  string    `json:"harm,omitempty"`
	// Overridden is the turn at which patching had stopped. It comes back unless this one succeeds.
	Overridden *turn `json:"overridden,omitempty"`
}

// harm says why no other node is to go on, or nothing while the holder is at work. now is nil if that does not answer.
func (t turn) harm(now *nodeapi.Status, clock time.Time) string {
	switch {
	case t.Harm != "":
		return t.Harm
	case now != nil && now.Patch.Began.Equal(t.Began) && now.Patch.Phase != nodeapi.PatchEnded:
		return ""
	case now != nil:
		return "it was reimaged or restored in its turn"
	case clock.Sub(t.Asked) < lostAfter:
		return ""
	}
	return "it has not come back from its turn"
}

func (t turn) stop() nodeapi.PatchStop { return nodeapi.PatchStop{Node: t.Node.Name, Harm: t.Harm} }

// Turns is a control plane's side.
type Turns struct {
	Etcd   *clientv3.Client
	Status func(context.Context, plan.Peer) (nodeapi.Status, error)
	// Core returns the enrolled control planes and etcd nodes.
	Core    func() (controlPlanes, etcd []plan.Peer)
	Rollout func(context.Context) (nodeapi.Rollout, error)
}

// read returns a revision of zero if nobody has the turn.
func (t *Turns) read(ctx context.Context) (held turn, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := t.Etcd.Get(ctx, turnKey)
	if err == nil && len(found.Kvs) > 0 {
		revision, err = found.Kvs[0].ModRevision, json.Unmarshal(found.Kvs[0].Value, &held)
	}
	if err != nil {
		return held, 0, fmt.Errorf("reading %s from etcd: %w", turnKey, err)
	}
	return held, revision, nil
}

func (t *Turns) status(ctx context.Context, peer plan.Peer) *nodeapi.Status {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	status, err := t.Status(ctx, peer)
	if err != nil {
		return nil
	}
	return &status
}

// Stopped says why no node gets a turn, if that is so.
func (t *Turns) Stopped(ctx context.Context) (nodeapi.PatchStop, error) {
	held, revision, err := t.read(ctx)
	if revision == 0 {
		return nodeapi.PatchStop{}, err
	}
	if held.Harm, err = t.harm(ctx, held, revision); held.Harm == "" {
		return nodeapi.PatchStop{}, err
	}
	return held.stop(), nil
}

// harm reads the key again, since the holder may have ended its turn before it answered.
func (t *Turns) harm(ctx context.Context, held turn, revision int64) (string, error) {
	harm := held.harm(t.status(ctx, held.Node), time.Now())
	if _, now, err := t.read(ctx); now != revision {
		return "", err
	}
	return harm, nil
}

// Ask answers a node.
func (t *Turns) Ask(ctx context.Context, from plan.Peer, ask nodeapi.Turn) error {
	held, revision, err := t.read(ctx)
	own := revision != 0 && held.Node.Name == from.Name && held.Began.Equal(ask.Began)
	if err != nil || ask.End && !own {
		return err
	}
	next := &turn{Format: 1, Node: from, Began: ask.Began, Asked: time.Now(), Overridden: held.Overridden}
	if !own {
		if next.Overridden, err = t.mayBegin(ctx, held, revision, ask.Override); err != nil {
			return err
		}
	}
	switch {
	case !ask.End:
		if refusal := t.spare(ctx, from); refusal != nil {
			return nodeapi.Errorf(nodeapi.CodeNotYet, "%v", refusal)
		}
	case ask.Harm != "":
		next.Harm, next.Overridden = nodeapi.OneLine(fmt.Sprintf("%.2000s", ask.Harm)), nil
	case ask.Succeeded:
		next = nil
	default:
		next = held.Overridden
	}
	change := clientv3.OpDelete(turnKey)
	if next != nil {
		value, err := json.Marshal(next)
		if err != nil {
			return err
		}
		change = clientv3.OpPut(turnKey, string(value))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	done, err := t.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(turnKey), "=", revision)).Then(change).Commit()
	if err != nil {
		return fmt.Errorf("writing %s to etcd: %w", turnKey, err)
	} else if !done.Succeeded {
		return nodeapi.Errorf(nodeapi.CodeNotYet, "another node has just taken the turn")
	}
	return nil
}

// mayBegin returns the turn that the new one overrides, if any.
func (t *Turns) mayBegin(ctx context.Context, held turn, revision int64, override bool) (overridden *turn, err error) {
	if revision != 0 {
		switch held.Harm, err = t.harm(ctx, held, revision); {
		case err != nil:
			return nil, err
		case held.Harm == "":
			return nil, nodeapi.Errorf(nodeapi.CodeNotYet, "%s has the turn", held.Node.Name)
		case !override:
			return nil, nodeapi.Errorf(nodeapi.CodeRefused, "%s", held.stop().Advice())
		}
		held.Overridden, overridden = nil, &held
	}
	rollout, err := t.Rollout(ctx)
	if err == nil && rollout.State == nodeapi.RolloutMoving {
		return nil, nodeapi.Errorf(nodeapi.CodeNotYet, "rollout %d is changing the nodes", rollout.ID)
	}
	return overridden, err
}

// spare asks the rule that every reboot does.
func (t *Turns) spare(ctx context.Context, from plan.Peer) *quorum.Refusal {
	controlPlanes, etcd := t.Core()
	peers := plan.MergePeers(controlPlanes, etcd)
	target := slices.IndexFunc(peers, func(p plan.Peer) bool { return p.Name == from.Name })
	if target < 0 {
		return nil
	}
	nodes := make([]quorum.Node, len(peers))
	var calls sync.WaitGroup
	for i, peer := range peers {
		calls.Go(func() {
			nodes[i] = quorum.Node{Peer: peer, ControlPlane: slices.Contains(controlPlanes, peer)}
			if status := t.status(ctx, peer); status != nil {
				nodes[i].Serving = slices.ContainsFunc(status.Steps, func(s nodeapi.Step) bool { return s.Name == nodeapi.StepAPIServer && s.Done })
				if status.Etcd != nil {
					nodes[i].Etcd = *status.Etcd
				}
			}
		})
	}
	calls.Wait()
	_, refusal := quorum.Spare(nodes[target], slices.Delete(slices.Clone(nodes), target, target+1), quorum.Restart)
	return refusal
}
