package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// Deploy makes a Deployment and a Service of this name in the default namespace,
// and waits until the pods are ready. They answer HTTP on the Service's port 80
// with their own name. A node, if given, is where they must run.
func (c *Cluster) Deploy(name string, replicas int32, node string) []corev1.Pod {
	c.T.Helper()
	kube, ctx := c.Kube(), c.T.Context()
	labels := map[string]string{"app": name}
	port := intstr.FromInt32(8080)
	pod := corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(1)),
		Containers: []corev1.Container{{
			Name: "workload", Image: parts.WorkloadImage, Args: []string{"serve"}, ImagePullPolicy: corev1.PullNever,
		}},
	}
	if node != "" {
		pod.NodeSelector = map[string]string{corev1.LabelHostname: node}
		pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}
	_, err := kube.Apps.Deployments(metav1.NamespaceDefault).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		},
	}, metav1.CreateOptions{})
	c.Must(err)
	_, err = kube.Core.Services(metav1.NamespaceDefault).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{
			Selector:       labels,
			Ports:          []corev1.ServicePort{{Port: 80, TargetPort: port}},
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
		},
	}, metav1.CreateOptions{})
	c.Must(err)
	return c.Running(name, int(replicas))
}

// Running waits until a Deployment has this many pods, all running, and returns them.
func (c *Cluster) Running(name string, replicas int) (pods []corev1.Pod) {
	c.T.Helper()
	client := c.Kube().Core.Pods(metav1.NamespaceDefault)
	c.Eventually(fmt.Sprintf("%s has %d running", name, replicas), func(ctx context.Context) error {
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
		if err != nil {
			return err
		}
		if pods = list.Items; len(pods) != replicas {
			return fmt.Errorf("it has %d pods", len(pods))
		}
		for _, pod := range pods {
			if s := pod.Status; len(s.ContainerStatuses) == 0 || !s.ContainerStatuses[0].Ready || s.PodIP == "" {
				return fmt.Errorf("%s on %q is %s: %v %v", pod.Name, pod.Spec.NodeName, s.Phase, s.Conditions, s.ContainerStatuses)
			}
		}
		return nil
	})
	return pods
}

// Reaches waits until a pod of one Deployment is answered by another's, through
// the Service's DNS name.
func (c *Cluster) Reaches(from, to string) {
	c.T.Helper()
	c.Eventually(from+" reaches "+to, func(ctx context.Context) error {
		out, err := c.TryKubectl(ctx, "exec", "deployment/"+from, "--", "/workload", "get", "http://"+to+".default.svc")
		if err == nil && !strings.HasPrefix(out, to+"-") {
			return fmt.Errorf("%q answered", out)
		}
		return err
	})
}

// HostPortAnswers gives a Deployment's one pod a port of its node, and waits until the switch is
// answered there.
func (c *Cluster) HostPortAnswers(name, node string) {
	c.T.Helper()
	c.Kubectl("label", "--overwrite", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged")
	c.Kubectl("patch", "deployment", name, "--patch",
		`{"spec":{"template":{"spec":{"containers":[{"name":"workload","ports":[{"containerPort":8080,"hostPort":8088}]}]}}}}`)
	client := http.Client{Transport: &http.Transport{DialContext: c.dial, DisableKeepAlives: true}, Timeout: attemptTimeout}
	c.Eventually(name+" answers on a port of "+node, func(context.Context) error {
		resp, err := client.Get("http://" + netip.AddrPortFrom(c.Address(node), 8088).String())
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return errors.Join(err, Contains(string(body), name+"-"))
	})
}
