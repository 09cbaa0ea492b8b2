// Package agent puts firstboot's parts together: which steps a node has, what each needs first, and
// the standing jobs beside them.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/server"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/member"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/disks"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/vip"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// How often a condition that holds is checked again.
const (
	often  = time.Second
	steady = 5 * time.Second
	seldom = 20 * time.Second
)

// job is standing work, which lasts until ctx is done.
type job = func(ctx context.Context)

// agent is what all steps share.
type agent struct {
	config
	started   time.Time
	board     *steps.Board
	units     *units.Manager
	peers     *peers.Clients
	installer *artifacts.Installer
	disks     *disks.Mounter
	follower  *follow.Follower
	enroller  *enrol.Enroller
	// member is nil unless the node has the etcd role.
	member *member.Member
	// vip is nil unless the node is a control plane of a cluster that has one.
	vip   *vip.Candidate
	clone cloneState
	plans *trial.Node
	// trying is true if this run began as a trial, other than one that excuses the API server.
	trying bool
	// keeper is nil on a worker.
	keeper *keeper
	// leave comes before a change stops the API server. It is nil unless the node is a control plane.
	leave func(context.Context)
}

// Run runs the node until ctx is done.
func Run(ctx context.Context) error {
	a, err := newAgent(ctx)
	if errors.Is(err, trial.ErrHandedOver) {
		slog.Info(err.Error())
		return nil // systemd starts it
	} else if err != nil {
		return err
	}
	slog.Info("starting", "node", a.plan.Node.Name, "cluster", a.plan.Cluster.Name, "serial", a.serial)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(plan.NodeAPIPort))
	if err != nil {
		return fmt.Errorf("the node API needs its port: %w", err)
	}
	api := &server.Server{
		Plan: a.plan, Credentials: a.credentials, Tombstones: a.peers.Tombstones,
		Status: a.status, Vouch: a.enroller.Vouch, Reset: a.reset, Reboot: a.reboot, InstallDisk: installDisk,
		Plans: a.plans, Etcd: a.member, Examiner: a.examiner(),
	}
	worker := newWorker(a)
	all := newMachine(a).steps()
	jobs := []job{a.follower.Run, a.installer.Run, a.plans.Prepare, func(ctx context.Context) { a.peers.Claim(ctx, &a.follower.Claiming) }}
	jobs = append(jobs, worker.jobs()...)
	if a.member != nil {
		all = append(all, a.memberStep())
		jobs = append(jobs, a.memberJobs()...)
	}
	if a.plan.Node.Has(pki.ControlPlane) {
		cp := newControlPlane(ctx, a)
		a.keeper, a.leave = newKeeper(a, cp), cp.leave
		cp.followers = api.Followers
		api.View, api.Reach, api.Clones = &cp.view, cp.reach, &cp.clones
		all, jobs = slices.Concat(all, cp.steps(), worker.steps(), []steps.Step{cp.manifestsStep()}), append(jobs, cp.jobs()...)
	} else {
		all = append(all, worker.steps()...)
	}
	if a.keeper == nil && a.member != nil {
		a.keeper = newKeeper(a, nil)
	}
	if a.keeper != nil {
		api.Keeper, api.Uploads, jobs = a.keeper, a.keeper.uploads, append(jobs, a.keeper.jobs()...)
	}
	a.board.List(all)

	ctx, stop := context.WithCancel(ctx)
	a.clone.quit = stop
	var wg sync.WaitGroup
	wg.Go(func() { a.work(ctx, all, jobs) })
	err = api.Serve(ctx, listener)
	stop()
	wg.Wait()
	return err
}

