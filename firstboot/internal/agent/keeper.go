package agent

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/rollout"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// keeper is the part in rollouts of a control-plane or etcd node.
type keeper struct {
	*agent
	// backend returns the etcd that the node reaches, and changed is raised when that may be another.
	backend func() backend
	changed *live.Signal
	// uploads is nil unless the node is a control plane.
	uploads *rollout.Uploads

	mu     sync.Mutex
	dialed []plan.Peer
	plans  *rollout.Store
}

// newKeeper takes cp, which is nil on a node that only runs etcd.
func newKeeper(a *agent, cp *controlPlane) *keeper {
	k := &keeper{agent: a}
	if a.member != nil {
		k.changed, k.backend = &a.member.Last.Signal, func() backend { return memberBackend(a.member.Last.Get(), a.plan.Node.Peer()) }
	} else {
		k.changed, k.backend = &cp.backend.Signal, cp.backend.Get
	}
	if cp != nil {
		k.uploads = &rollout.Uploads{Dir: plan.StateDir + "/uploads", Running: a.running.Envelope.Firstboot, Executable: a.plans.System.Executable()}
		if a.member != nil && a.plan.Machine.EtcdDisk != nil {
			k.uploads.Lasting = plan.EtcdDir + "/uploads"
		}
	}
	a.plans.Local = k.local
	return k
}

func (k *keeper) jobs() []job {
	jobs := []job{k.perCluster(k.keepCopy)}
	if k.uploads != nil {
		jobs = append(jobs, k.perCluster(k.conduct), k.perCluster(k.tendUploads))
	}
	return jobs
}

// copyPath is beside etcd's data, so that a disk which outlasts a reimage has both.
func (k *keeper) copyPath() string {
	if k.member != nil {
		return plan.EtcdDir + "/committed-plans.json"
	}
	return plan.StateDir + "/committed-plans.json"
}

// open fails with CodeNotYet unless the node's etcd has quorum.
func (k *keeper) open() (*rollout.Store, nodeapi.Lineage, error) {
	b := k.backend()
	if !b.healthy {
		return nil, b.lineage, &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: k.plan.Node.Name + " has no etcd quorum"}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.plans == nil {
		key, err := os.ReadFile(plan.EtcdCA.KeyPath())
		if err != nil {
			return nil, b.lineage, err
		}
		secret, _ := pem.Decode(key)
		if secret == nil {
			return nil, b.lineage, fmt.Errorf("%s holds no key; reimage the machine", plan.EtcdCA.KeyPath())
		}
		etcd, err := dialEtcd(k.plan, b.servers)
		if err != nil {
			return nil, b.lineage, fmt.Errorf("making an etcd client: %w", err)
		}
		k.plans = &rollout.Store{Etcd: etcd, Trust: k.credentials.Trust, Secret: secret.Bytes}
	} else if !reflect.DeepEqual(k.dialed, b.servers) {
		k.plans.Etcd.SetEndpoints(store.Endpoints(b.servers)...)
	}
	k.dialed = b.servers
	return k.plans, b.lineage, nil
}

// perCluster makes a job of work that begins with quorum, and begins anew after a recovery.
func (k *keeper) perCluster(work func(context.Context, *rollout.Store, nodeapi.Lineage)) job {
	return func(ctx context.Context) {
		for ctx.Err() == nil {
			changed := k.changed.Next()
			plans, lineage, err := k.open()
			if err != nil {
				live.Pause(ctx, steady, changed)
				continue
			}
			working, stop := context.WithCancel(ctx)
			var wg sync.WaitGroup
			wg.Go(func() { work(working, plans, lineage) })
			for k.backend().lineage.Cluster == lineage.Cluster && live.Pause(ctx, time.Hour, changed) {
				changed = k.changed.Next()
				_, _, _ = k.open() // to follow the members
			}
			stop()
			wg.Wait()
		}
	}
}

func (k *keeper) keepCopy(ctx context.Context, plans *rollout.Store, lineage nodeapi.Lineage) {
	changes := plans.Changes(ctx)
	for again := true; again; {
		pause := time.Minute
		if err := plans.Refresh(ctx, lineage, k.copyPath()); err != nil {
			slog.Debug("copying the committed plans", "error", err)
			pause = steady
		}
		again = live.Pause(ctx, pause, changes)
	}
}

type coreAPI struct{ client *kube.Client }

func (c coreAPI) RESTClient() rest.Interface { return c.client.REST }

func (k *keeper) conduct(ctx context.Context, plans *rollout.Store, lineage nodeapi.Lineage) {
	var mu sync.Mutex
	var api *kube.Client
	(&rollout.Conductor{
		Store: plans, Self: k.plan.Node.Name, Cluster: lineage.Cluster, Warn: k.board.Warn,
		Records: &store.Records{Etcd: plans.Etcd, Trust: k.credentials.Trust, Tombstones: k.peers.Tombstones},
		Client:  func(peer plan.Peer) rollout.Client { return k.peers.Client(peer) },
		API: func() (_ drain.API, err error) {
			mu.Lock()
			defer mu.Unlock()
			if api == nil {
				api, err = kube.FromFile(kube.BalancerURL, plan.ApproverCertPath)
			}
			return coreAPI{api}, err
		},
	}).Run(ctx)
	if api != nil {
		api.Close()
	}
}

func (k *keeper) tendUploads(ctx context.Context, plans *rollout.Store, lineage nodeapi.Lineage) {
	changes := plans.Changes(ctx)
	for live.Pause(ctx, steady, nil) {
		if named, err := plans.Files(ctx, lineage.Cluster); err == nil && named != nil {
			k.uploads.Tend(ctx, named, k.holders(k.others(k.follower.Picture.Get().Ready())))
		}
		live.Pause(ctx, 5*time.Minute, changes)
	}
}

// Rollout implements server.Keeper.
func (k *keeper) Rollout(ctx context.Context) (nodeapi.Rollout, error) {
	plans, lineage, err := k.open()
	if err != nil {
		return nodeapi.Rollout{}, err
	}
	return plans.Rollout(ctx, lineage.Cluster)
}

// Publish implements server.Keeper.
func (k *keeper) Publish(ctx context.Context, body io.Reader) (nodeapi.Rollout, error) {
	plans, lineage, err := k.open()
	if err != nil {
		return nodeapi.Rollout{}, err
	}
	return plans.Publish(ctx, lineage.Cluster, body)
}

// Committed implements server.Keeper.
func (k *keeper) Committed(ctx context.Context, owner string) (nodeapi.Committed, error) {
	answer, _, err := k.local(ctx, owner)
	return answer, err
}

// local answers from etcd if it can, and else from the copy beside its data.
func (k *keeper) local(ctx context.Context, owner string) (answer nodeapi.Committed, founding bool, err error) {
	plans, lineage, err := k.open()
	if err == nil {
		if answer, err = plans.Committed(ctx, lineage, owner); err == nil {
			return answer, false, nil
		}
	}
	notYet := &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: err.Error()}
	if k.member == nil {
		if answer = rollout.FromCopy(k.copyPath(), lineage, owner); answer.Sealed == nil {
			return answer, false, notYet
		}
		return answer, false, nil
	}
	held, err := k.member.Holds()
	switch {
	case err != nil:
		notYet.Message = err.Error()
	case held.Holds == nodeapi.HoldsData:
		return rollout.FromCopy(k.copyPath(), held.Lineage, owner), false, nil
	case held.Decision != nil:
		return nodeapi.Committed{}, true, nil
	}
	return nodeapi.Committed{}, false, notYet
}
