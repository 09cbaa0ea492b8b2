//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/testkit/s3test"
	"github.com/rekindle-k8s/rekindle/pki"
)

// TestRotateApart has what TestRotate and TestLeak lack: one control plane with etcd apart from it, a VIP,
// an encrypted secrets file, a bucket, lost keys and a node that misses a new root.
func TestRotateApart(t *testing.T) {
	t.Setenv("S3_ID", s3test.AccessKey)
	t.Setenv("S3_SECRET", s3test.SecretKey)
	c := scenario.NewBaked(t, `
api: {vip: 192.0.2.10}
etcd:
  snapshots:
    every: 10s
    keep: 100
    s3: {endpoint: "http://192.0.2.1:9000", bucket: `+s3test.Bucket+`, accessKey: "env:S3_ID", secretKey: "env:S3_SECRET"}
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: etcd-1, roles: [etcd], address: 192.0.2.12/24}
  - {name: w-1, address: 192.0.2.21/24}
`)
	key, err := age.GenerateX25519Identity()
	c.Must(err)
	t.Setenv("REKINDLE_AGE_KEY", key.String())
	c.Edit("secrets: {recipients: [" + key.Recipient().String() + "]}")
	c.Rekindle("init", "--encrypt")
	server := startBucket(c)
	c.Boot(c.Names()...)
	c.Joined()
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=word=before")
	before := nextUpload(c, server)
	loseNewKeys := keepFiles(c)
	c.Must(os.CopyFS(filepath.Join(filepath.Dir(c.Site.Dir), "stolen"), os.DirFS(c.Site.Dir)))

	c.Step("new keys that are lost before their use are made again", func(c *scenario.Cluster) {
		c.Ends(startRotate(c, "--all", "--until", "trust"), 0, "the old keys still work", key.Recipient().String())
		c.Says("doctor", `is at the phase "trust"`)
		c.Refuses("credential early --role reader", "is being rotated")
		loseNewKeys()
		c.Refuses("rotate --all --yes", "another copy", "--start-over")
		c.Refuses("recover --empty --yes", "later keys")
		c.PowerOff("w-1")
		c.Ends(startRotate(c, "--all", "--start-over", "--without", "w-1", "--json"), 0, `"done": true`, `"leftOut": [`)
		file, err := os.ReadFile(filepath.Join(c.Site.Dir, "cluster.secrets"))
		if c.Must(err); !pki.IsEncrypted(file) {
			c.T.Error("the secrets file is no longer encrypted")
		}
		secretSays(c, "before")
	})

	c.Step("the node that was left out needs a reimage", func(c *scenario.Cluster) {
		c.Boot("w-1")
		c.Says("status", "other secrets", "reimage the machine")
		c.Generate()
		c.Reimage("w-1")
		c.Joined()
		c.Says("status", "192.0.2.10", "3 of 3 nodes joined")
	})

	c.Step("the bucket's snapshots open with today's secrets, and its new ones with no others", func(c *scenario.Cluster) {
		after := nextUpload(c, server)
		c.Rekindle("snapshot", "--verify", after)
		c.Refuses("-f ../stolen/cluster.yaml snapshot --verify "+after, "identity")
		c.Kubectl("delete", "secret", "kept")
		c.Must(scenario.Contains(c.Recover("--snapshot", before).String(), "from the bucket"))
		c.Wait()
		secretSays(c, "before")
		c.Says("doctor", "no faults")
	})
}
