//go:build e2e

package e2e

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// TestBuiltIns changes the add-ons that Rekindle runs as pods, and turns them off and on.
func TestBuiltIns(t *testing.T) {
	c := scenario.StartBaked(t, `
defaults:
  files: [{path: /etc/containerd/certs.d/_default/hosts.toml, content: 'server = "http://127.0.0.1:1"'}]
nodes: [{name: solo, roles: [control-plane, worker], address: 192.0.2.11/24}]`)
	c.Deploy("web", 1, "")
	own := "http://" + c.Kubectl("get", "service", "web", "--output=jsonpath={.spec.clusterIP}")
	resolves := func(c *scenario.Cluster, name, address string) {
		c.T.Helper()
		c.Eventually(name+" is "+address, func(ctx context.Context) error {
			out, err := c.TryKubectl(ctx, "exec", "deployment/web", "--", "/workload", "lookup", name+".")
			return errors.Join(err, scenario.Contains(out, "["+address+"]"))
		})
	}
	runs := func(c *scenario.Cluster, app string, pods int) {
		c.T.Helper()
		c.Eventually(fmt.Sprintf("%s has %d pods", app, pods), func(ctx context.Context) error {
			out, err := c.TryKubectl(ctx, "get", "pods", "--namespace=kube-system", "--selector=k8s-app="+app, "--no-headers")
			if err == nil && (strings.Count(out, "\n") != pods || strings.Count(out, " Running ") != pods) {
				return fmt.Errorf("they are:\n%s", out)
			}
			return err
		})
	}

	c.Step("CoreDNS takes its replicas and servers from the cluster file, over edits", func(c *scenario.Cluster) {
		for port, answer := range map[string]string{"5301": "203.0.113.1", "5302": "203.0.113.2", "5303": "203.0.113.3"} {
			server := c.Lab.Command(t.Context(), "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--port="+port, "--address=/#/"+answer, "--local=/#/")
			c.Must(server.Start())
			t.Cleanup(func() { _ = server.Wait() }) // the end of the test kills it
		}
		c.Kubectl("scale", "--namespace=kube-system", "deployment/coredns", "--replicas=3")
		c.Edit(`
kubernetes:
  coreDNS:
    replicas: 1
    forwarders: ["192.0.2.1:5301"]
    stubDomains: {local: ["192.0.2.1:5302"], Lab.Local.: ["192.0.2.1:5303"]}`)
		c.Apply(0, "ConfigMap kube-system/coredns")
		runs(c, "kube-dns", 1)
		resolves(c, "a.invalid", "203.0.113.1")
		resolves(c, "a.local", "203.0.113.2")
		resolves(c, "a.lab.local", "203.0.113.3")
		resolves(c, "kubernetes.default.svc.cluster.local", "10.96.0.1")
	})

	c.Step("a policy stops the pods that it selects, by any address, and no others", func(c *scenario.Cluster) {
		runs(c, "rekindle-network-policy", 1)
		c.Exec("solo", `printf '%s\n' --- '{apiVersion: v1, kind: Pod, metadata: {name: static, namespace: kube-public}, spec: {containers: [{name: a, image: "`+
			parts.WorkloadImage+`", args: [serve]}]}}' >/etc/kubernetes/manifests/static.yaml`)
		call := func(ctx context.Context, url string) error {
			_, err := c.TryKubectl(ctx, "exec", "--namespace=kube-public", "static-solo", "--", "/workload", "get", url)
			return err
		}
		local := regexp.MustCompile(`fe80\w{28}`).FindString(c.Kubectl("exec", "deployment/web", "--", "/workload", "cat", "/proc/net/if_inet6"))
		address, err := hex.DecodeString(local)
		c.Must(err)
		urls := []string{"http://" + c.Running("web", 1)[0].Status.PodIP + ":8080", "http://[" + net.IP(address).String() + "%25eth0]:8080"}
		for _, url := range urls {
			c.Eventually("a static pod reaches "+url, func(ctx context.Context) error { return call(ctx, url) })
		}
		c.WriteFile("policy.yaml", "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}")
		c.Kubectl("apply", "--filename=policy.yaml")
		for _, url := range urls {
			c.Eventually("it no longer does", func(ctx context.Context) error {
				return scenario.Contains(fmt.Sprint(call(ctx, url)), "Client.Timeout")
			})
		}
		c.Eventually("it still reaches others", func(ctx context.Context) error { return call(ctx, "http://kube-dns.kube-system:9153/metrics") })
	})

	c.Step("a rollback deletes nothing", func(c *scenario.Cluster) {
		c.Edit(`{kubernetes: {coreDNS: {enabled: false}}, defaults: {units: [{name: mine.service, content: "[Service]\nType=oneshot\nExecStart=/bin/sleep 5\nExecStart=/bin/false\n[Install]\nWantedBy=multi-user.target\n"}], kubelet: {config: {maxPods: 42}}}}`)
		c.Apply(1, "solo rolled back")
		c.Edit("defaults: {units: null, kubelet: {config: {maxPods: null}}}")
		c.Joined()
		c.Kubectl("get", "--namespace=kube-system", "deployment/coredns", "service/kube-dns")
	})

	c.Step("both are turned off, and leave nothing behind", func(c *scenario.Cluster) {
		c.Edit("{kubernetes: {coreDNS: null}, network: {policy: false}}")
		c.Edit("kubernetes: {coreDNS: {enabled: false}}")
		if said := c.Apply(0, "these NetworkPolicies cease to count: default/deny", "Deployment kube-system/coredns (it is deleted)").String(); strings.Contains(said, "stays in the cluster") {
			c.T.Errorf("apply says:\n%s", said)
		}
		runs(c, "kube-dns", 0)
		runs(c, "rekindle-network-policy", 0)
		left := c.Kubectl("get", "--namespace=kube-system", "--output=name", "services,configmaps,serviceaccounts,clusterroles,clusterrolebindings") + c.Exec("solo", "nft list tables")
		if found := regexp.MustCompile(`.*(/(system:)?coredns|service/kube-dns|enforcer|network-polic|rekindle-policy).*`).FindAllString(left, -1); found != nil {
			c.T.Errorf("these are left: %q", found)
		}
		c.Kubectl("exec", "deployment/web", "--", "/workload", "get", own)
		c.Says("doctor", "the NetworkPolicies default/deny are not enforced: network.policy is false")
	})

	c.Step("both come back, but a trial does not pass without an enforcer while there is a policy", func(c *scenario.Cluster) {
		c.Exec("solo", "mv /"+parts.ImagesDir+"/netpol.tar /root; ctr -n k8s.io images rm $(ctr -n k8s.io images ls -q | grep kube-network-policies)")
		c.Edit("{kubernetes: {coreDNS: null}, network: null}")
		apply := c.StartApply()
		c.Waits("solo", nodeapi.StepNetwork, "NetworkPolicies to be enforced")
		c.Throughout(5*time.Second, "the pod is not cut off meanwhile", func(ctx context.Context) error {
			_, err := c.TryKubectl(ctx, "exec", "deployment/web", "--", "/workload", "get", own)
			return err
		})
		c.Kubectl("delete", "networkpolicy", "deny")
		c.Ends(apply, 0, "these NetworkPolicies begin to count: default/deny")
		runs(c, "kube-dns", 2)
		c.Reaches("web", "web")
		c.Says("doctor", "no faults")
	})

	c.Check("logs reads a unit of the image, and names one that is not there", func(c *scenario.Cluster) {
		c.Must(scenario.Contains(c.Rekindle("logs", "solo", "systemd-networkd"), "Enumeration completed"))
		c.Refuses("logs solo kubelett", `nothing of "kubelett"`, "kubelet.service")
	})
}
