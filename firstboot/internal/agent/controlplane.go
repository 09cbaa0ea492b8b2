package agent

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/rollout"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube/apiserver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/sites"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/vip"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const reachTimeout = 5 * time.Second

// controlPlane has the steps and jobs of the control-plane role.
type controlPlane struct {
	plan      *plan.Plan
	board     *steps.Board
	units     *units.Manager
	peers     *peers.Clients
	installer *artifacts.Installer
	follower  *follow.Follower
	directory *directory
	etcd      *store.Client
	records   *store.Records
	keeper    *rollout.Keeper
	uploads   *rollout.Uploads
	server    *apiserver.Supervisor
	// vip is nil unless the cluster has one.
	vip *vip.Candidate
	// inTrial reports whether the running plan is on trial, and removed whether the node has a tombstone.
	inTrial, removed func() bool

	roster  live.Value[approver.Roster]
	clones  approver.Clones
	sites   sites.Publisher
	view    live.Value[nodeapi.View]
	session atomic.Pointer[session]
	// sessions is raised when one begins.
	sessions live.Signal
}

// url is that of the node's own API server, and serving reports whether that is ready.
func (c *controlPlane) url() string   { return c.plan.Node.Peer().URL(plan.APIServerPort) }
func (c *controlPlane) serving() bool { return c.server.State.Get().Ready }

func (c *controlPlane) steps() []steps.Step {
	var all []steps.Step
	if !c.plan.Node.Has(pki.Etcd) {
		all = append(all, steps.Step{Name: nodeapi.StepEtcd, For: "etcd quorum", After: after(nodeapi.StepAddress), Every: often, Check: c.findEtcd})
	}
	roots := certs.Roots(c.plan, plan.KubernetesCA)
	local := plan.Peer{Address: loopback}
	manager := units.HTTPProbe(local.URL(plan.ControllerManagerPort)+"/healthz", roots)
	scheduler := units.HTTPProbe(local.URL(plan.SchedulerPort)+"/healthz", roots)
	return append(all,
		steps.Step{
			Name: nodeapi.StepAPIServer, For: "the API server", After: after(nodeapi.StepAddress, nodeapi.StepCertificates),
			Every: often, Wake: &c.etcd.Backend.Signal, Check: c.server.Check,
		},
		steps.Step{
			Name: nodeapi.StepControllers, For: "the controller manager and the scheduler", After: after(nodeapi.StepAPIServer),
			Every: steady, Wake: &c.server.State.Signal, Check: func(ctx context.Context) error {
				if !c.serving() {
					return steps.Wait("its API server", nil, "")
				}
				if err := c.installer.Need("kube-controller-manager", "kube-scheduler"); err != nil {
					return err
				}
				return cmp.Or(c.units.Keep(ctx, plan.ControllerManagerUnit, manager), c.units.Keep(ctx, plan.SchedulerUnit, scheduler))
			},
		})
}

func (c *controlPlane) manifestsStep() steps.Step {
	return steps.Step{
		Name: nodeapi.StepManifests, For: "the manifests to apply", After: after(nodeapi.StepAPIServer), Every: time.Hour, Wake: &c.sessions,
		Check: func(ctx context.Context) error {
			s := c.session.Load()
			if s == nil {
				return steps.Wait("its API server", nil, "")
			}
			return s.applier.Apply(ctx)
		},
	}
}

func (c *controlPlane) jobs() []job {
	jobs := []job{
		c.runSessions, c.publish, c.renew,
		func(ctx context.Context) { c.keeper.PerCluster(ctx, c.conduct) },
		func(ctx context.Context) { c.keeper.PerCluster(ctx, c.tendUploads) },
	}
	if c.vip != nil {
		jobs = append(jobs, c.keepVIP)
	}
	if c.plan.Window != nil {
		jobs = append(jobs, c.watchTurns)
	}
	return jobs
}

// publish keeps the view that every node's balancer follows.
func (c *controlPlane) publish(ctx context.Context) {
	for ctx.Err() == nil {
		served, enrolled := c.server.State.Next(), c.roster.Next()
		state, roster := c.server.State.Get(), c.roster.Get()
		view := nodeapi.View{
			Lineage: state.Lineage, Ready: state.Ready, Version: c.plan.Versions().APIServer, KeyStep: c.plan.Keys.Step,
			ControlPlanes: roster.ControlPlanes, Etcd: roster.Etcd, ClaimEvery: follow.ClaimEvery(roster.Nodes), Revoked: c.peers.Tombstones.Revocations(),
		}
		if status := (nodeapi.Status{Steps: c.board.Steps()}); !view.Ready {
			step, _ := status.Current()
			view.Wait = nodeapi.Wait{For: step.Wait.For}
		}
		c.view.Set(view)
		select {
		case <-ctx.Done():
		case <-served:
		case <-enrolled:
		case <-time.After(often):
		}
	}
	if c.removed() {
		c.view.Set(nodeapi.View{Wait: nodeapi.Wait{For: "a new config, since it was removed; if it is the only one named here, reimage this node from a newly generated config"}})
	}
}

// leave sends the clients of an API server elsewhere before a change stops it or its etcd. Its step
// begins only after the change, and is what makes it ready again.
func (c *controlPlane) leave(ctx context.Context) {
	if c.server.Withdraw() && len(c.plan.Cluster.ControlPlanes) > 1 {
		live.Pause(ctx, apiserver.LeaveFor, nil)
	}
}

func (c *controlPlane) conduct(ctx context.Context, lineage nodeapi.Lineage) {
	var mu sync.Mutex
	var api *kube.Client
	(&rollout.Conductor{
		Store: c.keeper.Store, Records: c.records, Self: c.plan.Node.Name, Cluster: lineage.Cluster, Warn: c.board.Warn,
		Client: func(peer plan.Peer) rollout.Client { return c.peers.Client(peer) },
		API: func() (_ drain.API, err error) {
			mu.Lock()
			defer mu.Unlock()
			if api == nil {
				api, err = kube.FromFile(kube.BalancerURL, plan.ApproverCertPath)
			}
			return api, err
		},
	}).Run(ctx)
	if api != nil {
		api.Close()
	}
}

func (c *controlPlane) tendUploads(ctx context.Context, lineage nodeapi.Lineage) {
	c.keeper.TendUploads(ctx, lineage, c.uploads, c.directory.otherReadyHolders)
}
