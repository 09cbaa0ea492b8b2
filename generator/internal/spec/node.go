package spec

import (
	"io/fs"
	"net"
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Role is a job that a node does.
type Role string

// The roles, in the order in which a node lists them.
const (
	ControlPlane Role = "control-plane"
	EtcdMember   Role = "etcd"
	Worker       Role = "worker"
)

// OS is an operating system that has a profile.
type OS string

// The operating systems.
const (
	Flatcar      OS = "flatcar"
	FedoraCoreOS OS = "fedora-coreos"
	Debian       OS = "debian"
	Ubuntu       OS = "ubuntu"
	Rocky        OS = "rocky"
)

// UsesIgnition reports whether the OS is configured by Ignition rather than cloud-init.
func (o OS) UsesIgnition() bool { return o == Flatcar || o == FedoraCoreOS }

// Arch is a processor architecture, named as Go and Kubernetes name it.
type Arch string

// The architectures.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// Platform is the kind of machine.
type Platform string

// The platforms that need more than their profile.
const (
	Metal  Platform = "metal"
	VMware Platform = "vmware"
)

// Node is one machine, with the defaults merged in.
type Node struct {
	Name      string // lower case
	Roles     []Role // holds etcd also where a control-plane node runs it because no node declares it
	OS        OS
	OSVersion string // empty when not declared
	Arch      Arch
	Platform  Platform
	Pool      *Pool // set for an entry of pools, which has no addresses and no link

	Addresses []Address        // one per IP family of the cluster, the primary first
	Gateways  []netip.Addr     // only for the families of static addresses
	DNS       []netip.Addr     // empty unless an address is static
	MAC       net.HardwareAddr // nil when not declared
	Interface string           // empty when not declared
	MTU       int              // zero when not declared
	Bond      *Bond            // nil when not declared
	VLAN      int              // zero when not declared
	NTP       []string         // host names or addresses
	Links     []ExtraLink      // in the order declared
	BMC       *BMC             // nil when not declared

	Install  *Disk  // nil when not declared
	Image    Image  // zero when not declared
	EtcdDisk *Disk  // nil when not declared, and on a node without etcd
	Disks    []Disk // sorted by mount

	SSHKeys    []string
	TrustedCAs []string // one PEM certificate each
	Labels     []Label  // sorted by key; restricted ones too
	Taints     []Taint  // only what the user wrote
	Sysctls    []Sysctl // sorted by name
	Packages   []string // sorted

	KubeletArgs   Args
	KubeletConfig *Value // a map, or nil
	Containerd    Text   // valid TOML, or empty

	Files       []File // sorted by path; only those meant for this node's roles
	Units       []Unit // sorted by name
	Butane      *Value // a map, or nil; always nil on a cloud-init system
	CloudConfig *Value // a map, or nil; always nil on an Ignition system

	Pos  Pos            // of the node's entry
	Keys map[string]Pos // of each node key's value, wherever it came from; see At
}

// Has reports whether the node has a role.
func (n *Node) Has(role Role) bool { return slices.Contains(n.Roles, role) }

// IP returns the node's primary address.
func (n *Node) IP() netip.Addr { return n.Addresses[0].IP }

// IPs returns the node's addresses, the primary first.
func (n *Node) IPs() []netip.Addr {
	ips := make([]netip.Addr, len(n.Addresses))
	for i, a := range n.Addresses {
		ips[i] = a.IP
	}
	return ips
}

// Static reports whether Rekindle sets the node's addresses.
func (n *Node) Static() bool { return slices.ContainsFunc(n.Addresses, Address.Static) }

// At returns where a node key such as "os" or "mtu" got its value: in the node's entry or in the
// defaults. For a key that neither sets, it returns the position of the node.
func (n *Node) At(key string) Pos {
	if pos, ok := n.Keys[key]; ok {
		return pos
	}
	return n.Pos
}

// Address is one address of a node.
type Address struct {
	IP   netip.Addr
	Bits int // the prefix length; zero for an address that DHCP or the image gives
	Pos  Pos
}

// Static reports whether Rekindle configures the address.
func (a Address) Static() bool { return a.Bits > 0 }

// Prefix returns the address with its prefix length, such as 192.0.2.11/24. For an address that is
// not static, the prefix holds that address alone.
func (a Address) Prefix() netip.Prefix {
	if !a.Static() {
		return netip.PrefixFrom(a.IP, a.IP.BitLen())
	}
	return netip.PrefixFrom(a.IP, a.Bits)
}

// Bond is several links joined into one.
type Bond struct {
	Mode string
	MACs []net.HardwareAddr // in the order declared
	Pos  Pos
}

// MACs returns every MAC address that the node declares, each once.
func (n *Node) MACs() []string {
	var macs []string
	if n.MAC != nil {
		macs = append(macs, n.MAC.String())
	}
	if n.Bond != nil {
		for _, mac := range n.Bond.MACs {
			if !slices.Equal(mac, n.MAC) {
				macs = append(macs, mac.String())
			}
		}
	}
	return macs
}

// Disk is a declared disk. Only an entry of disks has a Mount.
type Disk struct {
	plan.Disk
	Pos Pos
}

// Selector returns what names the disk, or nil if d is nil.
func (d *Disk) Selector() *plan.DiskSelector {
	if d == nil {
		return nil
	}
	return new(d.DiskSelector)
}

// Image is the user's own files for a netboot. One that is zero is the distribution's.
type Image struct {
	Disk   ImageFile `json:"disk,omitzero"`
	Kernel ImageFile `json:"kernel,omitzero"`
	Initrd ImageFile `json:"initrd,omitzero"`
}

// ImageFile is one of an Image's files.
type ImageFile struct {
	// URL may be a signed one, so it is never written out.
	URL string `json:"-"`
	// SHA256 is in lower-case hex.
	SHA256 string `json:"sha256"`
}

// Label is a label of a Node object.
type Label struct {
	Key, Value string
	Pos        Pos
}

// Taint is a taint of a Node object.
type Taint struct {
	Key, Value string
	Effect     string // NoSchedule, PreferNoSchedule or NoExecute
	Pos        Pos
}

// Sysctl is a kernel setting. Its value is one line.
type Sysctl struct {
	Name, Value string
	Pos         Pos
}

// Text is a piece of the user's text and where it stands.
type Text struct {
	Text string
	Pos  Pos
}

// File is a user's file. Its content may be any bytes.
type File struct {
	Path    string      // absolute and clean
	Mode    fs.FileMode // the bits as chmod takes them, at most 0o777
	Content []byte
	Pos     Pos
}

// Unit is a user's systemd unit. Without content, it enables or disables a unit of the image.
type Unit struct {
	Name    string
	Content string
	Enabled bool
	Pos     Pos
}
