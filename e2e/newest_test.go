//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/profiles"
)

func TestNewest(t *testing.T) {
	newest, _ := profiles.Kubernetes(profiles.NewestMinor)
	version := fmt.Sprintf("1.%d.%d", newest.Minor, newest.Patch)

	t.Run("founds and repairs", func(t *testing.T) {
		c := scenario.StartBaked(t, fmt.Sprintf(`kubernetes: {version: "1.%d"}`, newest.Minor)+threePlanesOneWorker)
		members := c.ControlPlanes()
		runRelease(c, version, c.Names()...)
		runBelow(c, newest.Etcd, newest.Containerd)
		w := c.Write(members...)
		c.Writing(w)
		c.Reimage("cp-2")
		c.Ready("cp-2")
		c.Joined()
		c.Voters(members...)
		c.Intact(w, members...)
	})

	// The last release of Rekindle makes the cluster, since only that has an older containerd.
	t.Run("upgrades under a writer", func(t *testing.T) {
		c, upgradeRekindle := startWithLastRelease(t, threePlanesOneWorker)
		members := c.ControlPlanes()
		runRelease(c, parts.PreviousKubernetesVersion, c.Names()...)
		runBelow(c, "3.6.", "2.2.")
		c.Deploy("web", 1, "w-1")
		c.Deploy("beside", 1, "cp-2")
		w := c.Write(members...)
		c.Writing(w)

		upgradeRekindle()
		c.Edit(fmt.Sprintf(`kubernetes: {version: "1.%d"}`, newest.Minor))
		c.Apply(0, "no way back", "rollout 1 is done")
		c.Joined()
		runRelease(c, version, c.Names()...)
		runBelow(c, newest.Etcd, newest.Containerd)
		c.Voters(members...)
		c.Writing(w)
		c.Intact(w, members...)
		c.Running("web", 1)
		c.Running("beside", 1)
		c.Reaches("beside", "web")
		if tables := c.Exec("cp-2", "nft list tables"); strings.Contains(tables, "kube-proxy") {
			t.Errorf("on Debian, kube-proxy has left the rules of its nftables mode:\n%s", tables)
		}
	})
}

// runBelow asks etcd and the kubelets which releases run below Kubernetes. Each may be a prefix.
func runBelow(c *scenario.Cluster, etcd, containerd string) {
	c.T.Helper()
	members := c.ControlPlanes()
	client := c.Etcd(members...)
	c.Eventually("the nodes run etcd "+etcd+" and containerd "+containerd, func(ctx context.Context) error {
		for _, name := range members {
			status, err := client.Status(ctx, c.EtcdURL(name))
			if err != nil {
				return err
			}
			if !strings.HasPrefix(status.Version, etcd) || !strings.HasPrefix(status.StorageVersion, etcd[:strings.LastIndex(etcd, ".")]) {
				return fmt.Errorf("%s has etcd %s, with data of %s", name, status.Version, status.StorageVersion)
			}
		}
		for _, name := range c.Names() {
			node, err := c.Kube().Core.Nodes().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if err := scenario.Contains(node.Status.NodeInfo.ContainerRuntimeVersion, containerd); err != nil {
				return err
			}
		}
		return nil
	})
}
