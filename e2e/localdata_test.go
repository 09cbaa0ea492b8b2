//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const onlyOnW1 = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: ledger}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  local: {path: /srv}
  claimRef: {namespace: default, name: ledger}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [w-1]}]}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook, labels: {app: notebook}}
spec:
  nodeName: w-1
  terminationGracePeriodSeconds: 1
  containers: [{name: a, image: "` + parts.WorkloadImage + `", args: [serve], volumeMounts: [{name: scratch, mountPath: /scratch}]}]
  volumes: [{name: scratch, emptyDir: {}}]
`

// The state of w-1's plans is on a small disk of its own, in the machine's memory.
const smallDisk = `
    units:
      - name: var-lib-rekindle-plans.mount
        enabled: true
        content: |
          [Mount]
          What=tmpfs
          Type=tmpfs
          Where=/var/lib/rekindle/plans
          Options=size=32m,mode=0700
          [Install]
          WantedBy=local-fs.target
`

// TestLocalData shows that no default loses what a cluster holds.
func TestLocalData(t *testing.T) {
	c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24}
  - name: w-1
    address: 192.0.2.21/24`+smallDisk)
	members := c.ControlPlanes()

	c.Check("pods are not given the memory of the node's own programs", func(c *scenario.Cluster) {
		for name, reserved := range map[string]string{"cp-1": "1408Mi", "w-1": "384Mi"} {
			config := c.Kubectl("get", "--raw", "/api/v1/nodes/"+name+"/proxy/configz")
			c.Must(scenario.Contains(config, `"kubeReserved":{"memory":"`+reserved, `"shutdownGracePeriod":"30s"`))
		}
		c.Must(scenario.Contains(c.Exec("cp-1", "systemctl show -p MemoryMin system.slice etcd"), "=1476395008", "=268435456"))
	})

	c.Step("a member whose data has diverged replaces itself", func(c *scenario.Cluster) {
		c.Kubectl("create", "configmap", "kept", "--from-literal=word=as-it-was-written")
		c.Agree(members...)
		c.Exec("cp-3", "systemctl stop "+plan.FirstbootUnit+" kube-apiserver etcd")
		c.Must(alter(c.Machine("cp-3").Path(plan.EtcdDataDir+"/member/snap/db"), "as-it-was-written", "as-the-disk-had-i"))
		c.Exec("cp-3", "systemctl start "+plan.FirstbootUnit)
		c.Eventually("cp-3 serves what was written", func(ctx context.Context) error {
			got, err := c.Kube("cp-3").Core.RESTClient().Get().AbsPath("/api/v1/namespaces/default/configmaps/kept").DoRaw(ctx)
			return errors.Join(err, scenario.Contains(string(got), "as-it-was-written"))
		})
		c.Voters(members...)
		c.Agree(members...)
		c.Joined()
	})

	c.Step("a change that fills the disk goes back", func(c *scenario.Cluster) {
		defer c.Edit("nodes: [{name: w-1, files: null}]")
		c.Edit(`
nodes:
  - name: w-1
    files:
      - path: /etc/systemd/system/kubelet.service.d/flood.conf
        content: |
          [Service]
          ExecStartPre=/bin/sh -c 'exec cat /dev/zero >>/var/lib/rekindle/plans/flood'
`)
		c.Apply(1, "w-1 rolled back", "the disk at /var/lib/rekindle/plans is full")
		c.RunPlan(1, "w-1")
		c.Exec("w-1", "rm /var/lib/rekindle/plans/flood")
	})

	c.Step("a new issuer voids no token, and a key is not taken away", func(c *scenario.Cluster) {
		token := strings.TrimSpace(c.Kubectl("create", "token", "default"))
		c.Edit("kubernetes: {apiServer: {args: {encryption-provider-config: /etc/keys.yaml}}}")
		c.Edit(`defaults: {files: [{path: /etc/keys.yaml, mode: "0600", content: "resources: [{resources: [secrets], providers: [identity: {}]}]"}]}`)
		c.Refuses("apply --yes", `stored secrets may need the secretbox key "key1"`)
		c.Edit("{defaults: {files: null}, kubernetes: {apiServer: {args: {encryption-provider-config: null}}}}")
		c.Edit(`kubernetes: {apiServer: {args: {service-account-issuer: "https://issuer.example.com"}}}`)
		c.Apply(0, "rollout 2 is done")
		c.WriteFile("review.json", `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": "`+token+`"}}`)
		c.Must(scenario.Contains(c.Kubectl("create", "-f", "review.json", "-o", "yaml"), "authenticated: true"))
	})

	c.Step("what exists only on a node is listed, and is not lost without consent", func(c *scenario.Cluster) {
		c.WriteFile("data.yaml", onlyOnW1)
		c.Kubectl("apply", "-f", "data.yaml")
		c.Running("notebook", 1)
		listed := []string{"No controller will bring back default/notebook", "emptyDir data of default/notebook", "ledger (default/ledger, at /srv on w-1)"}
		c.Refuses("reboot w-1 --yes", append(listed, "pass --delete-local-data")...)
		c.Refuses("remove w-1 --yes", append(listed, "destroy ledger")...)
		c.Edit("kubernetes: {version: 1.37.1}")
		c.Refuses("apply --yes", append(listed, "pass --delete-local-data")...)
		c.Edit("kubernetes: {version: " + parts.KubernetesVersion + "}")
		c.Running("notebook", 1)
		c.Rekindle("remove", "w-1", "--yes", "--delete-local-data")
		c.Running("notebook", 0)
	})
}

// alter changes a value in a member's database as a failing disk might: etcd can still open it.
func alter(path, from, to string) error {
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	return errors.Join(db.Update(func(tx *bolt.Tx) error {
		keys := tx.Bucket([]byte("key"))
		entries := keys.Cursor()
		for revision, value := entries.First(); revision != nil; revision, value = entries.Next() {
			if bytes.Contains(value, []byte(from)) {
				return keys.Put(revision, bytes.ReplaceAll(value, []byte(from), []byte(to)))
			}
		}
		return errors.New("the database does not hold " + from)
	}), db.Close())
}
