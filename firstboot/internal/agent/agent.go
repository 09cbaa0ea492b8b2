// Package agent puts firstboot's parts together: which steps a node has, what each needs first, and
// the standing jobs beside them. This file makes every part, and hands it what it needs. No part knows
// the agent.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/examine"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/server"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/patch"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/rollout"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/member"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube/apiserver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/disks"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/packages"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/settings"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/podnet"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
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

// agent is one run of firstboot.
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
	plans     *trial.Node
	settings  *settings.Settler
	patcher   *patch.Patcher
	system    host.Recent
	directory *directory
	// etcd and keeper are nil on a worker.
	etcd   *store.Client
	keeper *rollout.Keeper
	// member and controlPlane are nil unless the node has that role.
	member       *member.Member
	controlPlane *controlPlane

	policy *policy
	wiping wiping

	steps []steps.Step
	jobs  []job
}

// Run runs the node until ctx is done.
func Run(ctx context.Context) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	go limitGarbage(ctx)
	a, err := newAgent(ctx, quit)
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
	a.board.List(a.steps)
	var wg sync.WaitGroup
	working, stop := context.WithCancel(ctx)
	defer stop()
	a.wiping.asked, a.wiping.idle = stop, make(chan struct{})
	wg.Go(func() { a.work(working) })
	err = a.server().Serve(ctx, listener)
	quit()
	wg.Wait()
	return err
}

// newAgent starts nothing. quit ends this run of firstboot.
func newAgent(ctx context.Context, quit func()) (*agent, error) {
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
		config: c, started: time.Now(), board: steps.NewBoard(), units: units.New(c.plan),
		peers:     &peers.Clients{Credentials: c.credentials, Tombstones: peers.OpenTombstones(plan.StateDir+"/tombstones.json", c.credentials.Trust)},
		installer: artifacts.NewInstaller(c.plan.Artifacts, c.plan.Sources, plan.CacheDir, plan.ReceiptsDir),
		disks:     disks.New(c.plan.Machine),
	}
	if err := a.peers.Tombstones.AddFrom(plan.RevokedPath); err != nil {
		slog.Error("could not keep the config's revocations", "error", err)
	}
	a.follower = follow.New("/", c.plan.Cluster, c.plan.Versions().Kubelet, a.peers)
	a.enroller = &enrol.Enroller{Root: "/", Server: kube.BalancerURL, Plan: c.plan, Identity: c.keys.Identity, Restart: func(ctx context.Context) error {
		return a.units.Restart(ctx, plan.KubeletUnit, plan.KubeProxyUnit)
	}}
	a.directory = &directory{node: c.plan.Node, follower: a.follower, peers: a.peers}
	a.settings = settings.New(c.plan, c.running.Ref.Serial, c.store.Embedded.Plan)
	a.patcher = &patch.Patcher{
		Path: patch.StatePath, Window: c.plan.Window, Updater: packages.NewUpdater(c.plan), Node: patchedNode{a}, Warn: a.board.Warn,
	}
	a.patcher.Load()
	trying, err := a.addPlans()
	if err == nil && isCore(c.plan.Node) {
		err = a.addEtcd()
	}
	if err != nil {
		return nil, err
	}
	if c.plan.Node.Has(pki.ControlPlane) {
		a.addControlPlane(ctx)
	}
	a.addSteps(trying, quit)
	return a, nil
}

func (a *agent) inTrial() bool { return a.plans.Status().Trial == a.running.Ref }

func isCore(node plan.Record) bool { return node.Has(pki.Etcd) || node.Has(pki.ControlPlane) }

// addPlans reports whether this run began as a trial, other than one that excuses the API server.
func (a *agent) addPlans() (trying bool, err error) {
	a.plans = &trial.Node{
		Store: a.store, Running: a.running, Self: a.plan.Node.Peer(), System: trial.Machine{Manager: a.units}, Peers: a.peers,
		Steps: a.board.Steps, Keepers: a.directory.keepers, Holders: a.directory.allHolders, Busy: a.patcher.Busy,
		Foresee: a.settings.Foresee, Outdated: a.settings.Withdraw,
		Has: func(address netip.Addr) bool { _, err := host.LinkOf(address); return err == nil },
	}
	if a.running == a.store.Embedded {
		// A first boot must not wait for control planes that are off.
		a.installer.AskHolders(a.directory.readyHolders)
	} else {
		a.installer.AskHolders(a.directory.allHolders)
	}
	state, err := a.plans.Load()
	a.policy = &policy{cluster: a.plan.Cluster, onTrial: a.inTrial}
	if err == nil && state.Trial != nil && a.plan.Cluster.NetworkPolicy {
		good, unreadable := a.store.Plan(state.Good)
		a.policy.begins = unreadable == nil && good.Plan != nil && !good.Plan.Cluster.NetworkPolicy
	}
	return state.Trial != nil && !slices.Contains(state.Trial.Excused, nodeapi.StepAPIServer), err
}

