package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func (w *worker) ready(ctx context.Context) error {
	own := w.own.Get()
	if own.err != "" || !w.board.Done(nodeapi.StepKubelet) {
		w.reached, w.registerBy = false, time.Time{}
	}
	if own.err != "" {
		return steps.Wait("the API", errors.New(own.err), "")
	}
	if own.node == nil {
		return w.register(ctx)
	}
	w.registerBy = time.Now() // it has been there, so it is not just late
	bootID, err := host.BootID()
	if err != nil {
		return err
	}
	if err := nodeReady(own.node, bootID, w.plan); err != nil {
		w.reached = false
		return err
	}
	if err := liftRebootCordon(ctx, own.node, bootID); err != nil {
		return err
	}
	// Asking again needs a control plane's firstboot, and stopping those must disturb nothing.
	if !w.reached || time.Since(w.reachedAt) > reachEvery && len(w.follower.Picture.Get().Ready()) > 0 {
		err = w.askToBeReached(ctx)
		w.reached, w.reachedAt = err == nil, time.Now()
	}
	return err
}

// register has a node whose Node was deleted enrol again, which restarts its kubelet.
func (w *worker) register(ctx context.Context) error {
	if w.registerBy.IsZero() {
		w.registerBy = time.Now().Add(registerWithin)
	}
	if time.Now().After(w.registerBy) {
		w.registerBy = time.Now().Add(registerWithin)
		if err := enrol.Forget(); err != nil {
			return err
		}
	}
	return w.unregistered(ctx, ownNode{})
}

// nodeReady does not believe a Ready that is left from an earlier boot.
func nodeReady(node *corev1.Node, bootID string, p *plan.Plan) error {
	if node.Status.NodeInfo.BootID != bootID || len(node.Status.Conditions) == 0 {
		return steps.Wait("the kubelet to report on this boot", nil, "")
	}
	if ready := node.Status.Conditions[0]; ready.Status != corev1.ConditionTrue {
		if !p.Cluster.BuiltinNetwork && strings.Contains(ready.Message, "NetworkPluginNotReady") {
			return steps.Wait("your own pod network", errors.New(ready.Message), "network.cni is none, so install one, as through manifests")
		}
		return steps.Wait("its Node to be Ready", errors.New(ready.Message), "")
	}
	if !approver.Declared(node, p.SignedRecord) {
		return steps.Wait("the approver to set its labels and taints", nil, "if this lasts, see the warnings of the control-plane nodes")
	}
	return nil
}

func (w *worker) askToBeReached(ctx context.Context) error {
	ready := w.follower.Picture.Get().Ready()
	if len(ready) == 0 {
		return w.follower.Picture.Get().Explain()
	}
	from := ready[rand.N(len(ready))]
	ctx, cancel := context.WithTimeout(ctx, 2*reachTimeout)
	defer cancel()
	if err := w.peers.Client(from).Reach(ctx, nodeapi.ReachQuery{Node: w.plan.Node.Name}); err != nil {
		// The kubelet asks the API whether its caller may call, and only logs why that failed.
		if cause := w.units.LastErrorAbout(ctx, plan.KubeletUnit, "webhook authorizer request"); cause != nil {
			err = fmt.Errorf("%w; the kubelet says: %w", err, cause)
		}
		return steps.Wait("the API server to reach its kubelet", fmt.Errorf("from %s: %w", from.Name, w.peers.Heed(err)),
			fmt.Sprintf("if this lasts, check that TCP port %d is open to the control plane, and that no CSR of this node was denied", plan.KubeletPort))
	}
	return nil
}

// liftRebootCordon puts the Node back in service after a reboot or a reimage, whether or not the
// operator is still watching.
func liftRebootCordon(ctx context.Context, node *corev1.Node, bootID string) error {
	if !drain.Rebooted(node, bootID) {
		return nil
	}
	api, err := kube.FromFile(kube.BalancerURL, plan.KubeletCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	// Even after success: the step is done once the mirror shows it.
	return steps.Wait("the cordon of its reboot to be lifted", drain.EndReboot(ctx, api, node),
		"if this lasts, uncordon it and delete its annotation "+drain.RebootAnnotation)
}
