//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/testkit/s3test"
)

// startBucket runs MinIO on the switch, at port 9000.
func startBucket(c *scenario.Cluster) *s3test.Server {
	program, err := parts.S3Server(c.T.Context())
	if err != nil || program == "" {
		c.T.Fatalf("the S3 server needs micromamba: %v", err)
	}
	return s3test.New(c.T, "192.0.2.1:9000", func(args ...string) *exec.Cmd { return c.Lab.Command(context.Background(), program, args...) }, c.Lab.Dial)
}

// nextUpload returns the name of a snapshot that was taken after the call.
func nextUpload(c *scenario.Cluster, server *s3test.Server) (name string) {
	c.T.Helper()
	for range 2 { // the first may have been taken already
		before := server.Keys()
		c.Eventually("another snapshot is uploaded", func(context.Context) error {
			keys := server.Keys()
			if len(keys) == 0 || slices.Contains(before, keys[len(keys)-1]) {
				return fmt.Errorf("the bucket has %q", keys)
			}
			name = strings.TrimSuffix(filepath.Base(keys[len(keys)-1]), ".age")
			return nil
		})
	}
	return name
}

// TestOffsite uploads to MinIO. The member's own test has a list of several pages, and what is pruned.
func TestOffsite(t *testing.T) {
	t.Setenv("S3_ID", s3test.AccessKey)
	t.Setenv("S3_SECRET", "not the secret")
	c := scenario.NewBaked(t, `
etcd:
  snapshots:
    every: 10s
    keep: 2
    s3: {endpoint: "http://192.0.2.1:9000", bucket: `+s3test.Bucket+`, prefix: /site 1/, accessKey: "env:S3_ID", secretKey: "env:S3_SECRET"}
`+threePlanesOneWorker)
	server := startBucket(c)
	c.Boot(c.Names()...)
	c.Joined()
	members := c.ControlPlanes()
	w := c.WriteEvery(fiveMembersPace, members...)

	c.Step("a wrong key and an outage are faults, and harm nothing", func(c *scenario.Cluster) {
		c.Says("doctor", "fault 1: ", "SignatureDoesNotMatch")
		t.Setenv("S3_SECRET", s3test.SecretKey)
		if said := c.Apply(0, "restarts nothing", "the bucket's keys").String(); strings.Contains(said, s3test.SecretKey) || strings.Contains(said, "not the secret") {
			c.T.Error("the diff shows a key")
		}
		nextUpload(c, server)
		server.Stop()
		c.Says("doctor", "fault 1: ", "connection refused")
		c.Says("status", "4 of 4 nodes joined", "cannot upload")
		listed := strings.Split(strings.TrimSpace(c.Try("snapshot", "--list").Stdout), "\n")
		c.Refuses("snapshot --verify "+strings.Fields(listed[len(listed)-1])[0], "connection refused")
		c.Intact(w, members...)
		server.Start()
	})
	var name string
	c.Step("they are listed, fetched and verified", func(c *scenario.Cluster) {
		c.Kubectl("create", "secret", "generic", "kept", "--from-literal=word=swordfish")
		w.Pause()
		name = nextUpload(c, server)
		c.Must(scenario.Contains(c.Rekindle("snapshot", "--verify", name), "from the bucket, is whole, and of cluster lab", "secrets"))
		c.Must(scenario.Contains(c.Rekindle("snapshot", "--list"), name, "cp-1", "cp-2", "cp-3", "the bucket"))
		c.Rekindle("credential", "job", "--role", "backup")
		listed := strings.Split(strings.TrimSpace(c.Rekindle("snapshot", "--list")), "\n")
		c.Must(scenario.Contains(c.Rekindle("--credential", "credentials/job.json", "snapshot", "--fetch", strings.Fields(listed[len(listed)-1])[0], "copy.db"), "from cp-"))
		c.Says("status", "in the bucket: ", "s old\n")
		if keys := server.Keys(); len(keys) > 3 || !strings.HasPrefix(keys[0], "site 1/lab-") {
			c.T.Errorf("the bucket has %q", keys)
		}
	})
	c.Step("three files and the bucket bring the cluster back", func(c *scenario.Cluster) {
		c.Rekindle("credential", "job", "--revoke")
		revoked, err := os.ReadFile(filepath.Join(c.Site.Dir, "credentials", "job.json"))
		c.Must(err)
		c.PowerOff(c.Names()...)
		keys := server.Keys()
		name = strings.TrimSuffix(filepath.Base(keys[len(keys)-1]), ".age")
		files, err := os.ReadDir(c.Site.Dir)
		c.Must(err)
		for _, file := range files {
			if !slices.Contains([]string{"cluster.yaml", "cluster.secrets", "cluster.lock"}, file.Name()) {
				c.Must(os.RemoveAll(filepath.Join(c.Site.Dir, file.Name())))
			}
		}
		c.Refuses("snapshot --list", name, "cp-1") // it lists the bucket's, and names who did not answer
		c.Generate()
		c.Reimage(c.Names()...)
		c.Wait()
		c.Must(os.WriteFile(filepath.Join(c.Site.Dir, "job.json"), revoked, 0o600))
		c.Says("status --credential job.json", "cp-1, cp-2, cp-3 and w-1: the credential job was revoked")
		c.Says("status", "in the bucket: ", "s old\n") // the empty cluster's own, which must push none out
		c.Must(scenario.Contains(c.Recover("--snapshot", name).String(), "from the bucket", "back to the snapshot of 20"))
		c.Wait()
		c.Intact(w, members...)
		c.Must(scenario.Contains(c.Kubectl("get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}"), "swordfish"))
	})
}
