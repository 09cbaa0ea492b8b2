//go:build e2e

package bench

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/vincent-petithory/dataurl"
	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// simulatedRange is local to the switch.
	simulatedRange = "10.64.0.0/16"
	// perProcess keeps a process's connections below the usual limit on open files.
	perProcess = 1500
)

func simulatedAddress(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 64, byte(i / 250), byte(1 + i%250)})
}

// A crowd is simulated workers that are declared in the cluster file, and run from their generated configs.
type crowd struct {
	*scenario.Cluster
	program   string
	nodes     int
	processes []<-chan string
}

func newCrowd(c *scenario.Cluster) *crowd {
	checkout, err := parts.Checkout()
	c.Must(err)
	program := filepath.Join(c.T.TempDir(), "crowd")
	build := exec.CommandContext(c.T.Context(), "go", "build", "-trimpath", "-tags", "e2e,grpcnotrace", "-o", program, "./firstboot/internal/crowd")
	build.Dir, build.Stderr = checkout, os.Stderr
	c.Must(build.Run())
	return &crowd{Cluster: c, program: program}
}

func (c *crowd) growTo(nodes int) {
	// The lab wires only what is on its subnets, so these go into the file behind its back.
	path := filepath.Join(c.Site.Dir, "cluster.yaml")
	text, err := os.ReadFile(path)
	c.Must(err)
	var file map[string]any
	c.Must(yaml.Unmarshal(text, &file))
	declared, _ := file["nodes"].([]any)
	var names []string
	for ; c.nodes < nodes; c.nodes++ {
		names = append(names, fmt.Sprint("simulated-", c.nodes))
		declared = append(declared, map[string]string{"name": names[len(names)-1], "address": simulatedAddress(c.nodes).String()})
	}
	file["nodes"] = declared
	text, err = yaml.Marshal(file)
	c.Must(errors.Join(err, os.WriteFile(path, text, 0o600)))
	c.Rekindle("generate")
	running := len(c.processes)
	for some := range slices.Chunk(names, perProcess) {
		c.processes = append(c.processes, c.start(some))
	}
	c.await("joined", 20*time.Minute, c.processes[running:])
}

// start runs some nodes in a root of their own, in memory, and returns the lines that it prints.
func (c *crowd) start(names []string) <-chan string {
	root, err := os.MkdirTemp("/dev/shm", "rekindle-crowd")
	c.Must(err)
	c.T.Cleanup(func() { os.RemoveAll(root) })
	write := func(path string, data []byte) {
		path = filepath.Join(root, path)
		c.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o700)))
	}
	program, err := os.ReadFile(c.program)
	c.Must(err)
	write("crowd", program)
	write(plan.KubernetesCA.CertPath(), []byte(c.Secrets().KubernetesCA.Bundle()))
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(c.Site.Config(name), "config.ign"))
		var config types.Config
		c.Must(errors.Join(err, json.Unmarshal(text, &config)))
		for _, f := range config.Storage.Files {
			if strings.HasPrefix(f.Path, "/etc/rekindle/") || f.Path == plan.IdentityPath || f.Path == plan.EnvelopePath {
				url, err := dataurl.DecodeString(*f.Contents.Source)
				c.Must(err)
				write(filepath.Join("nodes", name, f.Path), url.Data)
			}
		}
	}
	cmd := c.Lab.Command(c.T.Context(), "chroot", root, "/crowd", plan.Peer{Address: c.Address("cp-1")}.URL(plan.APIServerPort))
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	c.Must(errors.Join(err, cmd.Start()))
	c.T.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	lines := make(chan string, 100)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}

// await waits until each of the processes has printed a line.
func (c *crowd) await(want string, limit time.Duration, processes []<-chan string) {
	deadline := time.After(limit)
	for _, lines := range processes {
		for said := false; !said; {
			select {
			case line, open := <-lines:
				if said = line == want; !open {
					c.T.Fatal("a process of simulated nodes has ended")
				}
			case <-deadline:
				c.T.Fatalf("the simulated nodes have not said %q within %v", want, limit)
			}
		}
	}
}
