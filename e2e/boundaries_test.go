//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

const readsKeys = `
apiVersion: v1
kind: Pod
metadata: {name: reader, namespace: tools}
spec:
  nodeName: cp-1
  containers: [{name: a, image: "` + parts.WorkloadImage + `", args: [serve], volumeMounts: [{name: keys, mountPath: /keys}]}]
  volumes: [{name: keys, hostPath: {path: /etc/rekindle/secrets}}]
`

// TestBoundaries tries each guard as a pod, a worker or a stranger on the lab's own network. w-1 is
// behind a router, so its pods' packets go through VXLAN.
func TestBoundaries(t *testing.T) {
	c := scenario.NewBaked(t, `
kubernetes:
  controllerManager:
    args: {node-monitor-grace-period: 20s} # so that a clone is missed sooner
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: w-1, address: 198.51.100.21/24}
pools: [{name: burst, ranges: [192.0.2.128/28]}]
`)
	c.WriteFile("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: declared}, stringData: {word: swordfish}}")
	c.Edit("manifests: [secret.yaml]")
	c.Generate()
	c.Boot(c.Names()...)
	c.Joined()
	identityPEM := []byte(c.Exec("w-1", "cat "+plan.IdentityPath))
	identity, kubelet := c.KubeAs(identityPEM), c.KubeAs([]byte(c.Exec("w-1", "cat "+plan.KubeletCertPath)))
	ctx := t.Context()

	c.Check("a pod cannot mount its node's keys", func(c *scenario.Cluster) {
		c.Kubectl("create", "namespace", "tools")
		c.WriteFile("reader.yaml", readsKeys)
		c.Eventually("it is rejected", func(ctx context.Context) error {
			_, err := c.TryKubectl(ctx, "create", "--dry-run=server", "-f", "reader.yaml")
			return scenario.Contains(fmt.Sprint(err), `violates PodSecurity "baseline`, "hostPath")
		})
		c.Deploy("near", 1, "cp-1")
		c.Edit("kubernetes: {podSecurity: restricted}")
		defer c.Edit("kubernetes: {podSecurity: null}")
		c.Refuses("apply --yes", "would reject pods that run in these namespaces: default;")
	})

	c.Check("a worker files only small CSRs for its kubelet", func(c *scenario.Cluster) {
		for want, r := range map[string]request{
			"must be small":           {node: "w-1", record: strings.Repeat("x", 100<<10)},
			"CSR must be small":       {node: "w-1", padding: strings.Repeat("x", 100<<10)},
			"a kubelet's certificate": {node: "w-1", signer: certificatesv1.KubeAPIServerClientSignerName},
		} {
			for _, as := range []scenario.Kube{identity, kubelet} {
				_, err := r.try(ctx, as)
				c.Must(scenario.Contains(fmt.Sprint(err), want))
			}
		}
	})

	c.Check("a worker's plan goes only to its address", func(c *scenario.Cluster) {
		creds := nodeapi.Credentials{
			Trust: must.Get(pki.ParseTrust([]byte(c.Secrets().RootCA.Bundle()))), Certificate: must.Get(tls.X509KeyPair(identityPEM, identityPEM)),
		}
		copied := nodeapi.NewClient(creds, plan.Peer{Address: c.Address("cp-1")}, c.Lab.Dial)
		defer copied.Close()
		c.Eventually("a copy of its identity is refused", func(ctx context.Context) error {
			_, err := copied.CommittedPlan(ctx, nodeapi.CommittedQuery{Owner: "w-1"})
			return scenario.Contains(fmt.Sprint(err), "is not for a machine at 192.0.2.1")
		})
	})

	c.Check("a kubelet does not choose its pod range", func(c *scenario.Cluster) {
		chosen := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{PodCIDRs: []string{"10.244.0.0/25"}}}
		_, err := kubelet.Core.Nodes().Create(ctx, chosen, metav1.CreateOptions{})
		c.Must(scenario.Contains(fmt.Sprint(err), "may not choose its pod ranges"))
		_, err = kubelet.Core.Nodes().Patch(ctx, "w-1", types.MergePatchType, []byte(`{"metadata": {"annotations": {"a": "b"}}}`), metav1.PatchOptions{})
		c.Must(err)
	})

	c.Check("the VXLAN port takes packets only from nodes", func(c *scenario.Cluster) {
		far := c.Deploy("far", 1, "w-1")[0]
		c.Reaches("near", "far")
		// This counts behind Rekindle's rules, and only packets that begin with "not ".
		c.Exec("cp-1", `nft 'table inet probe { chain input { type filter hook input priority 100; udp dport 8472 @th,64,32 0x6e6f7420 counter; }; }'`)
		arrived := func() int {
			return must.Get(strconv.Atoi(c.Exec("cp-1", `nft list table inet probe | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'`)))
		}
		const send = `printf 'not a VXLAN header, but long enough' >/dev/udp/192.0.2.11/8472`
		c.Must(c.Lab.Command(ctx, "bash", "-c", send).Run())
		pod := c.Exec("w-1", `for ns in /var/run/netns/cni-*; do nsenter --net=$ns ip -o address | grep -qF " `+far.Status.PodIP+`/" && echo $ns; done; true`)
		c.Exec("w-1", "nsenter --net="+pod+" bash -c "+strconv.Quote(send))
		c.Exec("w-1", "bash -c "+strconv.Quote(send))
		c.Eventually("the node's own packet arrives", func(context.Context) error {
			if arrived() == 0 {
				return errors.New("none has")
			}
			return nil
		})
		if got := arrived(); got != 1 {
			c.T.Errorf("%d packets arrived from a stranger, a pod and a node", got)
		}
	})

	c.Check("an address holds one clone's name", func(c *scenario.Cluster) {
		const first, second = "burst-525400000001", "burst-525400000002"
		clone := scenario.Clone{Machine: first, Pool: "burst", OS: lab.Flatcar, MAC: "52:54:00:00:00:01", Address: "192.0.2.131"}
		c.BootClones(clone)
		c.Ready(first)
		earlier := c.KubeAs([]byte(c.Exec(first, "cat "+plan.KubeletCertPath)))
		clone.MAC = "52:54:00:00:00:02"
		c.BootClones(clone)
		// The router may know the old MAC for a while, so the node API is of no use here.
		c.Eventually("it is denied at first", func(ctx context.Context) error {
			_, err := c.Machine(first).Exec(ctx, "journalctl --unit="+plan.FirstbootUnit+" | grep 'AddressTaken.*"+first+"'")
			return err
		})
		c.Eventually("the new name takes the place of the last", clonesAre(c, second, "w-1"))
		must.Get(earlier.Core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: first}}, metav1.CreateOptions{}))
		c.Eventually("the earlier name's certificate keeps no Node", clonesAre(c, second, "w-1"))
		c.Rekindle("remove", "burst", "--yes")
	})

	c.Check("who did what is on record, and no Secret", func(c *scenario.Cluster) {
		c.Rekindle("snapshot", "taken.db")
		c.Must(scenario.Contains(c.Rekindle("logs", "cp-1"), "/v1/snapshot", "from=192.0.2.1 ", "by="))
		c.Kubectl("get", "secret", "declared")
		c.Must(scenario.Contains(c.Exec("cp-1", "grep secrets/declared /var/log/kubernetes/audit.log"), `"verb":"get"`, `"username":"admin"`))
		c.Exec("cp-1", "! grep swordfish /var/log/kubernetes/audit.log")
		// In the clear, the plan would begin as in its config.
		c.Exec("cp-1", `copy=`+plan.EtcdDir+`/committed-plans.json; grep -q cp-1 $copy && ! grep -F "$(head -c 48 `+plan.EnvelopePath+` | base64)" $copy`)
	})

	c.Check("a removed worker files no CSR", func(c *scenario.Cluster) {
		remove(c, "w-1")
		c.Eventually("it is refused", func(ctx context.Context) error {
			_, err := request{node: "w-1"}.try(ctx, identity)
			return scenario.Contains(fmt.Sprint(err), "was removed from the cluster")
		})
	})

	c.Check("a new adminGroup shuts earlier kubeconfigs out, for good", func(c *scenario.Cluster) {
		earlier := c.Kube()
		shutOut := func(ctx context.Context) error {
			_, err := earlier.Core.Nodes().List(ctx, metav1.ListOptions{})
			return scenario.Contains(fmt.Sprint(err), "forbidden")
		}
		c.Undeclare("w-1")
		c.Edit("{pools: null, kubernetes: {adminGroup: 'rekindle:admins-2'}}")
		c.Apply(0, "is done")
		c.Exec("cp-1", "systemctl restart "+plan.FirstbootUnit)
		c.Joined("cp-1")
		c.Throughout(3*time.Second, "the earlier one is shut out", shutOut)
		c.WriteFile("kubeconfig", c.Rekindle("kubeconfig"))
		c.Kubectl("get", "nodes")
	})
}
