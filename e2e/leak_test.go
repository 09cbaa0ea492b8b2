//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// TestLeak shuts out somebody who has left with everything.
func TestLeak(t *testing.T) {
	c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, taints: ["example.com/starting:NoSchedule"]}
pools: [{name: burst, ranges: [192.0.2.128/28]}]
`)
	planes := c.ControlPlanes()
	clone := scenario.Clone{Machine: "burst-525400000001", Pool: "burst", OS: lab.Flatcar, MAC: "52:54:00:00:00:01", Address: "192.0.2.131"}
	all := append(c.Names(), clone.Machine)
	c.BootClones(clone)
	c.Ready(all...)
	storeSecrets(c)
	c.Rekindle("snapshot", "before.db")
	// A recovery leaves an epoch that the old root has signed.
	c.Recover("--snapshot", "before.db")
	c.Wait()
	u := startUsers(c, clone.Machine)

	showing := func(pem []byte) caller {
		cert, err := tls.X509KeyPair(pem, pem)
		c.Must(err)
		return caller{cert: cert}
	}
	doors := func(c *scenario.Cluster, holder string) []door {
		root, err := c.Secrets().Root()
		c.Must(err)
		operator, err := root.Operator()
		c.Must(err)
		identity, err := root.Identity(pki.Identity{Name: "cp-1", Generation: 1, Roles: []pki.Role{pki.ControlPlane, pki.Etcd}})
		c.Must(err)
		kubeconfig, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
		c.Must(err)
		c.Rekindle("credential", holder, "--role", "operator")
		file, err := os.ReadFile(filepath.Join(c.Site.Dir, "credentials", holder+".json"))
		c.Must(err)
		credential, err := pki.ParseCredential(file)
		c.Must(err)
		kubelet := c.Exec(clone.Machine, "cat "+plan.KubeletCertPath)
		return append(append(caDoors(c, all), tokenDoors(c)...),
			door{"the secrets file at the node API", showing(operator.PEM()), all, plan.NodeAPIPort, "/v1/status"},
			door{"a credential at the node API", showing(credential.Pair.PEM()), all, plan.NodeAPIPort, "/v1/status"},
			door{"a config at the node API", showing(identity.PEM()), all, plan.NodeAPIPort, "/v1/status"},
			door{"a config at the API", showing(identity.PEM()), planes, plan.APIServerPort, "/api"},
			door{"a kubelet's certificate at the API", showing([]byte(kubelet + "\n")), planes, plan.APIServerPort, "/api"},
			door{"a kubeconfig at the API", showing(append(kubeconfig.CertData, kubeconfig.KeyData...)), planes, plan.APIServerPort, "/api"},
		)
	}
	stolen, oldRoot, oldConfig := doors(c, "leaver"), c.Secrets(), c.KeepConfig("cp-3")
	require(c, nil, stolen...)
	c.Must(os.CopyFS(filepath.Join(filepath.Dir(c.Site.Dir), "stolen"), os.DirFS(c.Site.Dir)))

	c.Step("every key is rotated, and no machine is reimaged", func(c *scenario.Cluster) {
		boots := bootIDs(c)
		c.Kubectl("taint", "node", "cp-3", "example.com/starting-")
		c.Ends(startRotate(c, "--all"), 0, "The rotation of all keys is done", "Replace the configs of cp-1, cp-2, cp-3", "new template for the pool burst", "default/legacy")
		u.undisturbed(c)
		if taints := c.Kubectl("get", "node", "cp-3", "-o", "jsonpath={.spec.taints}"); strings.Contains(taints, "starting") {
			c.T.Errorf("a taint that was lifted is back: %s", taints)
		}
		if !maps.Equal(bootIDs(c), boots) {
			c.T.Error("a machine has rebooted")
		}
		c.Says("doctor", "no faults, no warnings")
	})

	c.Check("nothing that was taken works", func(c *scenario.Cluster) {
		require(c, errRefused, stolen...)
		require(c, nil, doors(c, "successor")...)
		onlyKey(c, "key2")
		onlyTodaysCAs(c)
		c.Refuses("-f ../stolen/cluster.yaml apply --yes", "other secrets")
		c.Refuses("--credential credentials/leaver.json logs cp-1", "other secrets", "get today's")
		c.Rekindle("--credential", "credentials/successor.json", "apply", "--dry-run", "--exit-code")

		root, err := oldRoot.Root()
		c.Must(err)
		forged, err := plan.Sign(root, plan.Tombstone{Name: "cp-1", Generation: 1})
		c.Must(err)
		api, err := c.NodeAPI("cp-1")
		c.Must(err)
		defer api.Close()
		if err := api.Tombstone(t.Context(), forged); !nodeapi.IsCode(err, nodeapi.CodeInvalid) {
			c.T.Errorf("a tombstone that the old root has signed: %v", err)
		}
	})

	c.Step("an old config stays out, and a new one joins", func(c *scenario.Cluster) {
		c.ReimageFrom(oldConfig)
		c.Says("status", "other secrets", "reimage")
		c.Generate()
		c.Reimage("cp-3")
		c.BootClones(clone)
		c.Joined(all...)
		c.Voters(planes...)
		c.Intact(u.writer, planes...)
	})

	c.Check("the snapshot from before restores, and lets nobody back in", func(c *scenario.Cluster) {
		u.writer.Pause()
		c.Recover("--snapshot", "before.db")
		c.Wait()
		secretSays(c, "before")
		require(c, errRefused, stolen...)
		onlyKey(c, "key2")
		onlyTodaysCAs(c)
	})

	c.Step("a machine is wiped before it is given away", func(c *scenario.Cluster) {
		// A volume as a pod would have it, whose data is not the node's to erase.
		const volume = plan.KubeletDir + "/pods/gone/volumes/kubernetes.io~nfs/shared"
		c.Exec("cp-2", "mkdir -p /srv/server "+volume+" && echo precious >/srv/server/data && mount --bind /srv/server "+volume)
		if len(filesWithKeys(c, "cp-2")) == 0 {
			c.T.Fatal("the search finds no key before the wipe")
		}
		c.Must(scenario.Contains(c.Rekindle("remove", "cp-2", "--wipe", "--yes"), "erased"))
		c.Must(scenario.Contains(c.Exec("cp-2", "cat /srv/server/data"), "precious"))
		c.Rekindle("remove", "cp-2", "--wipe", "--yes")
		c.PowerOff("cp-2")
		c.Boot("cp-2")
		c.Eventually("cp-2 has booted, and runs nothing of the cluster", func(ctx context.Context) error {
			_, err := c.Machine("cp-2").Exec(ctx, "systemctl is-active multi-user.target && ! systemctl is-active "+plan.FirstbootUnit+" etcd kubelet")
			return err
		})
		if left := filesWithKeys(c, "cp-2"); len(left) > 0 {
			c.T.Errorf("cp-2 still has %q", left)
		}
		c.Voters("cp-1", "cp-3")
	})
}

// filesWithKeys searches a machine for private keys, configs and etcd's data.
func filesWithKeys(c *scenario.Cluster, name string) (paths []string) {
	m := c.Machine(name)
	for _, dir := range []string{"/etc", "/var", "/opt", "/root", "/srv"} {
		c.Must(filepath.Walk(m.Path(dir), func(path string, info fs.FileInfo, err error) error {
			if err != nil || !info.Mode().IsRegular() || strings.Contains(path, "/etc/ssh/") || info.Mode()&0o111 != 0 {
				return nil // files come and go, and programs know of keys
			}
			content, _ := os.ReadFile(path)
			for _, mark := range []string{"-----BEGIN PRIVATE KEY-----", "-----BEGIN EC PRIVATE KEY-----", "k8s:enc:", `"signedRecord"`} {
				if bytes.Contains(content, []byte(mark)) {
					paths = append(paths, strings.TrimPrefix(path, m.Path("/")))
					break
				}
			}
			return nil
		}))
	}
	return paths
}
