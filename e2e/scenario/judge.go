package scenario

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/judge"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

const everywhere = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere}
spec:
  selector: {matchLabels: {app: everywhere}}
  template:
    metadata: {labels: {app: everywhere}}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers: [{name: workload, image: "` + parts.WorkloadImage + `", imagePullPolicy: Never, args: [serve]}]
---
apiVersion: v1
kind: Service
metadata: {name: everywhere}
spec: {selector: {app: everywhere}, ports: [{port: 80, targetPort: 8080}]}
`

// Judge puts a pod on every node of a running cluster, and returns a judge that writes to etcd until the test ends.
func (c *Cluster) Judge() *judge.Judge {
	c.T.Helper()
	c.WriteFile("everywhere.yaml", everywhere)
	c.Kubectl("apply", "--filename", "everywhere.yaml")
	j := &judge.Judge{
		File: filepath.Join(c.Site.Dir, "cluster.yaml"), Dial: c.dial, EtcdTLS: c.etcdTLS(), KubeTLS: c.adminTLS(), Workload: "everywhere",
		Read: func(node, path string) ([]byte, error) { return os.ReadFile(c.Machine(node).Path(path)) },
		Fetch: func(ctx context.Context, pod, url string) (string, error) {
			return c.TryKubectl(ctx, "exec", pod, "--", "/workload", "get", url)
		},
	}
	var writing sync.WaitGroup
	writing.Go(func() { j.Write(c.T.Context(), 200*time.Millisecond) })
	c.T.Cleanup(writing.Wait)
	return j
}
