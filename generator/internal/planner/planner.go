// Package planner turns the model of a cluster into each node's plan. Every flag of Kubernetes,
// etcd and containerd is decided here. A plan depends on its own node, on the cluster-wide
// settings and on the control-plane and etcd nodes, and never on another worker.
package planner

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Inputs is what planning needs beside the cluster file.
type Inputs struct {
	// With only the public half of Secrets, a plan is good for nothing but its outline.
	Secrets *pki.Secrets
	// Firstboot is the SHA-256, in hex, of firstboot for each architecture in use.
	Firstboot map[spec.Arch]string
	// Digests pins artifacts: it maps an upstream URL to a SHA-256 in hex.
	Digests map[string]string
	// Archives holds the SHA-256, in hex, of each bundled image's archive, by name and architecture.
	Archives map[string]map[string]string
	// Issuers are those of the service-account tokens that pods may hold.
	Issuers []string
}

// Planner makes plans. It is safe for concurrent use.
type Planner struct {
	cluster        *spec.Cluster
	inputs         Inputs
	root, nextRoot *pki.Root
	shared         plan.Cluster
	manifests      []plan.Manifest
}

// Node is a plan and what goes with it into a config. Plans share slices: do not change them.
type Node struct {
	Plan *plan.Plan
	// Firstboot is the digest of the firstboot that runs the plan.
	Firstboot string
	// Secrets are the root's certificate, the node's identity and the keys that its roles hold.
	Secrets []plan.File
}

// New returns a planner for a cluster in which Check has found no error.
func New(c *spec.Cluster, inputs Inputs) (*Planner, error) {
	var root, nextRoot *pki.Root
	var err error
	if !inputs.Secrets.IsPublic() {
		if root, err = inputs.Secrets.Root(); err == nil {
			nextRoot, err = inputs.Secrets.NextRoot()
		}
		if err != nil {
			return nil, fmt.Errorf("opening the root key: %w", err)
		}
	}
	c = withIssuers(c, inputs.Issuers)
	p := &Planner{cluster: c, inputs: inputs, root: root, nextRoot: nextRoot, shared: plan.Cluster{
		Name:           c.Name,
		Created:        inputs.Secrets.Created,
		ControlPlanes:  peers(c, spec.ControlPlane),
		Etcd:           peers(c, spec.EtcdMember),
		PodRanges:      c.Network.Pods,
		ServiceRanges:  c.Network.Services,
		DNSDomain:      c.Network.DNSDomain,
		BuiltinNetwork: c.Network.BuiltinCNI,
		NetworkPolicy:  c.Network.Policy,
		Metrics:        c.Kubernetes.Metrics,
		ExternalCloud:  c.Kubernetes.ExternalCloud,
		CertLifetime:   c.CertLifetime,
	}}
	p.manifests, err = manifests(c, len(p.shared.ControlPlanes))
	return p, err
}

func peers(c *spec.Cluster, role spec.Role) []plan.Peer {
	var list []plan.Peer
	for _, n := range c.NodesWith(role) {
		list = append(list, plan.Peer{Name: n.Name, Address: n.IP()})
	}
	return list
}

// Node plans one node, for one generation of its identity.
func (p *Planner) Node(n *spec.Node, generation int) (*Node, error) {
	planned, err := p.plan(newNode(p.cluster, n), generation)
	if err != nil {
		return nil, fmt.Errorf("planning %s: %w", n.Name, err)
	}
	return planned, nil
}

