package agent

import (
	"context"
	"fmt"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/manifests"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/plan"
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
	ca, err := certs.Authority(plan.KubernetesCA)
	if err != nil {
		return err
	}
	api, err := kube.FromFile(c.url(), plan.ApproverCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	c.board.Warn("approver", "")
	c.session.Store(&session{api: api, applier: &manifests.Applier{
		Server: c.url(), CA: ca, Records: c.records, Manifests: c.plan.Manifests, Trial: c.inTrial(),
	}})
	defer c.session.Store(nil)
	c.sessions.Raise()
	approver.Run(ctx, approver.Config{
		Cluster: c.plan.Cluster, API: api, Records: c.records, Credentials: c.peers.Credentials, CA: ca,
		Reserved: reservedNames(c.plan), Roster: &c.roster, Warn: c.board.Warn,
		Clones: &c.clones, KubeletCAs: certs.Roots(c.plan, plan.KubernetesCA), Serving: c.serving,
	})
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
