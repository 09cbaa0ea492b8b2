package agent

import (
	"cmp"
	"errors"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/podnet"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// policy is the node's part in enforcing NetworkPolicies.
type policy struct {
	cluster plan.Cluster
	// begins is true if this run began as the trial of a plan that turns policies on, and onTrial while that lasts.
	begins  bool
	onTrial func() bool

	known  live.Value[podnet.Policies]
	screen podnet.Screen
	// settled is true once the screen has been as the plan asks, in this run.
	settled live.Value[bool]
}

// learn takes in what the mirrors hold, unless they are not up to date.
func (p *policy) learn(policies *kube.Mirror[*kube.Policy], pods *kube.Mirror[*corev1.Pod]) error {
	if !p.cluster.NetworkPolicy {
		return nil
	}
	if err := policies.Err(); apierrors.IsForbidden(err) {
		// In an upgrade, a node may have its turn before the control plane that brings it the right.
		last := p.known.Get()
		last.Unread = err.Error()
		p.known.Set(last)
		return nil
	} else if err = cmp.Or(err, pods.Err()); err != nil {
		return err
	}
	p.known.Set(podnet.PoliciesOf(policies.All(), pods.All()))
	return nil
}

func (p *policy) keep(self podnet.Site) (err error) {
	switch {
	case p.begins && p.onTrial():
		return nil // the firstboot that a rollback brings back may not know how to take a screen away
	case p.cluster.NetworkPolicy:
		err = p.screen.Load(self, p.known.Get())
	case !p.settled.Get():
		err = podnet.RemoveScreen()
	}
	if err == nil {
		p.settled.Set(true)
	}
	return err
}

// mayRunPods holds the kubelet back after a reboot, when it would start the pods of its Node at once. At a first
// boot they wait for the pod network's config, which comes after the screen.
func (p *policy) mayRunPods(own ownNode) error {
	if _, err := os.Stat(plan.CNIConfPath); err != nil || !p.cluster.NetworkPolicy || p.begins || p.settled.Get() || own == (ownNode{}) {
		return nil
	}
	var cause error
	if own.err != "" {
		cause = errors.New(own.err)
	}
	return steps.Wait("the rules for NetworkPolicies", cause, "if this lasts, see what its step network waits for")
}

// mayBegin fails the trial that turns policies on, if the node could not enforce them. The screen would cut off the pods
// that they select, and on one node after another.
func (p *policy) mayBegin() error {
	if known := p.known.Get(); !p.begins || !known.Exist && known.Unread == "" || !p.onTrial() {
		return nil
	} else if known.Unread != "" {
		return steps.Wait("the right to list NetworkPolicies", errors.New(known.Unread), "")
	}
	if err := podnet.TryEnforcing(); err != nil {
		return steps.Wait("NetworkPolicies to be enforced", err,
			"see `kubectl -n kube-system describe pods -l k8s-app="+plan.EnforcerName+"`, or set network.policy to false")
	}
	return nil
}

func (p *policy) state() nodeapi.Policy {
	if !p.cluster.NetworkPolicy {
		return nodeapi.Policy{State: nodeapi.PolicyOff}
	}
	return p.screen.State()
}
