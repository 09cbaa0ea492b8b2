package agent

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/manifests"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// session is a control plane's work on one cluster. A recovery ends it and begins another.
type session struct {
	api     *kube.Client
	applier *manifests.Applier
}

// runSessions runs the approver for as long as the API server serves one cluster.
func (c *controlPlane) runSessions(ctx context.Context) {
	for again := true; again; {
		changed := c.server.State.Next()
		if state := c.server.State.Get(); state.Ready {
			c.server.During(ctx, state.Launch, func(ctx context.Context) {
				if err := c.runSession(ctx); err != nil {
					c.board.Warn("approver", "the approver cannot start: "+err.Error())
				}
			})
		}
		again = live.Pause(ctx, steady, changed)
	}
}

func (c *controlPlane) runSession(ctx context.Context) error {
	ca, err := certs.Authority(c.plan, plan.KubernetesCA)
	if err != nil {
		return err
	}
	api, err := kube.FromFile(c.url(), plan.ApproverCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	c.board.Warn("approver", "")
	applier := &manifests.Applier{Server: c.url(), CA: ca, Records: c.records, Manifests: c.plan.Manifests, Trial: c.inTrial(), MayRollBack: c.inTrial}
	c.session.Store(&session{api: api, applier: applier})
	defer c.session.Store(nil)
	c.sessions.Raise()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.barRemoved(ctx, applier) })
	nodes := api.MirrorNodes()
	wg.Go(func() {
		c.sites.Run(ctx, nodes, &nodes.Changed, c.plan.Cluster.PodRanges, func(text string) { c.board.Warn("pod range", text) })
	})
	approver.Run(ctx, approver.Config{
		Self: c.plan.Node.Name, Colleagues: func() []plan.Peer { return c.follower.Picture.Get().Ready() }, Nodes: nodes,
		Cluster: c.plan.Cluster, API: api, Records: c.records, Credentials: c.peers.Credentials, CA: ca,
		Reserved: reservedNames(c.plan), Roster: &c.roster, Warn: c.board.Warn,
		Clones: &c.clones, KubeletCAs: certs.Roots(c.plan, plan.KubernetesCA), Serving: c.serving,
	})
	c.roster.Set(approver.Roster{})
	return nil
}

func (c *controlPlane) barRemoved(ctx context.Context, applier *manifests.Applier) {
	const failing = "it cannot keep removed nodes from filing CSRs"
	defer c.board.Warn("removed", "")
	var streak live.Streak
	for again := true; again; {
		changed := c.records.Tombstones.Changed.Next()
		pause, err := time.Hour, applier.BarRemoved(ctx)
		if err != nil {
			pause = steady
		}
		if !c.serving() {
			err = nil // its step says why
		}
		c.board.Warn("removed", streak.Warning(failing, err, time.Minute))
		again = live.Pause(ctx, pause, changed)
	}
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

// actAs returns a way to the node's API server with a certificate that lasts for one call.
func (c *controlPlane) actAs(subject pki.Subject) (string, *http.Transport, error) {
	ca, err := certs.Authority(c.plan, plan.KubernetesCA)
	if err != nil {
		return "", nil, err
	}
	pair, err := ca.Issue(subject, time.Now(), 10*time.Minute)
	if err != nil {
		return "", nil, err
	}
	cert, err := pair.TLS()
	return c.url(), &http.Transport{TLSClientConfig: &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{cert}, RootCAs: certs.Roots(c.plan, plan.KubernetesCA),
	}}, err
}