func (p *Planner) plan(n node, generation int) (*Node, error) {
	firstboot := p.inputs.Firstboot[n.Arch]
	if firstboot == "" {
		return nil, fmt.Errorf("there is no firstboot for %s", n.Arch)
	}
	out := &plan.Plan{
		Format:       plan.Format,
		Cluster:      p.shared,
		Node:         n.record(generation),
		Host:         n.host(),
		Sources:      n.sources(),
		Artifacts:    n.artifacts(p.inputs.Digests),
		Images:       n.images(p.inputs.Archives),
		Units:        n.units(),
		Window:       p.cluster.Window,
		Certificates: n.certificates(p.inputs.Secrets.ServingChain()),
	}
	if n.Has(spec.ControlPlane) {
		out.Manifests, out.VIP, out.APIServer = p.manifests, p.cluster.API.VIP, n.apiServerSettings()
	}
	var err error
	if n.Has(spec.EtcdMember) {
		out.Host.Eviction = n.eviction()
		if out.Snapshots, err = n.snapshots(p.inputs.Secrets); err != nil {
			return nil, err
		}
	}
	planned := &Node{Plan: out, Firstboot: firstboot}
	if p.root != nil {
		if out.SignedRecord, err = plan.Sign(p.root, out.Node); err == nil {
			planned.Secrets, err = p.addSecrets(out)
		}
		if err != nil {
			return nil, err
		}
	}
	if record, _ := json.Marshal(out.SignedRecord); len(record) > maxRecord { // it was encoded to be signed
		return nil, fmt.Errorf("its labels and taints take %d bytes, and a node may enrol with %d; set some with kubectl instead", len(record), maxRecord)
	}
	if out.Machine, err = n.machine(); err != nil {
		return nil, err
	}
	if out.Files, err = n.files(p.inputs.Secrets, firstboot); err != nil {
		return nil, err
	}
	for _, f := range n.Files {
		// A file that not everyone on the node may read is not for a diff either.
		out.Files = append(out.Files, plan.File{Path: f.Path, Mode: f.Mode, Content: f.Content, Secret: f.Mode&0o004 == 0})
	}
	slices.SortFunc(out.Files, func(a, b plan.File) int { return strings.Compare(a.Path, b.Path) })
	for _, u := range n.Units {
		if unit := (plan.Unit{Name: u.Name, Content: u.Content, Enabled: u.Enabled}); u.Content == "" {
			out.Machine.ImageUnits = append(out.Machine.ImageUnits, unit)
		} else {
			unit.Reads = plan.PathsIn(u.Content)
			out.Units = append(out.Units, unit)
		}
	}
	out.ResolveReads()
	out.Passwords, err = n.passwords()
	return planned, err
}

// node is a node with all that is known about it without the secrets.
type node struct {
	*spec.Node
	cluster *spec.Cluster
	os      profiles.OS
	release profiles.Release
}

// newNode relies on the loader, which accepts only an OS that has a profile.
func newNode(c *spec.Cluster, n *spec.Node) node {
	os, _ := profiles.LookupOS(string(n.OS))
	return node{Node: n, cluster: c, os: os, release: c.Release()}
}

func (n node) program(name string) string { return n.os.BinDir + "/" + name }

func (n node) record(generation int) plan.Record {
	r := plan.Record{
		Identity:  pki.Identity{Name: n.Name, Generation: generation},
		Addresses: n.IPs(),
		Labels:    map[string]string{},
		Taints:    n.taints(),
		Pool:      n.pool(),
	}
	for _, role := range n.Roles {
		r.Roles = append(r.Roles, pki.Role(role))
		r.Labels[roleKey(role)] = ""
	}
	if !n.Has(spec.Worker) {
		r.Labels["node.kubernetes.io/exclude-from-external-load-balancers"] = ""
	}
	// A node with a single address sees no other on its link, and both ends of a path must decide alike.
	single := n.Static() && slices.ContainsFunc(n.Addresses, func(a spec.Address) bool { return a.Prefix().IsSingleIP() })
	if platform, _ := profiles.LookupPlatform(string(n.Platform)); platform.Cloud || single {
		r.Labels[plan.VXLANLabel] = plan.VXLANAlways
	}
	for _, label := range n.Labels {
		r.Labels[label.Key] = label.Value
	}
	return r
}

func roleKey(role spec.Role) string { return "node-role.kubernetes.io/" + string(role) }

// taints gives a control-plane node that also runs etcd only the taint that add-ons tolerate.
func (n node) taints() []plan.Taint {
	var taints []plan.Taint
	for _, t := range n.Taints {
		taints = append(taints, plan.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
	}
	own := plan.Taint{Key: roleKey(spec.EtcdMember), Effect: "NoSchedule"}
	if n.Has(spec.ControlPlane) {
		own.Key = roleKey(spec.ControlPlane)
	}
	same := func(t plan.Taint) bool { return t.Key == own.Key && t.Effect == own.Effect }
	if n.Has(spec.Worker) || slices.ContainsFunc(taints, same) {
		return taints
	}
	return append(taints, own)
}

func (n node) machine() (plan.Machine, error) {
	m := plan.Machine{
		OS: string(n.OS), OSVersion: n.OSVersion, Arch: string(n.Arch), Platform: string(n.Platform),
		NTP: n.NTP, SSHKeys: n.SSHKeys,
		Network: n.Link(), Install: n.Install.Selector(), EtcdDisk: n.EtcdDisk.Selector(),
	}
	for _, link := range n.Links {
		m.Links = append(m.Links, link.Link)
	}
	for _, d := range n.Disks {
		m.Disks = append(m.Disks, d.Disk)
	}
	var err error
	if n.Butane != nil {
		m.Butane, err = json.Marshal(n.Butane)
	}
	if n.CloudConfig != nil {
		m.CloudConfig, err = json.Marshal(n.CloudConfig)
	}
	return m, err
}