// addEtcd adds what control-plane and etcd nodes have in common, and the member if there is one.
func (a *agent) addEtcd() error {
	self, servers := a.plan.Node.Peer(), a.plan.Cluster.Etcd
	if a.plan.Node.Has(pki.Etcd) {
		servers = []plan.Peer{self}
	}
	credentials := store.ClientTLS(certs.Roots(a.plan, plan.EtcdCA))
	client, err := store.Dial(credentials, store.Endpoints(servers)...)
	if err != nil {
		return fmt.Errorf("making an etcd client: %w", err)
	}
	a.etcd = &store.Client{Client: client}
	a.keeper = &rollout.Keeper{
		Self: self.Name, Etcd: a.etcd, Store: &rollout.Store{Etcd: client, Trust: a.credentials.Trust, Keys: a.planKeys},
		CopyPath: plan.StateDir + "/committed-plans.json", Warn: a.board.Warn,
	}
	a.plans.Local = a.keeper.Local
	a.jobs = append(a.jobs, a.etcd.Follow, func(ctx context.Context) { a.keeper.PerCluster(ctx, a.keeper.KeepCopy) })
	if a.plan.Node.Has(pki.Etcd) {
		a.member = member.New(member.Config{
			Plan: a.plan, Peers: a.peers, Units: a.units, Warn: a.board.Warn, Etcd: a.etcd, TLS: credentials,
			Mounted: func() error { return a.disks.Mounted(plan.EtcdDir) }, MayRun: a.plans.MayRunEtcd, Startable: a.etcdStartable,
		})
		a.keeper.CopyPath, a.keeper.Holds = plan.EtcdDir+"/committed-plans.json", a.member.Holds
		a.directory.heardOf = a.member.Asked.Get
	}
	return nil
}

func (a *agent) addControlPlane(ctx context.Context) {
	c := &controlPlane{
		plan: a.plan, board: a.board, units: a.units, peers: a.peers, installer: a.installer, follower: a.follower,
		etcd: a.etcd, keeper: a.keeper, directory: a.directory,
		records: &store.Records{Etcd: a.etcd.Client, Trust: a.credentials.Trust, Tombstones: a.peers.Tombstones},
		uploads: &rollout.Uploads{Dir: plan.StateDir + "/uploads", Running: a.running.Envelope.Firstboot, Executable: a.plans.System.Executable()},
		inTrial: a.inTrial, removed: a.removed,
	}
	if a.member != nil && a.plan.Machine.EtcdDisk != nil {
		c.uploads.Lasting = plan.EtcdDir + "/uploads"
	}
	c.server = apiserver.New(ctx, apiserver.Config{
		Units: a.units, Etcd: &a.etcd.Backend, EnvPath: plan.APIServerEnvPath, LaunchPath: apiserver.LaunchPath,
		Probe: units.HTTPProbe(c.url()+"/readyz", certs.Roots(a.plan, plan.KubernetesCA)),
		MayStart: func(ctx context.Context) error {
			if err := a.plans.MayJoin(ctx); err != nil {
				return err
			}
			return a.installer.Need("kube-apiserver")
		},
	})
	state := c.server.State.Get()
	c.view.Set(nodeapi.View{Lineage: state.Lineage, Ready: state.Ready, Version: a.plan.Versions().APIServer})
	c.vip = newVIP(a.plan, c.server)
	a.controlPlane = c
}

// addSteps lists the steps in the order in which a status shows them, and the jobs.
func (a *agent) addSteps(trying bool, quit func()) {
	clone := &cloneRole{plan: a.plan, board: a.board, units: a.units, peers: a.peers, follower: a.follower, enroller: a.enroller, quit: quit}
	m := &machine{
		plan: a.plan, board: a.board, units: a.units, installer: a.installer, disks: a.disks, plans: a.plans, clone: clone, settings: a.settings,
		drift: host.Drift{Plan: a.plan}, packages: packages.New(a.plan), metadata: host.Table{Name: "rekindle-metadata", Action: host.DropForwarded},
	}
	w := newWorker(workerInputs{
		plan: a.plan, board: a.board, units: a.units, peers: a.peers, installer: a.installer, follower: a.follower,
		enroller: a.enroller, plans: a.plans, clone: clone, policy: a.policy, trying: trying,
	})
	a.steps = m.steps()
	a.jobs = slices.Concat(a.jobs, w.jobs(), []job{
		a.follower.Run, a.installer.Run, a.plans.Prepare, a.patcher.Run, func(ctx context.Context) { a.peers.Claim(ctx, &a.follower.Claiming) },
	})
	if a.plan.Cluster.Metrics {
		a.jobs = append(a.jobs, a.serveMetrics)
	}
	if a.member != nil {
		a.steps, a.jobs = append(a.steps, a.memberStep()), append(a.jobs, a.memberJobs()...)
	}
	if c := a.controlPlane; c != nil {
		m.leave = c.leave
		a.steps, a.jobs = slices.Concat(a.steps, c.steps(), w.steps(), []steps.Step{c.manifestsStep()}), append(a.jobs, c.jobs()...)
	} else {
		a.steps = append(a.steps, w.steps()...)
	}
}

// server returns the node API, with the routes of the node's roles.
func (a *agent) server() *server.Server {
	api := &server.Server{
		Plan: a.plan, Credentials: a.credentials, Tombstones: a.peers.Tombstones,
		Status: a.status, Vouch: a.enroller.Vouch, Reset: a.reset, Wipe: a.wipe, Reboot: a.reboot, InstallDisk: installDisk,
		Patcher: a.patcher, Plans: a.plans, Etcd: a.member, Informed: func() bool { return a.follower.Picture.Get().Lineage.Cluster != "" && !a.removed() },
		Examiner: &examine.Examiner{Plan: a.plan, Dial: new(net.Dialer).DialContext, Trouble: a.units.Trouble, Policy: a.policy.state},
	}
	if a.plan.Cluster.BuiltinNetwork {
		api.Examiner.AsPod = podnet.AsPod
	}
	if a.keeper != nil {
		api.Keeper = a.keeper
	}
	if a.member != nil {
		api.Examiner.Etcd = a.member.Space
	}
	if c := a.controlPlane; c != nil {
		api.View, api.Reach, api.Clones, api.Uploads, api.Kubernetes = &c.view, c.reach, &c.clones, c.uploads, c.actAs
		api.Turns, api.Sites = c.turns(), &c.sites
	}
	return api
}
