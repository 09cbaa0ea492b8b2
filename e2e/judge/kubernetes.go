package judge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/version"
	served "k8s.io/apimachinery/pkg/version"
)

// get asks the nodes' API servers in turn.
func get[T any](ctx context.Context, j *Judge, path string, nodes ...node) (answer T, err error) {
	client := http.Client{Timeout: callTimeout, Transport: &http.Transport{DialContext: j.Dial, TLSClientConfig: j.KubeTLS, DisableKeepAlives: true}}
	ask := func(n node) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+n.at(6443)+path, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", req.URL, resp.Status)
		}
		return json.NewDecoder(resp.Body).Decode(&answer)
	}
	for _, n := range nodes {
		failure := ask(n)
		if failure == nil {
			return answer, nil
		}
		err = errors.Join(err, failure)
	}
	return answer, err
}

func (j *Judge) noneOlder(ctx context.Context, f file) error {
	for _, n := range f.Nodes {
		if info, err := get[served.Info](ctx, j, "/version", n); err == nil && j.floor != nil && version.MustParseSemantic(info.GitVersion).LessThan(j.floor) {
			return fmt.Errorf("%s runs an API server of %s, after the cluster has run %s", n.Name, info.GitVersion, j.floor)
		}
	}
	return nil
}

func (j *Judge) serversDeclared(ctx context.Context, f file) error {
	var got, want []string
	for _, n := range f.controlPlanes() {
		if info, err := get[served.Info](ctx, j, "/version", n); err != nil {
			return err
		} else if info.GitVersion != "v"+f.Kubernetes.Version {
			return fmt.Errorf("the API server of %s is %s", n.Name, info.GitVersion)
		}
		want = append(want, n.ip())
	}
	slice, err := get[discoveryv1.EndpointSlice](ctx, j, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", f.controlPlanes()...)
	if err != nil {
		return err
	}
	for _, endpoint := range slice.Endpoints {
		got = append(got, endpoint.Addresses...)
	}
	return same("the endpoints of the Service kubernetes", got, want)
}

func (j *Judge) nodesDeclared(ctx context.Context, f file) error {
	list, err := get[corev1.NodeList](ctx, j, "/api/v1/nodes", f.controlPlanes()...)
	if err != nil {
		return err
	}
	describe := func(name, ip, kubelet, rack string, controls, tainted, serves bool) string {
		return fmt.Sprintf("%s %s %s rack=%s control-plane=%t tainted=%t serves=%t", name, ip, kubelet, rack, controls, tainted, serves)
	}
	var got, want []string
	for _, n := range f.Nodes {
		want = append(want, describe(n.Name, n.ip(), "v"+f.Kubernetes.Version, n.Labels["rack"], n.controls(), n.controls() && !slices.Contains(n.Roles, "worker"), true))
	}
	const role = "node-role.kubernetes.io/control-plane"
	for _, n := range list.Items {
		_, controls := n.Labels[role]
		tainted := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == role })
		ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		var ips []string
		for _, address := range n.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				ips = append(ips, address.Address)
			}
		}
		got = append(got, describe(n.Name, strings.Join(ips, ","), n.Status.NodeInfo.KubeletVersion, n.Labels["rack"], controls, tainted, ready && !n.Spec.Unschedulable))
	}
	return same("the Nodes", got, want)
}

// podsAnswered has the pod on each node call the Service by its name, and the pod on the next node.
func (j *Judge) podsAnswered(ctx context.Context, f file) error {
	list, err := get[corev1.PodList](ctx, j, "/api/v1/namespaces/default/pods?labelSelector=app="+j.Workload, f.controlPlanes()...)
	if err != nil {
		return err
	}
	var pods []corev1.Pod
	for _, n := range f.Nodes {
		i := slices.IndexFunc(list.Items, func(p corev1.Pod) bool {
			return p.Spec.NodeName == n.Name && p.DeletionTimestamp == nil && p.Status.PodIP != ""
		})
		if i < 0 {
			return fmt.Errorf("%s has no pod of %s", n.Name, j.Workload)
		}
		pods = append(pods, list.Items[i])
	}
	var calls errgroup.Group
	for i, pod := range pods {
		next := pods[(i+1)%len(pods)]
		for url, want := range map[string]string{"http://" + j.Workload + ".default.svc": j.Workload + "-", "http://" + next.Status.PodIP + ":8080": next.Name} {
			calls.Go(func() error {
				got, err := j.Fetch(ctx, pod.Name, url)
				if err == nil && !strings.HasPrefix(got, want) {
					err = fmt.Errorf("%q has answered", got)
				}
				if err != nil {
					return fmt.Errorf("from %s to %s: %w", pod.Spec.NodeName, url, err)
				}
				return nil
			})
		}
	}
	return calls.Wait()
}
