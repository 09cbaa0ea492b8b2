package agent

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/podnet"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/sites"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	containerdSocket = "/run/containerd/containerd.sock"
	// registerWithin is how long a healthy kubelet gets to make its Node. It does that once per
	// process, so after that the Node has been deleted.
	registerWithin = time.Minute
	// reachEvery is how long it counts that the API server has reached the kubelet. A firewall or an
	// expired serving certificate can end that, while the Node stays Ready.
	reachEvery = 5 * time.Minute
	// coalesce gathers a burst of changes to the Node, its pods and the policies into one pass.
	coalesce = 100 * time.Millisecond
)

// workerInputs are the parts that the worker's steps use.
type workerInputs struct {
	plan      *plan.Plan
	board     *steps.Board
	units     *units.Manager
	peers     *peers.Clients
	installer *artifacts.Installer
	follower  *follow.Follower
	enroller  *enrol.Enroller
	plans     *trial.Node
	clone     *cloneRole
	policy    *policy
	// trying is true if this run began as a trial, other than one that excuses the API server.
	trying bool
}

// worker has the steps that make the machine a Node. Every role has them.
type worker struct {
	workerInputs
	apiReady, kubeletHealthy, proxyHealthy func(context.Context) error

	// own is this machine's Node, and sites are all nodes' places in the pod network, which routes keeps.
	own    live.Value[ownNode]
	sites  sites.Table
	routes sites.Follower
	untold live.Streak
	// progress is raised when a step of this node or its Node changes; routing also when a site does.
	progress, routing live.Signal

	runcRuns bool
	images   *artifacts.Importer
	network  podnet.Network
	// These two are true from a flush of nftables until their rules are back.
	lacksServices, lacksHostPorts bool
	// registerBy is when a missing Node counts as deleted. It is zero until the kubelet is healthy.
	registerBy time.Time
	reached    bool
	reachedAt  time.Time
}

type ownNode struct {
	node *corev1.Node
	// err is why the node cannot say, if it cannot.
	err string
}

func newWorker(in workerInputs) *worker {
	health := func(port uint16) func(context.Context) error {
		return units.HTTPProbe("http://"+netip.AddrPortFrom(loopback, port).String()+"/healthz", nil)
	}
	w := &worker{
		workerInputs: in, network: podnet.Network{Cluster: in.plan.Cluster.PodRanges, BinDir: in.plan.Host.BinDir},
		apiReady:       units.HTTPProbe(kube.BalancerURL+"/readyz", certs.Roots(in.plan, plan.KubernetesCA)),
		kubeletHealthy: health(plan.KubeletHealthPort), proxyHealthy: health(plan.KubeProxyHealthPort),
	}
	w.routes = sites.Follower{Picture: &in.follower.Picture, Peers: in.peers, Cluster: in.plan.Cluster.PodRanges, Apply: w.sites.Apply}
	w.images = in.installer.Importer(in.plan.Images, in.plan.Host.BinDir)
	w.own.Set(ownNode{err: "it has not enrolled yet"})
	return w
}

func (w *worker) steps() []steps.Step {
	kubeletAfter := after(nodeapi.StepAddress, nodeapi.StepPackages, nodeapi.StepRuntime, nodeapi.StepEnrol)
	if w.trying {
		// In an upgrade, a control plane's own API server may be the only one of the kubelet's release.
		kubeletAfter = append(kubeletAfter, nodeapi.StepAPIServer)
	}
	return []steps.Step{
		{Name: nodeapi.StepRuntime, For: "containerd", After: after(nodeapi.StepHost), Every: steady, Wake: &w.installer.Changed, Check: w.runtime},
		{Name: nodeapi.StepAPIAccess, For: "a ready API server", After: after(nodeapi.StepHost), Every: steady, Wake: &w.follower.Picture.Signal, Check: w.access},
		w.planStep(),
		// Enrolling does not wait for the address: the approver's denial tells the operator of a clone outside its ranges.
		{Name: nodeapi.StepEnrol, For: "its certificate", After: after(nodeapi.StepClock, nodeapi.StepAPIAccess, nodeapi.StepPlan), Every: steady, Wake: &w.follower.Picture.Signal, Check: w.enrol},
		{Name: nodeapi.StepKubelet, For: "the kubelet", After: kubeletAfter, Every: steady, Wake: &w.progress, Check: w.kubelet},
		{Name: nodeapi.StepNetwork, For: "the pod network", After: after(nodeapi.StepAddress, nodeapi.StepPackages, nodeapi.StepEnrol), Every: steady, Wake: &w.routing, Check: w.podNetwork},
		{Name: nodeapi.StepReady, For: "its Node to be Ready", After: after(nodeapi.StepKubelet), Every: steady, Wake: &w.progress, Check: w.ready},
	}
}

// planStep asks a worker's cluster only once that has a ready API server. Until then the worker has
// nothing to start, and a thousand of them would keep the control plane from starting.
func (w *worker) planStep() steps.Step {
	return steps.Step{
		Name: nodeapi.StepPlan, For: "the cluster to say which plan it runs", Every: time.Hour, Wake: &w.follower.Picture.Signal,
		Check: func(ctx context.Context) error {
			if picture := w.follower.Picture.Get(); !w.plans.Decided() && !isCore(w.plan.Node) && len(picture.Ready()) == 0 {
				return picture.Explain()
			}
			return w.plans.Decide(ctx)
		},
	}
}

