//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
)

func TestSnapshot(t *testing.T) {
	const folder = "/var/lib/rekindle/snapshots"
	c := scenario.StartBaked(t, "etcd: {snapshots: {every: 5s, keep: 2, dir: "+folder+"}}"+threePlanesOneWorker)
	members := c.ControlPlanes()
	w := c.Write(members...)
	old := c.Deploy("old", 1, "w-1")[0]
	running := workloads(c, "w-1")

	w.Pause()
	saved := len(w.Acknowledged())
	c.Logf("%s", c.Rekindle("snapshot", "saved.db"))
	w.Resume()
	c.Refuses("snapshot saved.db", "exists")

	// restore requires that the writes since the snapshot, and no others, are gone.
	restore := func(c *scenario.Cluster) scenario.Result {
		c.T.Helper()
		w.Pause()
		since := w.Acknowledged()[saved:]
		result := c.Recover("--snapshot", "saved.db")
		w.Resume()
		c.Writing(w)
		if lost := c.Lost(w, members...); len(since) == 0 || !slices.Equal(lost, since) {
			c.T.Fatalf("the writes since the snapshot are %v, and those lost are %v", since, lost)
		}
		w.Forget(since)
		c.Wait()
		c.Voters(members...)
		return result
	}

	c.Step("the cluster moves on", func(c *scenario.Cluster) {
		c.Edit("nodes: [{name: w-2, address: 192.0.2.22/24}]")
		c.Generate()
		c.Boot("w-2")
		c.Deploy("new", 1, "w-1")
		c.Wait()
	})

	c.Step("scheduled snapshots are whole, and pruned", func(c *scenario.Cluster) {
		seen := map[string]bool{}
		c.Eventually("a third snapshot has pushed the first out", func(context.Context) error {
			files, err := filepath.Glob(c.Machine("cp-2").Path(folder + "/etcd-*T*Z-*.db"))
			for _, file := range files {
				seen[file] = true
			}
			if err != nil || len(seen) < 3 || len(files) != 2 {
				return fmt.Errorf("it holds %v of %v: %w", files, seen, err)
			}
			info, err := snapshot.Inspect(files[1])
			if err != nil {
				return err
			}
			root, err := c.Secrets().Root()
			c.Must(err)
			return info.Check(root.Fingerprint())
		})
	})

	c.Step("a corrupt snapshot, or one of another CA, is refused", func(c *scenario.Cluster) {
		path := filepath.Join(c.Site.Dir, "saved.db")
		content, err := os.ReadFile(path)
		c.Must(err)
		content[len(content)/2] ^= 1
		c.WriteFile("corrupt.db", string(content))
		c.Refuses("recover --yes --snapshot corrupt.db", "corrupt", "nothing was touched")
		c.Another("name: other"+threePlanesOneWorker).Refuses("recover --yes --snapshot "+path, "another CA", "nothing was touched")
		c.Intact(w, members...)
	})

	c.Step("all control planes are destroyed", func(c *scenario.Cluster) {
		c.Reimage(members...)
		for _, name := range members {
			c.Waits(name, nodeapi.StepEtcd, "rekindle recover --snapshot")
		}
		c.Waits("cp-1", nodeapi.StepEtcd, "remembers")
		restore(c)
		c.Ready() // w-2 too, which the snapshot does not know
		runsOnly(c, "w-1", running)
		if pod := c.Running("old", 1)[0]; pod.UID != old.UID {
			c.T.Errorf("the pod %s was replaced by %s", old.Name, pod.Name)
		}
		c.Deploy("after", 1, "w-2")
		c.Reaches("old", "after")
	})

	c.Step("every machine is reimaged, and the snapshot replaces the empty cluster", func(c *scenario.Cluster) {
		c.Reimage(c.Names()...)
		c.Wait()
		c.Writing(w)
		if left := c.Kubectl("get", "deployments", "-o", "name"); left != "" {
			c.T.Fatalf("the new cluster is not empty: %s", left)
		}
		c.Refuses("recover --snapshot saved.db", "LIVE cluster", "--yes")
		c.Must(scenario.Contains(restore(c).Stderr, "a live cluster has quorum"))
		c.Ready()
		c.Reaches("old", "old") // although the empty cluster has dealt the pod ranges out anew
	})

	c.Intact(w, members...)
}

// workloads returns the process IDs of the scenario's pods on a node.
func workloads(c *scenario.Cluster, name string) []string {
	c.T.Helper()
	return strings.Fields(c.Exec(name, "pgrep -f '^/workload serve' || true"))
}

// runsOnly waits until a node's pods are these processes: the same ones, and no others.
func runsOnly(c *scenario.Cluster, name string, want []string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s runs the pods %v", name, want), func(context.Context) error {
		if got := workloads(c, name); !slices.Equal(got, want) {
			return fmt.Errorf("it runs %v", got)
		}
		return nil
	})
}
