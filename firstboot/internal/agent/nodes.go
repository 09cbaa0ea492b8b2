package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/podnet"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// watchNodes mirrors the Nodes with the kubelet's certificate, anew after each enrolment, since
// that may be in another cluster.
func (w *worker) watchNodes(ctx context.Context) {
	for again := true; again; {
		changed := w.board.Changed.Next()
		if cluster := w.cluster(); w.enroller.Enrolled(cluster) {
			w.own.Set(ownNode{err: w.mirror(ctx, cluster).Error()})
		}
		again = live.Pause(ctx, steady, changed)
	}
}

func (w *worker) mirror(ctx context.Context, cluster string) error {
	api, err := kube.FromFile(kube.BalancerURL, plan.KubeletCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	nodes := api.MirrorNodes(nil)
	if !w.plan.Cluster.BuiltinNetwork {
		nodes.Only(w.plan.Node.Name) // the others matter only for routes
	}
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() { nodes.Run(ctx) })
	policies, pods := api.MirrorPolicies(), api.MirrorPods(w.plan.Node.Name)
	if w.plan.Cluster.NetworkPolicy {
		wg.Go(func() { policies.Run(ctx) })
		wg.Go(func() { pods.Run(ctx) })
	}
	for w.cluster() == cluster && ctx.Err() == nil {
		changed, followed := nodes.Changed.Next(), w.follower.Picture.Next()
		policyChanged, podChanged := policies.Changed.Next(), pods.Changed.Next()
		// The node learns of its own Node last, so that no pod gets a network before the policies are known.
		if err := cmp.Or(nodes.Err(), w.policy.learn(policies, pods)); err != nil {
			w.own.Set(ownNode{node: w.own.Get().node, err: err.Error()})
		} else {
			w.sites.Set(w.otherSites(nodes.All()))
			w.own.Set(ownNode{node: nodes.Get(w.plan.Node.Name)})
		}
		live.Pause(ctx, coalesce, nil)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-followed:
		case <-policyChanged:
		case <-podChanged:
		}
	}
	return errors.New("the cluster has changed")
}

func (w *worker) otherSites(nodes []*corev1.Node) []podnet.Site {
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	var sites []podnet.Site
	for _, node := range nodes {
		if node.Name != w.plan.Node.Name {
			sites = append(sites, podnet.SiteOf(node, w.plan.Cluster.PodRanges))
		}
	}
	return sites
}

// unregistered says why the node sees no Node of its own.
func (w *worker) unregistered(ctx context.Context, own ownNode) error {
	if own.err != "" {
		return steps.Wait("its Node to be registered", errors.New(own.err), "")
	}
	// A kubelet without a Node logs many errors that only follow from this one.
	cause := w.units.LastErrorAbout(ctx, plan.KubeletUnit, "Unable to register node")
	if cause == nil {
		cause = w.units.LastError(ctx, plan.KubeletUnit)
	}
	return steps.Wait("the kubelet to register its Node", cause, fmt.Sprintf("if this lasts, see `rekindle logs %s kubelet`", w.plan.Node.Name))
}