func (w *worker) jobs() []job {
	return []job{
		w.watchNodes, w.renewProxy, w.reissue,
		relay(&w.board.Changed, &w.progress), relay(&w.own.Signal, &w.progress),
		relay(&w.own.Signal, &w.routing), relay(&w.sites.Changed, &w.routing),
		relay(&w.policy.known.Signal, &w.routing), relay(&w.policy.settled.Signal, &w.progress),
	}
}

func (w *worker) runtime(ctx context.Context) error {
	if err := w.installer.Need("containerd", "runc"); err != nil {
		return err
	}
	// No unit runs runc, so nothing else would show a trial that it is broken.
	if !w.runcRuns {
		if _, err := host.Run(ctx, w.plan.Host.BinDir+"/runc", "--version"); err != nil {
			return steps.Wait("a runc that runs", err, "choose another release in versions.runc")
		}
		w.runcRuns = true
	}
	if err := w.units.Keep(ctx, plan.ContainerdUnit, units.DialProbe("unix", containerdSocket)); err != nil {
		return err
	}
	return w.images.Need(ctx)
}

func (w *worker) access(ctx context.Context) error {
	if err := w.units.Keep(ctx, plan.BalancerUnit, units.ListenProbe(netip.AddrPortFrom(loopback, plan.BalancerPort))); err != nil {
		return err
	}
	picture := w.follower.Picture.Get()
	if len(picture.Ready()) > 0 {
		return nil
	}
	// An API server goes on serving when its firstboot is stopped.
	if picture.Unknown() && w.apiReady(ctx) == nil {
		return nil
	}
	return picture.Explain()
}

func (w *worker) cluster() string { return w.follower.Picture.Get().Lineage.Cluster }

func (w *worker) enrol(ctx context.Context) error {
	cluster := w.cluster()
	if cluster == "" {
		return w.follower.Picture.Get().Explain()
	}
	if err := w.plans.MayJoin(ctx); err != nil {
		return err
	}
	if err := w.clone.confirm(ctx, cluster, w.own.Get().node); err != nil {
		return err
	}
	return w.enroller.Ensure(ctx, cluster)
}

func (w *worker) kubelet(ctx context.Context) error {
	if !w.enroller.Enrolled(w.cluster()) {
		return steps.Wait("the node to enrol", nil, "")
	}
	// The kubelet does not sync its serving certificate, so a power cut can empty it. It then refuses
	// to start, though it asks for a new one if there is none.
	if err := cmp.Or(w.installer.Need("kubelet"), w.policy.mayRunPods(w.own.Get()), host.ClearCheckpoints(), certs.DropUnreadable(plan.KubeletServingCertPath)); err != nil {
		return err
	}
	return w.units.Keep(ctx, plan.KubeletUnit, w.kubeletHealthy)
}

// podNetwork goes on from the last known Nodes while the API is away.
func (w *worker) podNetwork(ctx context.Context) error {
	own := w.own.Get()
	if own.node == nil {
		return w.unregistered(ctx, own)
	}
	self := sites.Of(own.node, w.plan.Cluster.PodRanges)
	self.Addresses = w.plan.Node.Addresses
	if err := w.policy.keep(self); err != nil {
		return err
	}
	flush := w.mendFlush(ctx)
	proxy := w.installer.Need("kube-proxy")
	if proxy == nil && w.plan.HasUnit(plan.KubeProxyUnit) {
		proxy = w.units.Keep(ctx, plan.KubeProxyUnit, w.proxyHealthy)
	}
	if proxy == nil && flush != nil {
		proxy = steps.Wait("its rules to be back after a flush of nftables", flush, "")
	}
	if !w.plan.Cluster.BuiltinNetwork {
		return proxy
	}
	if err := w.installer.Need("bridge"); err != nil {
		return err
	}
	if len(self.Ranges) == 0 {
		return steps.Wait("the controller manager to give its Node a pod range", nil, "if this lasts, check that network.pods has room for another node")
	}
	all, err := w.allSites(own)
	if err != nil {
		return err
	}
	return cmp.Or(w.network.Ensure(ctx, self, all), proxy, w.policy.mayBegin())
}

// mendFlush brings back the rules of others after a firewall's reload.
func (w *worker) mendFlush(ctx context.Context) error {
	flushed, err := host.Flushed()
	if flushed {
		w.lacksServices, w.lacksHostPorts = w.plan.HasUnit(plan.KubeProxyUnit), true
	}
	var services, hostPorts error
	if w.lacksServices {
		services = w.units.Restart(ctx, plan.KubeProxyUnit)
	}
	if w.lacksHostPorts {
		hostPorts = podnet.RestoreHostPorts(ctx)
	}
	w.lacksServices, w.lacksHostPorts = services != nil, hostPorts != nil
	return cmp.Or(err, services, hostPorts)
}
