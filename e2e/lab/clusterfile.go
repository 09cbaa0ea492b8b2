package lab

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// baseFile holds what a machine in a container needs, through ordinary keys.
const baseFile = `
apiVersion: rekindle/v1
kind: Cluster
name: lab
kubernetes:
  version: ` + parts.KubernetesVersion + `
  kubeProxy:
    args: {conntrack-max-per-core: 0} # the table's size is the host's
artifacts:
  url: ` + ArtifactsURL + `
defaults:
  os: flatcar
  containerd: | # machines lack CAP_SYS_RESOURCE
    [plugins."io.containerd.cri.v1.runtime"]
    restrict_oom_score_adj = true
  kubelet:
    config: # the cgroups and the disk are the host's
      failCgroupV1: false
      imageGCHighThresholdPercent: 100
      evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%", imagefs.inodesFree: "0%"}
`

// FiveNodes is three control planes and two workers, in both config formats and
// under both network managers.
const FiveNodes = `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: flatcar}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, os: fedora-coreos}
  - {name: w-1, address: 192.0.2.21/24, os: flatcar}
  - {name: w-2, address: 192.0.2.22/24, os: debian}
`

// A Node is what the lab reads from an entry of the cluster file.
type Node struct {
	Hardware
	OS    OS
	Roles []string // as declared: empty for a plain worker
}

// A document is a YAML mapping. The lab does not know the cluster file's schema,
// so that a scenario can write any key.
type document map[string]any

// Edit merges YAML into the cluster file. Maps merge by key and nodes by name;
// anything else replaces, and null deletes. A node with a prefix length gets the
// switch as its gateway and, unless it names its NIC, a MAC.
func (c *Cluster) Edit(text string) error {
	// The library gives inner maps the type of the outer one, and merge expects plain maps.
	var plain map[string]any
	if err := yaml.Unmarshal([]byte(text), &plain); err != nil {
		return fmt.Errorf("editing the cluster file: %w", err)
	}
	change := document(plain)
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := c.file.entries()
	for _, entry := range change.entries() {
		if i := slices.IndexFunc(nodes, named(entry.text("name"))); i >= 0 {
			nodes[i].merge(entry)
		} else {
			nodes = append(nodes, entry)
		}
	}
	c.file.merge(change)
	return c.save(nodes)
}

// Undeclare deletes nodes from the cluster file.
func (c *Cluster) Undeclare(names ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := c.file.entries()
	for _, name := range names {
		nodes = slices.DeleteFunc(nodes, named(name))
	}
	return c.save(nodes)
}

// Nodes returns the declared nodes.
func (c *Cluster) Nodes() []Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Names returns the declared nodes' names.
func (c *Cluster) Names() (names []string) {
	for _, n := range c.Nodes() {
		names = append(names, n.Name)
	}
	return names
}

// Node returns a declared node.
func (c *Cluster) Node(name string) (Node, error) {
	for _, n := range c.Nodes() {
		if n.Name == name {
			return n, nil
		}
	}
	return Node{}, fmt.Errorf("the cluster file declares no node %s", name)
}

func (c *Cluster) save(entries []document) error {
	var declared, wired []any
	c.nodes = nil
	for _, entry := range entries {
		complete := document{}
		complete.merge(entry)
		n, err := wire(complete, OS(c.file.text("defaults", "os")))
		if err != nil {
			return fmt.Errorf("node %s: %w", entry.text("name"), err)
		}
		c.nodes = append(c.nodes, n)
		declared, wired = append(declared, map[string]any(entry)), append(wired, complete)
	}
	c.file["nodes"] = wired
	data, err := yaml.Dump(c.file, yaml.WithLineWidth(-1))
	c.file["nodes"] = declared
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.Dir, "cluster.yaml"), data, 0o644)
}

// wire adds to a node's entry what follows from the lab's network.
func wire(entry document, defaultOS OS) (Node, error) {
	n := Node{OS: cmp.Or(OS(entry.text("os")), defaultOS), Roles: entry.texts("roles")}
	n.Name = entry.text("name")
	var gateways []string
	for i, text := range entry.texts("address") {
		host, _, static := strings.Cut(text, "/")
		addr, err := netip.ParseAddr(host)
		if err != nil {
			return n, err
		}
		s, err := subnetOf(addr)
		if err != nil {
			return n, err
		}
		if i == 0 {
			n.Address, n.DHCP = addr, !static
		}
		if static {
			gateways = append(gateways, s.gateway(addr).String())
		}
	}
	if len(gateways) > 0 {
		if entry["gateway"] == nil {
			entry["gateway"] = gateways
		}
		if entry["mac"] == nil && entry["interface"] == nil {
			sum := crc32.ChecksumIEEE([]byte(n.Name + n.Address.String()))
			entry["mac"] = fmt.Sprintf("52:54:%02x:%02x:%02x:%02x", byte(sum>>24), byte(sum>>16), byte(sum>>8), byte(sum))
		}
	}
	n.MAC = entry.text("mac")
	return n, nil
}

func named(name string) func(document) bool {
	return func(d document) bool { return d.text("name") == name }
}

func (d document) merge(change document) {
	for key, value := range change {
		old, wasMap := d[key].(map[string]any)
		inner, isMap := value.(map[string]any)
		switch {
		case value == nil:
			delete(d, key)
		case wasMap && isMap:
			document(old).merge(inner)
		default:
			d[key] = value
		}
	}
}

func (d document) entries() (nodes []document) {
	list, _ := d["nodes"].([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			nodes = append(nodes, entry)
		}
	}
	return nodes
}

// text returns the scalar at a path of keys, or "".
func (d document) text(keys ...string) string {
	if len(keys) > 1 {
		inner, _ := d[keys[0]].(map[string]any)
		return document(inner).text(keys[1:]...)
	}
	if d[keys[0]] == nil {
		return ""
	}
	return fmt.Sprint(d[keys[0]])
}

// texts returns a key's list, or its one scalar.
func (d document) texts(key string) (values []string) {
	list, ok := d[key].([]any)
	if !ok && d[key] != nil {
		list = []any{d[key]}
	}
	for _, item := range list {
		values = append(values, fmt.Sprint(item))
	}
	return values
}

// keepHostsSysctls names the values that the host has, where Rekindle would raise them: they are the
// whole kernel's, and a machine in a container may not write them.
func (c *Cluster) keepHostsSysctls() error {
	for _, name := range []string{"max_user_instances", "max_user_watches"} {
		value, err := os.ReadFile("/proc/sys/fs/inotify/" + name)
		if err == nil {
			err = c.Edit(fmt.Sprintf("defaults: {sysctls: {fs.inotify.%s: %q}}", name, strings.TrimSpace(string(value))))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
