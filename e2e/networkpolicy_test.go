//go:build vm

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/operate/doctor"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// A policyPod has a Service of its name. Policies select only the one called target, which is on the VM.
type policyPod struct{ name, namespace, role, node string }

var (
	targetPod = policyPod{"target", "default", "target", "vm"}
	peerPods  = []policyPod{
		{"friend", "default", "friend", "vm"}, {"stranger", "other", "stranger", "vm"},
		{"far-friend", "default", "friend", "cp-1"}, {"far-stranger", "other", "stranger", "cp-1"},
	}
)

// TestNetworkPolicy has its policies enforced on a VM, since the host's kernel may lack nftables' queue.
func TestNetworkPolicy(t *testing.T) {
	c := scenario.New(t, `
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: vm, address: 192.0.2.21/24, os: debian, platform: qemu, taints: ["emulated:NoSchedule"]}
`)
	registry := c.Mirror("_default", lab.RegistryHost)
	c.Generate()
	vm := c.BootVM(lab.VMHardware{Name: "vm", Disks: []lab.VMDisk{{System: c.System(parts.Furnished)}}, Seed: configDisk(c, "vm")})
	c.Boot("cp-1")
	const enforcerPod = "--namespace=kube-system --selector=k8s-app=rekindle-network-policy --field-selector=spec.nodeName=vm"
	everyone := []string{"far-friend", "far-stranger", "friend", "stranger"}

	c.Step("it joins without its enforcer, and all pods reach each other", func(c *scenario.Cluster) {
		c.VMReady(vm)
		c.Kubectl("create", "namespace", "other")
		for _, p := range peerPods {
			p.start(c, "serve")
		}
		targetPod.start(c, "knock", peerPods[2].urls(c)[0])
		policyPod{"knocker", "other", "stranger", "cp-1"}.start(c, "knock", targetPod.urls(c)[1])
		targetTalksWith(c, everyone...)
	})

	c.Step("a kernel that cannot enforce is named, and fails closed", func(c *scenario.Cluster) {
		c.ExecVM(vm, `mv "$(modinfo --filename nft_queue)" /root/`)
		allow(c, "")
		policyFault(c, "its kernel refuses nftables' queue")
		targetTalksWith(c)
		peerPods[0].gets(c, peerPods[1].urls(c), "stranger", "stranger")
		c.ExecVM(vm, `mv /root/nft_queue.ko "/lib/modules/$(uname -r)/kernel/net/netfilter/"`)
	})

	c.Step("so does a node whose enforcer does not run", func(c *scenario.Cluster) {
		policyFault(c, "its enforcer does not run")
		targetTalksWith(c)
		peerPods[0].gets(c, peerPods[1].urls(c), "stranger", "stranger")
		images, err := parts.Images(c.T.Context())
		c.Must(err)
		c.Must(registry.Push(c.T.Context(), filepath.Join(images, parts.ImagesDir, "netpol.tar"), scenario.EnforcerRepository, "v"+profiles.EnforcerVersion))
		c.Kubectl(strings.Fields("delete pod " + enforcerPod)...)
		policyFault(c, "")
	})

	ranges := fmt.Sprintf("[{ipBlock: {cidr: %s, except: [%s/32]}}, {ipBlock: {cidr: %s/32}}]",
		c.Kubectl("get", "node", "vm", "--output=jsonpath={.spec.podCIDR}"), peerPods[0].address(c), peerPods[2].address(c))
	for _, policy := range []struct {
		name, rule string
		allowed    []string
	}{
		{"by pod", "PEERS: [{podSelector: {matchLabels: {role: friend}}}]", []string{"far-friend", "friend"}},
		{"by namespace", "PEERS: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}}]", []string{"far-stranger", "stranger"}},
		{"by range", "PEERS: " + ranges, []string{"far-friend", "stranger"}},
		{"another port", "ports: [{port: 9999}]", nil},
		{"by port", "ports: [{port: 8080}]", everyone},
		{"nothing", "", nil},
	} {
		c.Check("it allows "+policy.name, func(c *scenario.Cluster) {
			allow(c, policy.rule)
			targetTalksWith(c, policy.allowed...)
		})
	}

	answered := knocks(c)
	holds := func(c *scenario.Cluster) {
		c.T.Helper()
		c.Throughout(10*time.Second, "no knock is answered", func(context.Context) error {
			if now := knocks(c); now != answered {
				return fmt.Errorf("the answers were %v, and are %v", answered, now)
			}
			return nil
		})
	}
	c.Check("it holds for a new pod from its first packet", func(c *scenario.Cluster) {
		late := policyPod{"late", "default", "target", "vm"}
		late.start(c, "knock", peerPods[2].urls(c)[0])
		holds(c)
		if log := c.Kubectl("logs", "late"); strings.Contains(log, "far-friend") {
			c.T.Errorf("it was answered:\n%s", log)
		}
		c.Kubectl("delete", "pod", "late")
	})
	c.Check("it holds across a restart of the enforcer", func(c *scenario.Cluster) {
		// With time to end in good order, it takes its own rules away.
		c.Kubectl(strings.Fields("delete pod --grace-period=20 " + enforcerPod)...)
		policyFault(c, "")
		holds(c)
	})
	c.Step("it holds across a reboot", func(c *scenario.Cluster) {
		boot := c.ExecVM(vm, "sync; cat /proc/sys/kernel/random/boot_id")
		c.Must(errors.Join(vm.PowerOff(), vm.PowerOn(c.T.Context())))
		c.Within(scenario.VMPatience, "the target runs again", func(ctx context.Context) error {
			restarts, err := c.TryKubectl(ctx, "get", "pod", "target", "--output=jsonpath={.status.containerStatuses[0]['restartCount','ready']}")
			return errors.Join(err, scenario.Contains(restarts, "1 true"))
		})
		if c.VMReady(vm).Status.NodeInfo.BootID == boot {
			c.T.Fatal("it has not rebooted")
		}
		policyFault(c, "")
		answered.fromTarget = 0 // its log begins anew
		holds(c)
	})
	c.Check("the same knocks are answered once they are allowed", func(c *scenario.Cluster) {
		allow(c, "ports: [{port: 8080}]")
		c.Eventually("both are answered", func(context.Context) error {
			if now := knocks(c); now.fromTarget == 0 || now.toTarget == answered.toTarget {
				return fmt.Errorf("the answers are %v", now)
			}
			return nil
		})
	})
	c.Check("logs reads the kernel's, and a unit of the image", func(c *scenario.Cluster) {
		c.Must(scenario.Contains(c.Rekindle("logs", "vm", "kernel", "--lines=5000"), "kernel: Linux version"))
		c.Must(scenario.Contains(c.Rekindle("logs", "vm", "systemd-networkd"), "Enumeration completed"))
	})
}

