package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const echoManifest = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo-NODE}
spec:
  selector: {matchLabels: {app: echo-NODE}}
  template:
    metadata: {labels: {app: echo-NODE}}
    spec:
      nodeSelector: {kubernetes.io/hostname: NODE}
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers: [{name: echo, image: "` + AddonImage + `", args: [echo]}]
---
apiVersion: v1
kind: Service
metadata: {name: echo-NODE}
spec:
  type: NodePort
  ipFamilyPolicy: PreferDualStack
  selector: {app: echo-NODE}
  ports: [{name: tcp, port: 8080}, {name: udp, port: 8080, protocol: UDP}]
`

// EchoManifest returns, for each node, a Deployment of one pod on it and a Service, both called
// echo-NODE. The pods need Mirror.
func EchoManifest(nodes ...string) string {
	var text strings.Builder
	for _, node := range nodes {
		text.WriteString(strings.ReplaceAll(echoManifest, "NODE", node))
	}
	return text.String()
}

// Echo waits until a node's pod from EchoManifest runs, and returns it.
func (c *Cluster) Echo(node string) corev1.Pod {
	c.T.Helper()
	return c.Running("echo-"+node, 1)[0]
}

// PodIPs returns a pod's addresses.
func PodIPs(pod corev1.Pod) (addresses []string) {
	for _, ip := range pod.Status.PodIPs {
		addresses = append(addresses, ip.IP)
	}
	return addresses
}

// Exchanges is the condition that an echo pod exchanges a megabyte over TCP, a packet as large as
// its MTU and a fragmented one with each host. answers says which pod must answer for each. That pod
// must see the caller's own address, unless it is the caller.
func (c *Cluster) Exchanges(from corev1.Pod, answers map[string]string) Condition {
	args := []string{"exec", from.Name, "--", "/addon", "probe"}
	for host := range answers {
		args = append(args, host)
	}
	return func(ctx context.Context) error {
		out, err := c.TryKubectl(ctx, args...)
		if err != nil {
			return err
		}
		if strings.Count(out, "\n") != len(answers) {
			return fmt.Errorf("for %d hosts it printed %q", len(answers), out)
		}
		for line := range strings.Lines(out) {
			var host, pod, source string
			if _, err := fmt.Sscan(line, &host, &pod, &source); err != nil {
				return fmt.Errorf("%q: %w", line, err)
			}
			if pod != answers[host] {
				return fmt.Errorf("%s answered for %s, and not %s", pod, host, answers[host])
			}
			if pod != from.Name && !slices.Contains(PodIPs(from), source) {
				return fmt.Errorf("called as %s, %s saw the address %s", host, pod, source)
			}
		}
		return nil
	}
}