func newAgent(ctx context.Context) (*agent, error) {
	c, err := loadConfig()
	if err == nil {
		err = c.begin(ctx)
	}
	if err == nil {
		err = c.resolve()
	}
	if err != nil {
		return nil, err
	}
	a := &agent{
		config: c, started: time.Now(), board: steps.NewBoard(), units: &units.Manager{Node: c.plan.Node.Name},
		peers:     &peers.Clients{Credentials: c.credentials, Tombstones: peers.OpenTombstones(plan.StateDir+"/tombstones.json", c.credentials.Trust)},
		installer: artifacts.NewInstaller(c.plan.Artifacts, c.plan.Sources, plan.CacheDir, plan.ReceiptsDir),
	}
	a.disks = disks.New(c.plan.Machine)
	a.follower = follow.New(c.plan.Cluster, c.plan.Versions().Kubelet, a.peers)
	a.enroller = &enrol.Enroller{Plan: c.plan, Identity: c.identity, Restart: func(ctx context.Context) error {
		return a.units.Restart(ctx, plan.KubeletUnit, plan.KubeProxyUnit)
	}}
	if err := a.newPlans(); err != nil {
		return nil, err
	}
	if c.plan.Node.Has(pki.Etcd) {
		a.member, err = member.New(member.Config{
			Plan: c.plan, Peers: a.peers, Units: a.units, Warn: a.board.Warn, TLS: store.ClientTLS(certs.Roots(c.plan, plan.EtcdCA)),
			Mounted: func() error { return a.disks.Mounted(plan.EtcdDir) }, MayRun: a.plans.MayRunEtcd,
		})
	}
	return a, err
}

// work runs the steps and the jobs. Once the node has a tombstone, it stops all that it has started,
// and only the membership rule goes on, since that knows when etcd may stop.
func (a *agent) work(ctx context.Context, all []steps.Step, jobs []job) {
	var lasting, working sync.WaitGroup
	defer lasting.Wait()
	workCtx, retire := context.WithCancel(ctx)
	if a.removed() {
		retire()
	}
	for _, step := range all {
		if step.Name == nodeapi.StepEtcd && a.member != nil {
			lasting.Go(func() { a.board.Keep(ctx, step) })
		} else {
			working.Go(func() { a.board.Keep(workCtx, step) })
		}
	}
	for _, run := range jobs {
		working.Go(func() { run(workCtx) })
	}
	for buried := a.peers.Tombstones.Changed.Next(); !a.removed() && live.Pause(ctx, time.Hour, buried); {
		buried = a.peers.Tombstones.Changed.Next()
	}
	retire()
	working.Wait()
	for ctx.Err() == nil {
		slog.Warn(membership.Removed(a.plan.Node.Name).String())
		if err := a.units.Kill(ctx, plan.KubeletUnit, plan.KubeProxyUnit, plan.SchedulerUnit, plan.ControllerManagerUnit, plan.APIServerUnit, plan.BalancerUnit); err != nil {
			slog.Error("stopping the removed node's units", "error", err)
		}
		live.Pause(ctx, time.Minute, nil)
	}
}

func (a *agent) removed() bool {
	_, removed := a.peers.Tombstones.Of(a.plan.Node.Identity)
	_, poolRemoved := a.peers.Tombstones.Of(a.plan.Node.Owner())
	return removed || poolRemoved
}

func (a *agent) reset(ctx context.Context) (aside nodeapi.Aside, err error) {
	if a.member != nil {
		if err := a.member.Spare(ctx, quorum.Reset); err != nil {
			return aside, nodeapi.Errorf(nodeapi.CodeRefused, "%v", err)
		}
		if aside, err = a.member.Reset(ctx); err != nil {
			return aside, err
		}
	}
	a.follower.Forget()
	return aside, enrol.Forget()
}

// relay is the job of raising one signal whenever another is.
func relay(from, to *live.Signal) job {
	return func(ctx context.Context) {
		for next := from.Next(); live.Pause(ctx, time.Hour, next); to.Raise() {
			next = from.Next()
		}
	}
}

// after lists the steps that another needs.
func after(names ...nodeapi.StepName) []nodeapi.StepName { return names }
