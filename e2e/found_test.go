//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

func TestFound(t *testing.T) {
	t.Run("five nodes", func(t *testing.T) {
		c := scenario.New(t, lab.FiveNodes)
		c.Edit(`nodes: [{name: w-1, labels: {example.com/rack: "7"}, taints: ["example.com/slow=true:PreferNoSchedule"]}]`)
		c.Generate()
		c.Wipe(c.Names()...)
		powerOn := time.Now()
		c.Boot(c.Names()...)
		c.Ready()
		c.Logf("power-on to five Ready nodes: %.1f s", time.Since(powerOn).Seconds())
		c.Rekindle("wait", "--timeout", "4m")
		c.Logf("power-on to five joined nodes: %.1f s\n%s", time.Since(powerOn).Seconds(), c.Rekindle("status"))
		c.Voters("cp-1", "cp-2", "cp-3")

		c.Step("every CSR is issued", func(c *scenario.Cluster) {
			csrs := c.Kube().Certificates.CertificateSigningRequests()
			c.Eventually("no CSR is pending", func(ctx context.Context) error {
				list, err := csrs.List(ctx, metav1.ListOptions{})
				if err != nil {
					return err
				}
				for _, csr := range list.Items {
					if len(csr.Status.Certificate) == 0 {
						return fmt.Errorf("%s, from %s, is not issued: %v", csr.Name, csr.Spec.Username, csr.Status.Conditions)
					}
				}
				if len(list.Items) < 10 {
					return fmt.Errorf("there are %d CSRs, not a client and a serving one for each node", len(list.Items))
				}
				return nil
			})
		})

		c.Step("nodes have their roles, labels and taints", func(c *scenario.Cluster) {
			describe := func(name string) string {
				return c.Kubectl("get", "node", name, "-o", "jsonpath={.metadata.labels} {.spec.taints}")
			}
			c.Must(scenario.Contains(describe("cp-1"), `"node-role.kubernetes.io/control-plane":""`, `"effect":"NoSchedule"`))
			c.Must(scenario.Contains(describe("w-1"), `"example.com/rack":"7"`, `"key":"example.com/slow"`))
		})

		c.Step("a pod reaches a Service on another node by name", func(c *scenario.Cluster) {
			c.Deploy("front", 1, "w-1")
			back := c.Deploy("back", 2, "w-2")
			c.Reaches("front", "back")
			c.Must(scenario.Contains(c.Kubectl("logs", back[0].Name), "serving as "+back[0].Name))
			// Without this flag, logs and exec would work with any certificate.
			c.Must(scenario.Contains(c.Exec("cp-1", "cat /proc/$(systemctl show -P MainPID kube-apiserver)/cmdline"), "--kubelet-certificate-authority="))
		})

		c.Step("a Secret is encrypted in etcd", func(c *scenario.Cluster) {
			c.Kubectl("create", "secret", "generic", "password", "--from-literal=password=correct-horse")
			stored, err := c.Etcd("cp-1").Get(c.T.Context(), "/registry/secrets/default/password")
			c.Must(err)
			if len(stored.Kvs) != 1 || !bytes.HasPrefix(stored.Kvs[0].Value, []byte("k8s:enc:")) || bytes.Contains(stored.Kvs[0].Value, []byte("correct-horse")) {
				c.T.Errorf("etcd holds %q", stored.Kvs)
			}
		})

		c.Step("no unit has failed", func(c *scenario.Cluster) {
			for _, name := range c.Names() {
				if failed := c.Exec(name, "systemctl --failed --no-legend"); failed != "" {
					c.T.Errorf("on %s: %s", name, failed)
				}
			}
		})
	})

	t.Run("one node", func(t *testing.T) {
		c := scenario.Start(t, `nodes: [{name: solo, roles: [control-plane, worker], address: 192.0.2.11/24, os: rocky}]`)
		c.Voters("solo")
		c.Deploy("web", 1, "")
		c.Reaches("web", "web")
	})

	t.Run("separate etcd", func(t *testing.T) {
		c := scenario.Start(t, `
nodes:
  - {name: etcd-1, roles: [etcd], address: 192.0.2.31/24, os: flatcar}
  - {name: etcd-2, roles: [etcd], address: 192.0.2.32, os: ubuntu}
  - {name: etcd-3, roles: [etcd], address: 192.0.2.33, os: fedora-coreos}
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24, os: ubuntu}
`)
		c.Voters("etcd-1", "etcd-2", "etcd-3")
		c.Deploy("web", 1, "")
		if units := c.Exec("cp-1", "systemctl list-units --no-legend"); strings.Contains(units, "etcd.service") {
			t.Errorf("the control plane runs etcd:\n%s", units)
		}
	})
}
