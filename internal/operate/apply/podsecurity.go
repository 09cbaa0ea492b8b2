package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// raisedPodSecurity returns the level that an API server is about to begin enforcing, if there is one.
func raisedPodSecurity(nodes []NodeChange) (plan.PodSecurity, bool) {
	for _, n := range nodes {
		if n.present != nil && n.next != nil && n.next.APIServer.PodSecurity.StricterThan(n.present.APIServer.PodSecurity) {
			return n.next.APIServer.PodSecurity, true
		}
	}
	return "", false
}

// checkPodSecurity refuses a stricter level over pods that it rejects. They would run on, and be
// missed only when they are next made.
func (o *Operator) checkPodSecurity(ctx context.Context, c *cluster, nodes []NodeChange) error {
	level, raised := raisedPodSecurity(nodes)
	if !raised {
		return nil
	}
	const keep = "or keep kubernetes.podSecurity as it was, which is privileged unless it was set"
	planes := c.answers.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		return fmt.Errorf("no API server is ready to say whether Pod Security level %s would reject a running pod; mend that first, %s", level, keep)
	}
	namespaces, err := o.rejecting(ctx, planes[0].Node, level)
	if err != nil {
		return fmt.Errorf("checking the running pods against Pod Security level %s: %w", level, err)
	} else if len(namespaces) > 0 {
		return fmt.Errorf("the Pod Security level %s would reject pods that run in these namespaces: %s; exempt each with "+
			"`kubectl label namespace NAME %s=privileged`, %s", level, strings.Join(namespaces, ", "), generator.PodSecurityLabel, keep)
	}
	return nil
}

func (o *Operator) rejecting(ctx context.Context, via fleet.Node, level plan.PodSecurity) ([]string, error) {
	api, err := o.Fleet.Kubernetes(via)
	if err != nil {
		return nil, err
	}
	list, err := api.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	// A namespace's own level holds before and after, so only those without one matter.
	labelled := map[string]bool{}
	for _, namespace := range list.Items {
		_, labelled[namespace.Name] = namespace.Labels[generator.PodSecurityLabel]
	}
	declared := o.Workspace.Cluster.NamespaceLevels()
	rejecting := map[string]bool{}
	for page := (metav1.ListOptions{Limit: 500}); ; {
		pods, err := api.Pods(metav1.NamespaceAll).List(ctx, page)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			// A Job's finished pod stands for its next one.
			if finished && metav1.GetControllerOf(&pod) == nil || labelled[pod.Namespace] || declared[pod.Namespace] != "" {
				continue
			}
			if generator.RejectsPod(level, metav1.ObjectMeta{Name: pod.Namespace}, &pod) {
				rejecting[pod.Namespace] = true
			}
		}
		if page.Continue = pods.Continue; page.Continue == "" {
			return slices.Sorted(maps.Keys(rejecting)), nil
		}
	}
}