func (p policyPod) start(c *scenario.Cluster, args ...string) {
	c.T.Helper()
	c.Kubectl(append([]string{
		"run", p.name, "--namespace=" + p.namespace, "--labels=role=" + p.role + ",name=" + p.name, "--image=" + parts.WorkloadImage, "--port=8080", "--expose",
		fmt.Sprintf(`--overrides={"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 1}}`, p.node), "--",
	}, args...)...)
	c.Kubectl("wait", "--for=condition=Ready", "--timeout=3m", "--namespace="+p.namespace, "pod/"+p.name)
}

func (p policyPod) address(c *scenario.Cluster) string {
	c.T.Helper()
	return c.Kubectl("get", "pod", p.name, "--namespace="+p.namespace, "--output=jsonpath={.status.podIP}")
}

// urls are the pod's own and its Service's.
func (p policyPod) urls(c *scenario.Cluster) []string {
	c.T.Helper()
	service := c.Kubectl("get", "service", p.name, "--namespace="+p.namespace, "--output=jsonpath={.spec.clusterIP}")
	return []string{"http://" + p.address(c) + ":8080", "http://" + service + ":8080"}
}

// gets waits until the pod's calls are answered by exactly these, which are sorted.
func (p policyPod) gets(c *scenario.Cluster, urls []string, want ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s reaches %v", p.name, want), func(ctx context.Context) error {
		out, err := c.TryKubectl(ctx, append([]string{"exec", p.name, "--namespace=" + p.namespace, "--", "/workload", "probe"}, urls...)...)
		if got := slices.Sorted(strings.FieldsSeq(out)); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("it reaches %v", got)
		}
		return err
	})
}

// targetTalksWith requires that exactly these peers reach the target and are reached by it, directly and through Services.
func targetTalksWith(c *scenario.Cluster, allowed ...string) {
	c.T.Helper()
	var urls []string
	for _, peer := range peerPods {
		urls = append(urls, peer.urls(c)...)
	}
	targetPod.gets(c, urls, slices.Sorted(slices.Values(slices.Repeat(allowed, 2)))...)
	urls = targetPod.urls(c)
	for _, peer := range peerPods {
		if slices.Contains(allowed, peer.name) {
			peer.gets(c, urls, "target", "target")
		} else {
			peer.gets(c, urls)
		}
	}
}

// allow gives the target one rule for both directions, or none. PEERS stands for "from" and "to".
func allow(c *scenario.Cluster, rule string) {
	c.T.Helper()
	rules := ""
	if rule != "" {
		rules = fmt.Sprintf("ingress: [{%s}], egress: [{%s}]", strings.ReplaceAll(rule, "PEERS", "from"), strings.ReplaceAll(rule, "PEERS", "to"))
	}
	c.WriteFile("policy.yaml", `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: target}
spec: {podSelector: {matchLabels: {role: target}}, policyTypes: [Ingress, Egress], `+rules+`}`)
	c.Kubectl("apply", "--filename=policy.yaml")
}

type answers struct{ fromTarget, toTarget int }

func knocks(c *scenario.Cluster) answers {
	c.T.Helper()
	return answers{strings.Count(c.Kubectl("logs", "target"), "far-friend"), strings.Count(c.Kubectl("logs", "--namespace=other", "knocker"), "target")}
}

// policyFault waits until doctor has this fault for the VM, or with no text until it has examined the VM and has none.
func policyFault(c *scenario.Cluster, text string) {
	c.T.Helper()
	c.Within(scenario.VMPatience, fmt.Sprintf("doctor says %q of the VM", text), func(context.Context) error {
		defer time.Sleep(time.Second) // each question costs the VM much
		var report doctor.Report
		if err := json.Unmarshal([]byte(c.Try("doctor", "--json").Stdout), &report); err != nil {
			return err
		}
		faults := slices.DeleteFunc(report.Causes, func(cause doctor.Cause) bool { return cause.Warning || !slices.Contains(cause.Nodes, "vm") })
		if text == "" && len(faults)+len(report.Unchecked) == 0 ||
			text != "" && len(faults) == 1 && faults[0].Kind == doctor.KindPolicy && strings.Contains(faults[0].Text, "default/target are not enforced: "+text) {
			return nil
		}
		return fmt.Errorf("it has %+v, and has not checked %q", faults, report.Unchecked)
	})
}
