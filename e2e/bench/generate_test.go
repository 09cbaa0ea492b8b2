//go:build e2e

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coreos/butane/config"
	"github.com/coreos/butane/config/common"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

const small, large = 500, 5000

func TestGenerate(t *testing.T) {
	for _, format := range []struct{ name, os string }{{"ignition", "flatcar"}, {"cloud-init", "debian"}} {
		few, many := workspace(t, format.os, small), workspace(t, format.os, large)
		var fewCost, manyCost cost
		for range *rounds {
			fewCost.add(t, few)
			manyCost.add(t, many)
		}
		scale("generate, "+format.name, fewCost, manyCost)
		if format.name == "ignition" {
			compare(fmt.Sprintf("generate, %d nodes", small), fewCost.seconds, "butane", butane(t, few))
			compare(fmt.Sprintf("generate, %d nodes", large), manyCost.seconds, "butane", butane(t, many))
		}
	}
}

func workspace(t *testing.T, system string, nodes int) (dir string) {
	var file strings.Builder
	fmt.Fprintf(&file, `apiVersion: rekindle/v1
kind: Cluster
name: bench
kubernetes: {version: %s}
network: {pods: 10.128.0.0/9}
artifacts: {url: "http://10.0.0.1:8080/artifacts"}
defaults: {os: %s, gateway: 10.0.0.1, interface: eth0}
nodes:
`, parts.KubernetesVersion, system)
	for i := range nodes {
		role := "worker"
		if i < 3 {
			role = "control-plane"
		}
		fmt.Fprintf(&file, "  - {name: node-%d, roles: [%s], address: 10.0.%d.%d/16}\n", i, role, 1+i/250, 1+i%250)
	}
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(file.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, dir, "init")
	return dir
}

func run(t *testing.T, dir string, args ...string) peak {
	checkout, err := parts.Checkout()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(checkout, "bin", "rekindle"), args...)
	cmd.Dir = dir
	used, said, err := watchUsage(t, cmd)
	if err != nil {
		t.Fatalf("rekindle %v: %v\n%s", args, err, said)
	}
	return used
}

func (c *cost) add(t *testing.T, dir string) {
	if err := os.RemoveAll(filepath.Join(dir, "out")); err != nil {
		t.Fatal(err)
	}
	syscall.Sync()
	start := time.Now()
	used := run(t, dir, "generate")
	c.note(time.Since(start), used)
}

// butane times the library alone on one core, with the sources in memory and its compression off.
func butane(t *testing.T, dir string) (seconds series) {
	run(t, dir, "generate", "--butane")
	paths, err := filepath.Glob(filepath.Join(dir, "out", "nodes", "*", "config.bu"))
	if err != nil || len(paths) < small {
		t.Fatalf("%d Butane sources: %v", len(paths), err)
	}
	sources := make([][]byte, len(paths))
	for i, path := range paths {
		if sources[i], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	options := common.TranslateBytesOptions{TranslateOptions: common.TranslateOptions{NoResourceAutoCompression: true}}
	for range *rounds {
		start := time.Now()
		for _, source := range sources {
			if _, _, err := config.TranslateBytes(source, options); err != nil {
				t.Fatal(err)
			}
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	return seconds
}
