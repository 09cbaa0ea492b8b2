package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// watchNodes mirrors the node's own Node, and follows the others' sites, with the kubelet's certificate, anew after each enrolment, since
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
	nodes := api.MirrorNodes()
	nodes.Only(w.plan.Node.Name)
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() { nodes.Run(ctx) })
	if w.plan.Cluster.BuiltinNetwork {
		w.routes.List = api.ListNodes
		wg.Go(func() { w.routes.Run(ctx, cluster) })
	}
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

// allSites goes on from the last known ones while they cannot be learnt, and says so if the API is not the cause.
func (w *worker) allSites(own ownNode) (nodeapi.Sites, error) {
	const remedy = "if this lasts, see the warnings and the logs of the control-plane nodes"
	var trouble error
	if text := w.routes.Trouble.Get(); text != "" {
		trouble = errors.New(text)
	}
	all := w.sites.Whole()
	if all.Digest == "" {
		return all, steps.Wait("the routes to other nodes' pods", trouble, remedy)
	}
	if own.err != "" {
		trouble = nil
	}
	w.board.Warn("routes", w.untold.Warning("its routes to other nodes' pods may be out of date", trouble, time.Minute))
	return all, nil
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
