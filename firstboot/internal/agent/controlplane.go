package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/manifests"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	launchPath = plan.RunDir + "/apiserver.json"
	// unreadyAfter failed checks in a row, the balancers are told to leave an API server. One slow
	// answer is no reason to cut every node's connections.
	unreadyAfter = 2
	reachTimeout = 5 * time.Second
)

// controlPlane has the steps and jobs of the control-plane role.
type controlPlane struct {
	*agent
	server  string
	readyz  func(context.Context) error
	backend live.Value[backend]
	// serving is the state of the node's own API server.
	serving   live.Value[serving]
	failures  int
	headStart headStart
	// followers counts the nodes that follow its view.
	followers func() int
	// resting is true while the API server is restarted for a certificate.
	resting atomic.Bool
	// answered is when it last passed its check.
	answered live.Value[time.Time]
	roster   live.Value[approver.Roster]
	clones   approver.Clones
	view     live.Value[nodeapi.View]
	session  atomic.Pointer[session]
	// sessions is raised when one begins.
	sessions live.Signal
}

type serving struct {
	launch
	ready bool
}

// session is the work on one cluster. A recovery ends it and begins another.
type session struct {
	api     *kube.Client
	applier *manifests.Applier
}

func newControlPlane(ctx context.Context, a *agent) *controlPlane {
	c := &controlPlane{agent: a, server: a.plan.Node.Peer().URL(plan.APIServerPort)}
	c.headStart = headStart{self: a.plan.Node.Peer(), first: a.plan.Cluster.ControlPlanes[0]}
	c.readyz = units.HTTPProbe(c.server+"/readyz", certs.Roots(a.plan, plan.KubernetesCA))
	// A firstboot that is started again finds the API server as the last one left it.
	last, _ := durable.Load[launch](launchPath)
	// It is probed before the first view goes out, since "not ready" would cut every node's connections.
	ctx, cancel := context.WithTimeout(ctx, often)
	defer cancel()
	ready := last.Lineage.Cluster != "" && c.readyz(ctx) == nil
	c.serving.Set(serving{launch: last, ready: ready})
	c.view.Set(nodeapi.View{Lineage: last.Lineage, Ready: ready, Version: a.plan.Versions().APIServer})
	c.answered.Set(time.Now())
	a.vip = c.newVIP()
	return c
}

