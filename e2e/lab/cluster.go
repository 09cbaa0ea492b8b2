package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// A Cluster is an operator's folder, with its cluster file, and a machine for each
// node that has been booted.
type Cluster struct {
	// Dir holds cluster.yaml and all that rekindle writes.
	Dir string
	// Rekindle is the program that Command runs: bin/rekindle, unless changed.
	Rekindle string

	lab *Lab

	mu       sync.Mutex
	file     document
	nodes    []Node
	machines map[string]*Machine
	baked    map[OS]string
}

// NewCluster writes a cluster file made of the lab's settings and this YAML,
// merged as by Edit, and runs "rekindle init". A lab can hold several.
func (l *Lab) NewCluster(ctx context.Context, yaml string) (*Cluster, error) {
	checkout, err := parts.Checkout()
	if err != nil {
		return nil, err
	}
	c := &Cluster{lab: l, Rekindle: filepath.Join(checkout, "bin", "rekindle"), file: document{}, machines: map[string]*Machine{}}
	if _, err := os.Stat(c.Rekindle); err != nil {
		return nil, fmt.Errorf("%w; run make build", err)
	}
	if c.Dir, err = os.MkdirTemp(l.dir, "cluster"); err != nil {
		return nil, err
	}
	if err := errors.Join(c.Edit(baseFile), c.keepHostsSysctls(), c.Edit(yaml)); err != nil {
		return nil, err
	}
	return c, run(c.Command(ctx, "init"))
}

// Command returns a rekindle command that runs in Dir, on the switch.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := c.lab.Command(ctx, c.Rekindle, args...)
	cmd.Dir = c.Dir
	return cmd
}

// Generate runs "rekindle generate" and serves the artifacts that the configs name.
func (c *Cluster) Generate(ctx context.Context) error {
	c.lab.Artifacts.Add(filepath.Join(c.Dir, "out", "artifacts"))
	if err := c.ServeRelease(ctx); err != nil {
		return err
	}
	return run(c.Command(ctx, "generate"))
}

// ServeRelease serves the programs of the release that the cluster file asks for, and pins them.
func (c *Cluster) ServeRelease(ctx context.Context) error {
	mirror, err := parts.Mirror(ctx, c.KubernetesVersion())
	if err != nil {
		return err
	}
	c.lab.Artifacts.Add(mirror...)
	return c.pin()
}

// KubernetesVersion returns the release that the cluster file asks for.
func (c *Cluster) KubernetesVersion() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	version := strings.TrimPrefix(c.file.text("kubernetes", "version"), "v")
	if strings.Count(version, ".") == 1 {
		return fmt.Sprint(version, ".", parts.Profile(version).Patch)
	}
	return version
}

// Config returns the folder that holds a node's generated config.
func (c *Cluster) Config(name string) string {
	return filepath.Join(c.Dir, "out", "nodes", strings.ToLower(name))
}

// Machine returns the machine of a node, which outlives the node's entry in the
// cluster file. It is nil until the node has been imaged.
func (c *Cluster) Machine(name string) *Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machines[name]
}

// Machines returns the machines by node name.
func (c *Cluster) Machines() map[string]*Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.machines)
}

// Image wipes a node's machine, or makes one, and installs the config in a folder.
func (c *Cluster) Image(ctx context.Context, n Node, config string, layers ...string) (err error) {
	m := c.Machine(n.Name)
	if m == nil {
		m, err = c.lab.NewMachine(n.Hardware)
	} else {
		err = m.Replug(n.Hardware)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.machines[n.Name] = m
	c.mu.Unlock()
	return m.Image(ctx, n.OS, config, append(c.Template(n.OS), layers...)...)
}

// Boot powers on these nodes' machines together. One that has none yet gets one,
// imaged with its generated config.
func (c *Cluster) Boot(ctx context.Context, names ...string) error {
	if err := Each(names, func(name string) error {
		if c.Machine(name) != nil {
			return nil
		}
		n, err := c.Node(name)
		if err != nil {
			return err
		}
		return c.Image(ctx, n, c.Config(name))
	}); err != nil {
		return err
	}
	return Each(names, func(name string) error { return c.Machine(name).PowerOn(ctx) })
}

// Each calls f for all items at once.
func Each[T any](items []T, f func(T) error) error {
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = f(item) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
