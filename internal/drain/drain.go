// Package drain moves the pods off a Node, within their disruption budgets.
package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	poll     = 500 * time.Millisecond
	jsonType = "application/json"
)

// API is a client of the core group. A typed one fits, but would add every group to firstboot.
type API interface{ RESTClient() rest.Interface }

// Node is a Node to drain. It need not exist.
type Node struct {
	API  API
	Name string
	// Reason marks the cordon, so that one job does not lift another's.
	Reason Reason
	// Gone means that the machine is off, or runs something else: no kubelet will report that a
	// pod has stopped.
	Gone bool
	// EvictBare lets pods go that no controller would bring back. Otherwise the drain waits for them.
	EvictBare bool

	// found are the pods of the first round.
	found map[types.UID]bool
}

// Pod is a pod that a drain evicts.
type Pod struct {
	types.NamespacedName
	// Bare means that no controller will make it again elsewhere.
	Bare bool
	// EmptyDir means that it has data which goes with it.
	EmptyDir bool
	// Claims are the names of its PersistentVolumeClaims.
	Claims []string

	uid      types.UID
	stopping bool
	// tolerant means that a cordon does not keep it off the Node.
	tolerant bool
}

// Pods returns the pods that a drain evicts: not those of DaemonSets, which would come straight
// back, nor static and finished ones.
func (n Node) Pods(ctx context.Context) ([]Pod, error) {
	list, err := read[corev1.PodList](ctx, n.API.RESTClient().Get().Resource("pods").Param("fieldSelector", fields.OneTermEqualSelector("spec.nodeName", n.Name).String()))
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", n.Name, err)
	}
	var pods []Pod
	for _, pod := range list.Items {
		owner := metav1.GetControllerOf(&pod)
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		// An evicted pod finishes a moment before its kubelet deletes it, and only that frees its name.
		finished := pod.DeletionTimestamp == nil && (pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed)
		if static || finished || owner != nil && owner.Kind == "DaemonSet" {
			continue
		}
		evicted := Pod{
			NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name},
			Bare:           owner == nil, uid: pod.UID, stopping: pod.DeletionTimestamp != nil,
			tolerant: slices.ContainsFunc(pod.Spec.Tolerations, toleratesCordon),
		}
		for _, volume := range pod.Spec.Volumes {
			evicted.EmptyDir = evicted.EmptyDir || volume.EmptyDir != nil
			if claim := volume.PersistentVolumeClaim; claim != nil {
				evicted.Claims = append(evicted.Claims, claim.ClaimName)
			}
		}
		pods = append(pods, evicted)
	}
	return pods, nil
}

func toleratesCordon(t corev1.Toleration) bool {
	return (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule) && (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable)
}

func read[T corev1.Node | corev1.PodList](ctx context.Context, request *rest.Request) (object T, err error) {
	result := request.SetHeader("Accept", jsonType).Do(ctx)
	if err := result.Error(); err != nil {
		return object, err
	}
	body, _ := result.Raw() // its error is the one above
	err = json.Unmarshal(body, &object)
	return object, err
}

func (n Node) get(ctx context.Context) (corev1.Node, error) {
	return read[corev1.Node](ctx, n.API.RESTClient().Get().Resource("nodes").Name(n.Name))
}

// Delete deletes the Node. Kubernetes then collects the pods that are still bound to it.
func (n Node) Delete(ctx context.Context) error {
	return failed("deleting", n.Name, n.API.RESTClient().Delete().Resource("nodes").Name(n.Name).Do(ctx).Error())
}

func failed(doing, name string, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s the Node %s: %w", doing, name, err)
}

// Evict evicts the pods and waits until they have stopped. It calls waiting whenever what it waits
// for changes. If the context ends first, the error names that.
func (n Node) Evict(ctx context.Context, waiting func(string)) error {
	last := "the API server"
	for {
		obstacle, err := n.Round(ctx)
		if err != nil {
			obstacle = "the API server: " + err.Error()
		}
		if obstacle == "" {
			return nil
		}
		if obstacle != last && !ended(ctx) {
			last = obstacle
			waiting(obstacle)
		}
		select {
		case <-ctx.Done():
		case <-time.After(poll):
		}
		if ended(ctx) {
			return fmt.Errorf("draining %s: %w while waiting for %s", n.Name, context.Cause(ctx), last)
		}
	}
}

// ended counts a deadline that has just passed, since a call can fail on it before the context says so.
func ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}

func names(pods []Pod) string {
	const most = 8
	var names []string
	for _, pod := range pods[:min(len(pods), most)] {
		names = append(names, pod.String())
	}
	if len(pods) > most {
		names = append(names, fmt.Sprintf("%d more", len(pods)-most))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return names[0]
}

// Round tries each eviction once, and returns what is left to wait for. One drain uses one Node for
// all of its rounds.
func (n *Node) Round(ctx context.Context) (string, error) {
	node, err := n.get(ctx)
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	pods, err := n.Pods(ctx)
	if err != nil {
		return "", err
	}
	if n.found == nil {
		n.found = map[types.UID]bool{}
		for _, pod := range pods {
			n.found[pod.uid] = true
		}
	}
	// Such a pod is the replacement of an evicted one, and its own would come here too.
	pods = slices.DeleteFunc(pods, func(pod Pod) bool { return pod.tolerant && !n.found[pod.uid] })
	blocked := ""
	for _, pod := range pods {
		if pod.stopping {
			continue
		}
		if pod.Bare && !n.EvictBare {
			blocked = fmt.Sprintf("the pod %s, which no controller would bring back; delete it, or run the command again with --delete-local-data", pod)
		} else if err := n.evict(ctx, pod); err != nil && blocked == "" {
			blocked = fmt.Sprintf("the eviction of pod %s: %s", pod, reason(err))
		}
	}
	// A kubelet that has stopped reporting leaves Ready unknown. One that says "not ready" is alive.
	silent := !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
	})
	switch {
	case n.Gone && silent:
		// Both we and the cluster find it dead, so its pods are down whatever a budget says.
		return "", nil
	case blocked != "":
		return blocked, nil
	case n.Gone || silent || len(pods) == 0:
		return "", nil
	default:
		return names(pods) + " to stop", nil
	}
}

func (n Node) evict(ctx context.Context, pod Pod) error {
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.uid))},
	})
	if err != nil {
		return err
	}
	// With retries, the client obeys a budget's Retry-After for minutes, without a word.
	err = n.API.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).SetHeader("Content-Type", jsonType).Body(body).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// reason prefers the cause, which names the budget.
func reason(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message + "; make room for the pod elsewhere, or relax that budget"
	}
	return err.Error()
}
