//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

func TestMonitoring(t *testing.T) {
	c := scenario.New(t, `
kubernetes: {metrics: true, coreDNS: {replicas: 1}}
etcd: {snapshots: {every: 10s, keep: 2, dir: /var/snapshots}}
nodes:
  - {name: cp-1, roles: [control-plane, etcd], address: 192.0.2.11/24}
  - {name: w-1, address: 192.0.2.21/24}
  - {name: w-2, address: 192.0.2.22/24, taints: ["spare:NoSchedule"]}
`)
	ctx := t.Context()
	registry := c.Mirror("_default", lab.RegistryHost)
	metricsServer, err := parts.MetricsServer(ctx)
	c.Must(err)
	prometheus, err := parts.Prometheus(ctx)
	c.Must(err)
	c.Must(errors.Join(registry.Push(ctx, prometheus, "prometheus", "1"),
		registry.Push(ctx, filepath.Join(metricsServer, "metrics-server.tar"), "metrics-server/metrics-server", "v0.8.1")))
	for _, path := range []string{filepath.Join(metricsServer, "components.yaml"), "testdata/prometheus.yaml", "testdata/prometheus.yml", "../examples/addons/kube-prometheus/rules.yaml"} {
		text, err := os.ReadFile(path)
		c.Must(err)
		c.WriteFile(filepath.Base(path), string(text))
	}
	text, err := os.ReadFile(filepath.Join(c.Site.Dir, "rules.yaml"))
	c.Must(err)
	var rules struct{ Spec json.RawMessage }
	c.Must(yaml.Unmarshal(text, &rules))
	c.WriteFile("rules.yml", string(rules.Spec))
	c.Edit("manifests: [components.yaml]")
	c.Generate()
	c.Bake()
	c.Boot("cp-1", "w-1")
	c.Joined("cp-1", "w-1")
	c.Kubectl("create", "configmap", "prometheus", "--from-file=prometheus.yml", "--from-file=rules.yml")
	c.Kubectl("apply", "--filename=prometheus.yaml")

	c.Step("Prometheus finds and scrapes every component", func(c *scenario.Cluster) {
		promAnswers(c, `up == 1`, "job", "chart-etcd", "chart-manager", "chart-proxy", "chart-proxy", "chart-scheduler", "kube-controller-manager", "kube-dns",
			"kube-etcd", "kube-proxy", "kube-proxy", "kube-scheduler", "kubelet", "kubelet", "kubernetes", "rekindle", "rekindle")
		promAnswers(c, `up == 0`, "job")
		promAnswers(c, `rekindle_joined == 1 and rekindle_plan_serial > 0`, "node", "cp-1", "w-1")
		promAnswers(c, `rekindle_etcd_role`, "role", "leader")
		promAnswers(c, `rekindle_certificate_expiry_timestamp_seconds{path=~".*kubelet-server.*"} - time() > 300 * 86400`, "node", "cp-1", "w-1")
		promAnswers(c, `rekindle_backup_age_seconds < 20`, "place", "node")
		promAnswers(c, `ALERTS{alertstate="firing"}`, "alertname")
	})

	c.Check("Rekindle's metrics need a login with the right to them", func(c *scenario.Cluster) {
		for token, status := range map[string]string{"": "401", "nonsense": "401", c.Kubectl("create", "token", "default"): "403", c.Kubectl("create", "token", "prometheus"): "200"} {
			got := c.Exec("w-1", `curl -so /dev/null -w '%{http_code}' --cacert /etc/kubernetes/pki/ca.crt -H 'Authorization: Bearer `+strings.TrimSpace(token)+`' https://192.0.2.11:6441/metrics`)
			if got != status {
				c.T.Errorf("got %s, want %s", got, status)
			}
		}
	})

	c.Check("metrics-server, from its own manifest, serves kubectl top", func(c *scenario.Cluster) {
		for command, want := range map[string][]string{"top nodes": {"cp-1 ", "w-1 "}, "top pods": {"prometheus "}} {
			c.Eventually("kubectl "+command+" answers", func(ctx context.Context) error {
				out, err := c.TryKubectl(ctx, strings.Fields(command)...)
				if strings.Contains(out, "unknown") {
					return errors.New(out)
				}
				return errors.Join(err, scenario.Contains(out, want...))
			})
		}
	})

	c.Step("targets come and go with nodes", func(c *scenario.Cluster) {
		c.Boot("w-2")
		promAnswers(c, `up{node="w-2"} == 1`, "job", "chart-proxy", "kube-proxy", "kubelet", "rekindle")
		c.Exec("w-2", "mv /etc/containerd/config.toml /root; mkdir /etc/containerd/config.toml; systemctl stop containerd")
		promAnswers(c, `rekindle_failing_step{node="w-2"} and on(node) rekindle_joined == 0`, "step", "runtime")
		c.PowerOff("w-2")
		promAnswers(c, `up{node="w-2"} == 0`, "job", "chart-proxy", "kube-proxy", "kubelet", "rekindle")
		c.Undeclare("w-2")
		c.Rekindle("remove", "w-2", "--yes")
		promAnswers(c, `up{node="w-2"}`, "job")
	})

	c.Step("the rules fire for a stale backup and a stopped rollout", func(c *scenario.Cluster) {
		c.Exec("cp-1", "rm -r /var/snapshots; touch /var/snapshots")
		c.Edit(`{defaults: {kubelet: {config: {registryPullQPS: -1}}}}`)
		c.Apply(1, "cp-1 rolled back")
		promAnswers(c, `ALERTS{alertstate="firing"}`, "alertname", "RekindleBackupStale", "RekindleRolloutStopped")
	})

	c.Check("without the key, the ports and the stand-ins go", func(c *scenario.Cluster) {
		c.Exec("cp-1", "rm /var/snapshots")
		c.Edit(`{kubernetes: {metrics: false}, defaults: {kubelet: {config: {registryPullQPS: null}}}}`)
		c.Apply(0)
		if left := c.Kubectl("get", "--namespace=kube-system", "--output=name", "daemonsets,services"); strings.Contains(left, "-metrics") {
			c.T.Errorf("there are:\n%s", left)
		}
		open := c.Exec("cp-1", `ss -Hltn | awk '$4 !~ /^127\./ {sub(/.*:/, "", $4); print $4}' | sort -nu`)
		// 5355 is systemd-resolved's.
		if got := slices.DeleteFunc(strings.Fields(open), func(port string) bool { return port == "5355" }); fmt.Sprint(got) != "[2379 2380 6440 6443 10250 10256]" {
			c.T.Errorf("cp-1 listens on %v", got)
		}
	})
}

// promAnswers waits until a query's series have these values, which are sorted, for a label.
func promAnswers(c *scenario.Cluster, query, label string, want ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s has %s=%v", query, label, want), func(ctx context.Context) error {
		body, err := c.Kube().Core.Pods("default").ProxyGet("http", "prometheus", "9090", "/api/v1/query", map[string]string{"query": query}).DoRaw(ctx)
		var answer struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}
		if err := cmp.Or(err, json.Unmarshal(body, &answer)); err != nil {
			return err
		}
		var got []string
		for _, series := range answer.Data.Result {
			got = append(got, series.Metric[label])
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("it has %v", got)
		}
		return nil
	})
}
