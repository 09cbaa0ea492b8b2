package rollout

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	retryEvery = 5 * time.Second
	// warnAfter is how long a standing job must fail before the node's status says so.
	warnAfter = 30 * time.Second
)

// Keeper is the part of a control-plane or etcd node that reaches the plans in etcd. It answers for
// them, and keeps a copy for the times without quorum.
type Keeper struct {
	Self string
	Etcd *store.Client
	// Store uses Etcd.
	Store *Store
	// CopyPath is beside etcd's data, if the node has any, so that a disk which outlasts a reimage has both.
	CopyPath string
	// Holds returns what the node's etcd folder holds. It is nil on a node without a member.
	Holds func() (nodeapi.EtcdState, error)
	// Warn sets or clears a warning in the node's status.
	Warn func(topic, text string)
}

// lineage fails with CodeNotYet unless the node's etcd has quorum.
func (k *Keeper) lineage() (nodeapi.Lineage, error) {
	backend := k.Etcd.Backend.Get()
	if !backend.Healthy {
		return backend.Lineage, nodeapi.Errorf(nodeapi.CodeNotYet, "%s has no etcd quorum", k.Self)
	}
	return backend.Lineage, nil
}

// PerCluster does work that begins once etcd has quorum, and begins anew after each recovery. It
// returns when ctx is done.
func (k *Keeper) PerCluster(ctx context.Context, work func(context.Context, nodeapi.Lineage)) {
	backend := &k.Etcd.Backend
	var now store.Backend
	for ctx.Err() == nil && backend.Until(ctx, func() bool { now = backend.Get(); return now.Healthy }) {
		backend.While(ctx, func() bool { return backend.Get().Lineage.Cluster == now.Lineage.Cluster }, func(ctx context.Context) {
			work(ctx, now.Lineage)
		})
	}
}

// warn reports a job that keeps failing. Without quorum all of them fail, and the etcd step says why.
func (k *Keeper) warn(streak *live.Streak, text string, err error) {
	if !k.Etcd.Backend.Get().Healthy {
		err = nil
	}
	k.Warn(text, streak.Warning(text, err, warnAfter))
}

// KeepCopy keeps the copy up to date until ctx is done.
func (k *Keeper) KeepCopy(ctx context.Context, lineage nodeapi.Lineage) {
	const failing = "its copy of the committed plans is not kept up to date, so without quorum a reimaged node may get an older plan"
	defer k.Warn(failing, "")
	changes := k.Store.Changes(ctx)
	var streak live.Streak
	for again := true; again; {
		pause, err := time.Minute, k.Store.Refresh(ctx, lineage, k.CopyPath)
		if k.warn(&streak, failing, err); err != nil {
			pause = retryEvery
		}
		again = live.Pause(ctx, pause, changes)
	}
}

// TendUploads keeps a control plane's uploads in step with the plans until ctx is done.
func (k *Keeper) TendUploads(ctx context.Context, lineage nodeapi.Lineage, uploads *Uploads, holders func() []artifacts.Holder) {
	const failing = "it does not copy the files that were uploaded to other control planes"
	defer k.Warn(failing, "")
	changes := k.Store.Changes(ctx)
	var streak live.Streak
	for live.Pause(ctx, retryEvery, nil) {
		named, err := k.Store.Files(ctx, lineage.Cluster)
		if k.warn(&streak, failing, err); err != nil {
			continue
		}
		if named != nil {
			uploads.Tend(ctx, named, holders())
		}
		live.Pause(ctx, 5*time.Minute, changes)
	}
}

// Rollout returns the latest rollout.
func (k *Keeper) Rollout(ctx context.Context) (nodeapi.Rollout, error) {
	lineage, err := k.lineage()
	if err != nil {
		return nodeapi.Rollout{}, err
	}
	return k.Store.Rollout(ctx, lineage.Cluster)
}

// Publish begins a rollout.
func (k *Keeper) Publish(ctx context.Context, body io.Reader) (nodeapi.Rollout, error) {
	lineage, err := k.lineage()
	if err != nil {
		return nodeapi.Rollout{}, err
	}
	return k.Store.Publish(ctx, lineage.Cluster, body)
}

// Committed is Local for another node.
func (k *Keeper) Committed(ctx context.Context, owner string) (nodeapi.Committed, error) {
	answer, _, err := k.Local(ctx, owner)
	return answer, err
}

// Local returns an owner's committed plan from etcd if it can, and else from the copy. founding is true
// while the node founds a cluster, which has no plans yet.
func (k *Keeper) Local(ctx context.Context, owner string) (answer nodeapi.Committed, founding bool, err error) {
	lineage, err := k.lineage()
	if err == nil {
		if answer, err = k.Store.Committed(ctx, lineage, owner); err == nil {
			return answer, false, nil
		} else if errors.Is(err, errBusy) {
			return nodeapi.Committed{}, false, nodeapi.Errorf(nodeapi.CodeBusy, "%v", err)
		}
	}
	notYet := &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: err.Error()}
	if k.Holds == nil {
		if answer = k.Store.FromCopy(k.CopyPath, lineage, owner); answer.Sealed == nil {
			return answer, false, notYet
		}
		return answer, false, nil
	}
	held, err := k.Holds()
	switch {
	case err != nil:
		notYet.Message = err.Error()
	case held.Holds == nodeapi.HoldsData:
		return k.Store.FromCopy(k.CopyPath, held.Lineage, owner), false, nil
	case held.Decision != nil:
		return nodeapi.Committed{}, true, nil
	}
	return nodeapi.Committed{}, false, notYet
}
