//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/operate/doctor"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// noticedWithin is how long a disturbance may go unmended and unnamed.
const noticedWithin = 30 * time.Second

// TestDrift disturbs running nodes as people and their tools do. The workers have single addresses, each
// in another of the three dialects of network settings.
func TestDrift(t *testing.T) {
	c := scenario.StartBaked(t, `
api: {vip: 192.0.2.10}
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24, os: flatcar}
  - {name: w-1, address: 192.0.2.21/32, os: flatcar}
  - {name: w-2, address: 192.0.2.22/32, os: debian}
  - {name: w-3, address: 192.0.2.23/32, os: fedora-coreos}
`)
	c.Deploy("front", 1, "w-1")
	c.Deploy("back", 1, "cp-1")
	c.HostPortAnswers("front", "w-1")
	front := c.Running("front", 1)[0]
	mended := func(c *scenario.Cluster, node, script string) {
		c.T.Helper()
		began := time.Now()
		c.Exec(node, script)
		c.Reaches("front", "back")
		c.HostPortAnswers("front", "w-1")
		if took := time.Since(began); took > noticedWithin || c.Running("front", 1)[0].Status.PodIP != front.Status.PodIP {
			c.T.Errorf("it took %s, or the pod was started anew", took)
		}
	}
	named := func(c *scenario.Cluster, texts ...string) {
		c.T.Helper()
		c.Within(noticedWithin, "doctor names it", func(context.Context) error { return scenario.Contains(c.Try("doctor").String(), texts...) })
	}

	c.Step("at first nothing is wrong", func(c *scenario.Cluster) {
		c.Reaches("front", "back")
		c.Eventually("doctor finds nothing", func(context.Context) error {
			r := c.Try("doctor", "--json")
			var report doctor.Report
			// The lab's disk may well be slow.
			if json.Unmarshal([]byte(r.Stdout), &report) != nil || len(report.Unchecked) > 0 ||
				slices.ContainsFunc(report.Causes, func(c doctor.Cause) bool { return c.Kind != doctor.KindSlowDisk && c.Kind != doctor.KindDisk }) {
				return errors.New(r.String())
			}
			return nil
		})
		c.Exec("w-1", "! grep -r rekindle-probe /run/cni/networks")
	})
	for name, script := range map[string]string{
		"a firewall is reloaded":   "nft flush ruleset",
		"forwarding is turned off": "sysctl -w net.ipv4.ip_forward=0",
		"the routes are flushed":   "ip route flush proto 82",
		"the tunnel is deleted":    "ip link delete rekindle-vx",
		"the programs are stopped": "systemctl stop kube-proxy kubelet containerd",
	} {
		c.Check(name, func(c *scenario.Cluster) { mended(c, "w-1", script) })
	}

	for name, fault := range map[string]struct{ rule, says string }{
		"a firewall that forwards nothing":   {"type filter hook forward priority 0; policy drop;", "its pods cannot"},
		"a firewall that lets no Service be": {"type filter hook prerouting priority raw; ip daddr 10.96.0.1 drop;", "cannot reach the Service kubernetes"},
	} {
		c.Check(name+" is named", func(c *scenario.Cluster) {
			c.Exec("w-1", "nft 'table inet mine { chain mine { "+fault.rule+" }; }'")
			defer c.Exec("w-1", "nft delete table inet mine")
			named(c, "fault 1: ", "w-1", fault.says)
		})
	}

	c.Check("manifests are tried before they are published", func(c *scenario.Cluster) {
		job := func(namespace, image string) string {
			return "{apiVersion: batch/v1, kind: Job, metadata: {name: once, namespace: " + namespace + "}, spec: {suspend: true, template: " +
				"{spec: {restartPolicy: Never, containers: [{name: a, image: " + image + "}]}}}}\n"
		}
		const namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"
		c.WriteFile("job.yaml", job("shop", "one"))
		c.Edit("manifests: [job.yaml]")
		c.Refuses("apply --yes", "Job once in job.yaml", `namespaces "shop" not found`)
		c.WriteFile("job.yaml", job("shop", "one")+namespace)
		c.Apply(0, "is done")
		c.Must(scenario.Contains(c.Kubectl("get", "jobs", "-A", "-l", plan.Annotation+"manifest"), "once"))
		c.WriteFile("job.yaml", job("shop", "two")+namespace)
		c.Refuses("apply --yes", "spec.template", "cannot change")
		c.WriteFile("job.yaml", job("shop", "one")+namespace)
	})

	c.Check("a slow add-on stalls a rollout, and what stays behind is named", func(c *scenario.Cluster) {
		c.WriteFile("slow.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: first}}\n")
		c.Edit("manifests: [job.yaml, slow.yaml]")
		applying := c.StartApply()
		c.Says("status", "rollout 2 is stalled", "Widget first")
		c.WriteFile("crd.yaml", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com,
			scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
		c.Kubectl("apply", "--filename", "crd.yaml")
		c.Ends(applying, 0, "applying its manifests", "is done")

		c.WriteFile("more.yaml", "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 443}]}}\n")
		c.Edit(`{manifests: [job.yaml, more.yaml], nodes: [{name: w-1, units: [{name: broken.service, content: "[Service]\nExecStart=/bin/false\n[Install]\nWantedBy=multi-user.target\n"}]}]}`)
		c.Apply(1, "Widget default/first stays in the cluster, although no manifest declares it", "Service default/hook stays in the cluster, although only the stopped rollout")
		c.Edit("{manifests: [job.yaml], nodes: [{name: w-1, units: null}]}")
		if said := c.Apply(0, "Service default/hook stays", "Widget default/first stays").String(); strings.Count(said, "stays in the cluster, although") != 2 {
			c.T.Errorf("more is named than those two:\n%s", said)
		}
	})

	c.Check("an edit that was not applied, and a cordon, are named", func(c *scenario.Cluster) {
		c.Edit("{defaults: {labels: {rack: a}}}")
		c.Kubectl("cordon", "w-3")
		named(c, "not what the cluster file says", "w-3: its Node is cordoned")
		c.Says("status", "not what the cluster file says")
	})

	c.Check("files that another installer left, or somebody edited, are named", func(c *scenario.Cluster) {
		const dropIn, network = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", plan.CNIConfDir + "/10-flannel.conflist"
		c.Exec("w-2", "install -D /dev/null "+dropIn+"; cp "+plan.CNIConfPath+" "+network+"; echo '# tuned' >>/etc/containerd/config.toml")
		named(c, "w-2", dropIn, network, "/etc/containerd/config.toml")
	})

	c.Check("a second cluster leaves the VIP alone", func(c *scenario.Cluster) {
		other := c.Another("{name: other, api: {vip: 192.0.2.10}, nodes: [{name: rival, roles: [control-plane], address: 192.0.2.31/24}]}")
		other.Bake()
		other.Boot("rival")
		other.Says("doctor", "another cluster's API server", c.Machine("cp-1").Hardware().MAC)
		other.Exec("rival", "! ip -o address | grep 192.0.2.10/")
	})
}
