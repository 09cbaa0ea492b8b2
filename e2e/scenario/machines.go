package scenario

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
)

// Machine returns a node's machine, which must have been imaged.
func (c *Cluster) Machine(name string) *lab.Machine {
	c.T.Helper()
	m := c.Site.Machine(name)
	if m == nil {
		c.T.Fatalf("%s has no machine yet", name)
	}
	return m
}

// Boot powers these nodes on together, imaging those that are new. It does not
// wait for them.
func (c *Cluster) Boot(names ...string) {
	c.T.Helper()
	c.Logf("boot %s", strings.Join(names, ", "))
	c.Must(c.Site.Boot(c.T.Context(), names...))
}

// PowerOff cuts these nodes' power together.
func (c *Cluster) PowerOff(names ...string) {
	c.T.Helper()
	c.Logf("power off %s", strings.Join(names, ", "))
	c.Must(lab.Each(c.machines(names), func(m *lab.Machine) error { return m.PowerOff(c.T.Context()) }))
}

// Wipe cuts these nodes' power and gives them fresh disks with their present
// configs. They stay off.
func (c *Cluster) Wipe(names ...string) {
	c.T.Helper()
	c.Logf("wipe %s", strings.Join(names, ", "))
	c.Must(lab.Each(names, func(name string) error {
		n, err := c.Site.Node(name)
		if err != nil {
			return err
		}
		return c.Site.Image(c.T.Context(), n, c.Site.Config(name))
	}))
}

// Reimage is Wipe, then Boot.
func (c *Cluster) Reimage(names ...string) {
	c.T.Helper()
	c.Wipe(names...)
	c.Boot(names...)
}

// A Config is a copy of a node's config, and the machine that it was made for.
// Changing Node boots it on another: its Name says which.
type Config struct {
	Node lab.Node
	Dir  string
}

// KeepConfig copies a node's config as it is now.
func (c *Cluster) KeepConfig(name string) Config {
	c.T.Helper()
	n, err := c.Site.Node(name)
	c.Must(err)
	kept, err := os.MkdirTemp(filepath.Dir(c.Site.Dir), "kept")
	c.Must(err)
	c.Must(os.CopyFS(kept, os.DirFS(c.Site.Config(name))))
	return Config{Node: n, Dir: kept}
}

// ReimageFrom wipes a machine, or makes one, and boots it from a kept config.
func (c *Cluster) ReimageFrom(config Config) {
	c.T.Helper()
	c.Must(c.Site.Image(c.T.Context(), config.Node, config.Dir))
	c.Boot(config.Node.Name)
}

// Exec runs a shell script on a node, to observe it or to cause a fault, and
// returns its output without surrounding space.
func (c *Cluster) Exec(name, script string) string {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), Patience)
	defer cancel()
	out, err := c.Machine(name).Exec(ctx, script)
	c.Must(err)
	return strings.TrimSpace(out)
}

// Partition cuts these nodes off from the others, but not from the operator.
func (c *Cluster) Partition(names ...string) (heal func()) {
	c.T.Helper()
	c.Logf("cut off %s", strings.Join(names, ", "))
	return c.healer(c.Lab.Partition(c.T.Context(), c.machines(names)...))
}

// Block drops all that is sent to a TCP port of a node.
func (c *Cluster) Block(name string, port int) (heal func()) {
	c.T.Helper()
	c.Logf("block port %d of %s", port, name)
	return c.healer(c.Lab.Block(c.T.Context(), c.Machine(name), port))
}

// Drop drops the packets that fit nftables matches, as lab.Lab.Drop does.
func (c *Cluster) Drop(matches ...string) (heal func()) {
	c.T.Helper()
	c.Logf("drop %s", strings.Join(matches, "; "))
	return c.healer(c.Lab.Drop(c.T.Context(), matches...))
}

func (c *Cluster) healer(fault *lab.Fault, err error) func() {
	c.T.Helper()
	c.Must(err)
	return func() {
		c.T.Helper()
		c.Logf("heal")
		c.Must(fault.Heal(context.Background()))
	}
}

func (c *Cluster) machines(names []string) (machines []*lab.Machine) {
	c.T.Helper()
	for _, name := range names {
		machines = append(machines, c.Machine(name))
	}
	return machines
}
