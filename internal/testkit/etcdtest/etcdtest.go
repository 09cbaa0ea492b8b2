// Package etcdtest runs a real etcd for a test.
package etcdtest

import (
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// Start runs one until the test ends, from a snapshot unless that is empty. It changes the working folder, since a socket's path must be short.
func Start(t *testing.T, snapshot string, dial func(*tls.Config, ...string) (*clientv3.Client, error)) *clientv3.Client {
	bin := os.Getenv("REKINDLE_ETCD_BIN")
	if bin == "" {
		t.Skip("REKINDLE_ETCD_BIN is not set")
	}
	t.Chdir(t.TempDir())
	command := func(program string, args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), filepath.Join(bin, program),
			append(args, "--data-dir=data", "--initial-advertise-peer-urls=unix://peer:0", "--initial-cluster=default=unix://peer:0")...)
	}
	if snapshot != "" {
		if said, err := command("etcdutl", "snapshot", "restore", snapshot).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
	}
	etcd := command("etcd", "--unsafe-no-fsync", "--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0", "--listen-peer-urls=unix://peer:0")
	if err := etcd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = etcd.Wait() })
	client := must.Get(dial(nil, "unix://client:0"))
	t.Cleanup(func() { _ = client.Close() })
	must.Get(client.Get(t.Context(), "up")) // it waits for etcd
	return client
}
