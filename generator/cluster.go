// Package generator turns a cluster file into one Ignition or cloud-init config per machine.
//
// It uses no network and no clock, and writes nothing: the same cluster file, secrets, lock and
// firstboot always give the same bytes.
package generator

import (
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/load"
	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Cluster is a cluster file that has no errors. It cannot be changed.
type Cluster struct {
	file *load.File
}

// Node is a machine as the cluster file declares it.
type Node struct {
	Name string `json:"name"`
	// Roles holds etcd also where a control-plane node runs it because no node declares it.
	Roles []pki.Role `json:"roles"`
	// Addresses holds one address, or one of each IP family. The first is the one that peers use.
	Addresses []netip.Addr `json:"addresses"`
	OS        string       `json:"os"`
	OSVersion string       `json:"osVersion,omitempty"`
	Arch      string       `json:"arch"`
	MAC       string       `json:"mac,omitempty"`
	// MACs holds MAC and those of a bond's links.
	MACs     []string `json:"macs,omitempty"`
	Platform string   `json:"platform"`
	// Install is the disk that a netboot writes the OS to, or nil.
	Install *DiskSelector `json:"install,omitempty"`
	// Image is zero unless a netboot takes files of the user's own. They are artifacts, by their digests.
	Image Image `json:"image,omitzero"`
	// DataDisks are its etcdDisk and disks, which an install never writes.
	DataDisks []Disk `json:"dataDisks,omitempty"`
	// Network is nil if the node's config leaves the network alone.
	Network *Network `json:"network,omitempty"`
}

// Network is the link that has a node's addresses: an interface or a bond, or a VLAN on either.
type Network = plan.Network

// Image is the user's own Disk image, Kernel and Initrd. One that is zero is the distribution's.
type Image = spec.Image

// ImageFile is one of an Image's files: its URL, which JSON leaves out, and its SHA256 in hex.
type ImageFile = spec.ImageFile

// Disk is a disk that outlives a reimage, and where it is mounted.
type Disk = plan.Disk

// DiskSelector names one disk by its Path, Serial or WWN.
type DiskSelector = plan.DiskSelector

// System returns what a netboot installs on the node.
func (n Node) System() System {
	return System{OS: n.OS, Version: n.OSVersion, Arch: n.Arch, Image: n.Image}
}

// Has reports whether the node has a role.
func (n Node) Has(role pki.Role) bool { return slices.Contains(n.Roles, role) }

// Name returns the cluster's name.
func (c *Cluster) Name() string { return c.file.Cluster.Name }

// Recipients returns the age public keys to which the secrets file should be encrypted.
func (c *Cluster) Recipients() []string { return slices.Clone(c.file.Cluster.Recipients) }

// Nodes returns the nodes in the order declared.
func (c *Cluster) Nodes() []Node {
	nodes := make([]Node, len(c.file.Cluster.Nodes))
	for i, n := range c.file.Cluster.Nodes {
		nodes[i] = viewOf(n)
	}
	return nodes
}

// Endpoint returns the URL at which people reach the API: api.endpoint, or else the VIP, or else the
// control-plane node whose name sorts first.
func (c *Cluster) Endpoint() string {
	endpoint := c.file.Cluster.API.Endpoint
	if vip := c.file.Cluster.API.VIP; endpoint.Host == "" && vip.IsValid() {
		endpoint = spec.Endpoint{Host: vip.String(), Port: plan.APIServerPort}
	}
	if endpoint.Host == "" {
		endpoint = spec.Endpoint{Host: c.file.Cluster.NodesWith(spec.ControlPlane)[0].IP().String(), Port: plan.APIServerPort}
	}
	return "https://" + endpoint.String()
}

func viewOf(n *spec.Node) Node {
	view := Node{Name: n.Name, Addresses: n.IPs(), OS: string(n.OS), OSVersion: n.OSVersion, Arch: string(n.Arch), MAC: n.MAC.String()}
	view.MACs, view.Platform, view.Install = n.MACs(), string(n.Platform), n.Install.Selector()
	view.Network, view.Image = n.Link(), n.Image
	view.DataDisks = plan.Machine{EtcdDisk: n.EtcdDisk.Selector()}.DataDisks()
	for _, d := range n.Disks {
		view.DataDisks = append(view.DataDisks, d.Disk)
	}
	for _, role := range n.Roles {
		view.Roles = append(view.Roles, pki.Role(role))
	}
	return view
}

// Schema returns the JSON Schema of the cluster file.
func Schema() ([]byte, error) { return schema.JSON() }

// AdminGroup returns the group that kubeconfigs are issued for.
func (c *Cluster) AdminGroup() string { return c.file.Cluster.Kubernetes.AdminGroup }

// BuiltinNetwork reports whether the pod network is Rekindle's.
func (c *Cluster) BuiltinNetwork() bool { return c.file.Cluster.Network.BuiltinCNI }