func (c *controlPlane) steps() []steps.Step {
	var all []steps.Step
	if c.member == nil {
		all = append(all, steps.Step{Name: nodeapi.StepEtcd, For: "etcd quorum", After: after(nodeapi.StepAddress), Every: often, Check: c.findEtcd})
	}
	roots := certs.Roots(c.plan, plan.KubernetesCA)
	local := plan.Peer{Address: loopback}
	manager := units.HTTPProbe(local.URL(plan.ControllerManagerPort)+"/healthz", roots)
	scheduler := units.HTTPProbe(local.URL(plan.SchedulerPort)+"/healthz", roots)
	return append(all,
		steps.Step{
			Name: nodeapi.StepAPIServer, For: "the API server", After: after(nodeapi.StepAddress, nodeapi.StepCertificates),
			Every: often, Wake: &c.backend.Signal, Check: c.apiServer,
		},
		steps.Step{
			Name: nodeapi.StepControllers, For: "the controller manager and the scheduler", After: after(nodeapi.StepAPIServer),
			Every: steady, Wake: &c.serving.Signal, Check: func(ctx context.Context) error {
				if !c.serving.Get().ready {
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
	jobs := []job{c.runSessions, c.publish, c.renew}
	if c.member != nil {
		jobs = append(jobs, c.followOwnMember)
	}
	if c.vip != nil {
		jobs = append(jobs, c.keepVIP)
	}
	return jobs
}

func (c *controlPlane) apiServer(ctx context.Context) error {
	err := c.keepAPIServer(ctx)
	state := c.serving.Get()
	if c.failures++; err == nil {
		c.failures = 0
		c.answered.Set(time.Now())
	}
	state.ready = err == nil || (state.ready && c.failures < unreadyAfter)
	c.serving.Set(state)
	return err
}

// keepAPIServer starts the API server only on healthy etcd. One that runs is left to ride out a loss
// of quorum.
func (c *controlPlane) keepAPIServer(ctx context.Context) error {
	if c.resting.Load() {
		return steps.Wait("its API server to restart for a new certificate", nil, "")
	}
	b, current := c.backend.Get(), c.serving.Get().launch
	if current.outdated(b) {
		c.serving.Set(serving{})
		if err := c.units.Kill(ctx, plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit); err != nil {
			c.serving.Set(serving{launch: current})
			return err
		}
	}
	unit, err := c.units.State(ctx, plan.APIServerUnit)
	if err != nil {
		return err
	}
	if !unit.Wanted {
		if !b.healthy {
			return steps.Wait("healthy etcd", nil, "")
		}
		if err := c.plans.Decide(ctx); err != nil {
			return err
		}
		if err := c.installer.Need("kube-apiserver"); err != nil {
			return err
		}
		if err := c.headStart.wait(time.Now(), c.follower.Picture.Get(), c.followers(), c.nodeIsUp()); err != nil {
			return err
		}
		env := plan.EtcdServersVariable + "=" + strings.Join(store.Endpoints(b.servers), ",") + "\n"
		next := launch{Lineage: b.lineage, Servers: b.servers}
		if err := errors.Join(durable.Write(plan.APIServerEnvPath, 0o644, []byte(env)), durable.Save(launchPath, next)); err != nil {
			return err
		}
		c.serving.Set(serving{launch: next})
	}
	return c.units.Keep(ctx, plan.APIServerUnit, c.readyz)
}

// nodeIsUp does not wait for a pod network of the user's own, which may come much later.
func (c *controlPlane) nodeIsUp() bool {
	return c.board.Done(nodeapi.StepReady) || !c.plan.Cluster.BuiltinNetwork && c.board.Done(nodeapi.StepKubelet)
}

// publish keeps the view that every node's balancer follows.
func (c *controlPlane) publish(ctx context.Context) {
	for ctx.Err() == nil {
		served, enrolled := c.serving.Next(), c.roster.Next()
		state, roster := c.serving.Get(), c.roster.Get()
		view := nodeapi.View{
			Lineage: state.Lineage, Ready: state.ready, Version: c.plan.Versions().APIServer,
			ControlPlanes: roster.ControlPlanes, Etcd: roster.Etcd, ClaimEvery: follow.ClaimEvery(roster.Nodes),
		}
		if status := c.status(); !view.Ready {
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

// runSessions runs the approver for as long as the API server serves one cluster.
func (c *controlPlane) runSessions(ctx context.Context) {
	for again := true; again; {
		changed := c.serving.Next()
		if state := c.serving.Get(); state.ready {
			warning := ""
			if err := c.runSession(ctx, state.launch); err != nil {
				warning = "the approver cannot start: " + err.Error()
			}
			c.board.Warn("approver", warning)
		}
		again = live.Pause(ctx, steady, changed)
	}
}

func (c *controlPlane) runSession(ctx context.Context, on launch) error {
	ca, err := certs.Authority(plan.KubernetesCA)
	if err != nil {
		return err
	}
	api, err := kube.FromFile(c.server, plan.ApproverCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	etcd, err := dialEtcd(c.plan, on.Servers)
	if err != nil {
		return fmt.Errorf("making an etcd client: %w", err)
	}
	defer etcd.Close()
	records := &store.Records{Etcd: etcd, Trust: c.credentials.Trust, Tombstones: c.peers.Tombstones}
	c.board.Warn("approver", "")
	c.session.Store(&session{api: api, applier: &manifests.Applier{
		Server: c.server, CA: ca, Records: records, Manifests: c.plan.Manifests, Trial: c.plans.Status().Trial == c.running.Ref,
	}})
	defer c.session.Store(nil)
	c.sessions.Raise()

	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		approver.Run(ctx, approver.Config{
			Cluster: c.plan.Cluster, API: api, Records: records, Credentials: c.credentials, CA: ca,
			Reserved: reservedNames(c.plan), Roster: &c.roster, Warn: c.board.Warn,
			Clones: &c.clones, KubeletCAs: certs.Roots(c.plan, plan.KubernetesCA), Serving: func() bool { return c.serving.Get().ready },
		})
	})
	for changed := c.serving.Next(); reflect.DeepEqual(c.serving.Get().launch, on) && live.Pause(ctx, time.Hour, changed); {
		changed = c.serving.Next()
	}
	stop()
	wg.Wait()
	c.roster.Set(approver.Roster{})
	return nil
}

func reservedNames(p *plan.Plan) []string {
	var names []string
	for _, cert := range p.Certificates {
		names = append(names, cert.Subject.DNSNames...)
		for _, address := range cert.Subject.Addresses {
			names = append(names, address.String())
		}
	}
	return names
}

func (c *controlPlane) reach(ctx context.Context, node string) error {
	s := c.session.Load()
	if s == nil {
		return fmt.Errorf("the API server of %s is not ready", c.plan.Node.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	return s.api.ReachKubelet(ctx, node)
}
