// Package plan is the contract between the generator and firstboot: all that one node runs, the
// documents that the root key signs, and the paths, ports and unit names that both sides use.
package plan

import (
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Format is the version of Plan. Unseal migrates a plan of an earlier one.
const Format = 2

// MaxContent limits what a cluster file puts in one plan, as that is encoded. It has room for one file of the
// largest size. A node holds a few copies of its plan in memory.
const MaxContent = 24 << 20

// Plan is all that one node runs. Any key in it is encrypted.
type Plan struct {
	Format int `json:"format"`
	// Migrated is true if it was stored in format 1.
	Migrated bool    `json:"-"`
	Cluster  Cluster `json:"cluster"`
	Node     Record  `json:"node"`
	// SignedRecord is Node again, as the node shows it to the approver.
	SignedRecord Signed[Record] `json:"signedRecord"`

	Machine   Machine    `json:"machine"`
	Host      Host       `json:"host"`
	Sources   Sources    `json:"sources"`
	Artifacts []Artifact `json:"artifacts"`
	// Images are imported and pinned before the kubelet starts.
	Images []Image `json:"images,omitempty"`
	// Files and Units are written by the config, and put right by firstboot at every start.
	Files []File `json:"files"`
	Units []Unit `json:"units"`
	// Certificates are issued and renewed on the node, with the CA keys that it holds.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Manifests are applied in order by control-plane nodes.
	Manifests []Manifest `json:"manifests,omitempty"`
	// APIServer is set on control-plane nodes.
	APIServer APIServer `json:"apiServer,omitzero"`
	// VIP is the API's virtual address, on control-plane nodes. One of them holds it at a time.
	VIP netip.Addr `json:"vip,omitzero"`
	// Snapshots is set on etcd nodes that take them.
	Snapshots *Snapshots `json:"snapshots,omitempty"`
	// Window is set if the node patches itself.
	Window *Window `json:"window,omitempty"`
	// Passwords are those in Files. The node takes them out of the logs that it serves.
	Passwords []string `json:"passwords,omitempty"`
	Keys      Keys     `json:"keys,omitzero"`
}

// Cluster is what a node knows of the whole. It lists no workers.
type Cluster struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	// ControlPlanes and Etcd are sorted by name.
	ControlPlanes []Peer         `json:"controlPlanes"`
	Etcd          []Peer         `json:"etcd"`
	PodRanges     []netip.Prefix `json:"podRanges"`
	// ServiceRanges is empty in a plan that was migrated from format 1, unless it is a control plane's.
	ServiceRanges []netip.Prefix `json:"serviceRanges,omitempty"`
	DNSDomain     string         `json:"dnsDomain,omitempty"`
	// BuiltinNetwork is false when the user brings a pod network.
	BuiltinNetwork bool `json:"builtinNetwork"`
	// NetworkPolicy is true when the built-in network enforces NetworkPolicies.
	NetworkPolicy bool `json:"networkPolicy,omitempty"`
	// Metrics is true when nodes serve their own on MetricsPort.
	Metrics bool `json:"metrics,omitempty"`
	// ExternalCloud is true when a cloud controller initialises the Nodes.
	ExternalCloud bool          `json:"externalCloud,omitempty"`
	CertLifetime  time.Duration `json:"certLifetime"`
}

// Peer is another node and its first address.
type Peer struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	// Pool is set for a clone, which shows the identity of that name.
	Pool string `json:"pool,omitempty"`
}

// String returns the name and the address, or the address of a peer whose name is not known.
func (p Peer) String() string {
	if p.Name == "" {
		return p.Address.String()
	}
	return p.Name + " (" + p.Address.String() + ")"
}

// URL returns the HTTPS URL of a port on the peer.
func (p Peer) URL(port uint16) string {
	return "https://" + netip.AddrPortFrom(p.Address, port).String()
}

// Host is how firstboot prepares the machine.
type Host struct {
	// BinDir holds firstboot and the other programs.
	BinDir string `json:"binDir"`
	// Modules are loaded, unless the kernel has them built in.
	Modules []string `json:"modules"`
	// Sysctls are set at every start, after the modules.
	Sysctls map[string]string `json:"sysctls"`
	// SysctlFloors are set only where the kernel has less.
	SysctlFloors map[string]int `json:"sysctlFloors,omitempty"`
	// Programs must be on the PATH.
	Programs []string `json:"programs"`
	// Packages is zero on an OS that installs none.
	Packages Packages `json:"packages,omitzero"`
	// Updater brings the OS up to date.
	Updater Updater `json:"updater,omitempty"`
	// NetworkManager is true if that configures the links, and not systemd-networkd.
	NetworkManager bool `json:"networkManager,omitempty"`
	// User has the SSH keys. It is empty where that is cloud-init's default user.
	User string `json:"user,omitempty"`
	// TimePool is where the OS gets the time unless it is told otherwise.
	TimePool string `json:"timePool,omitempty"`
	// Eviction is the free space below which the kubelet evicts pods. It is set on etcd nodes, whose
	// snapshots stay clear of it.
	Eviction Threshold `json:"eviction,omitzero"`
	// KeepSwap is true when the kubelet is set to run with swap.
	KeepSwap bool `json:"keepSwap,omitempty"`
}

// Sources says where artifacts come from.
type Sources struct {
	// URL serves sha256/DIGEST, and HOST/PATH as a mirror of upstream.
	URL   string `json:"url,omitempty"`
	Proxy Proxy  `json:"proxy,omitzero"`
	// TrustedCAs, in PEM, are trusted for downloads beside the system's.
	TrustedCAs string `json:"trustedCAs,omitempty"`
	// Seed is true if the config came with a seed disk that holds every artifact.
	Seed bool `json:"seed,omitempty"`
	// Offline keeps the node from upstream.
	Offline bool `json:"offline,omitempty"`
}

// Proxy is used for downloads and packages only. Its URLs may hold a password.
type Proxy struct {
	HTTP    string `json:"http,omitempty"`
	HTTPS   string `json:"https,omitempty"`
	NoProxy string `json:"noProxy,omitempty"`
}

// Artifact is one download: a program, or a gzipped tar archive of programs.
type Artifact struct {
	Name    string  `json:"name"`
	Version Version `json:"version,omitzero"`
	URL     string  `json:"url"`
	// SHA256, in hex, is the digest from the lock file. Without it, ChecksumURL decides.
	SHA256      string    `json:"sha256,omitempty"`
	ChecksumURL string    `json:"checksumURL"`
	Install     []Install `json:"install"`
}

// Install puts one program in place.
type Install struct {
	// Member is the path in the archive, without a leading "./"; empty if the artifact is the program.
	Member string `json:"member,omitempty"`
	Path   string `json:"path"`
	// Shared means that an add-on may put its own there, which then does as well.
	Shared bool `json:"shared,omitempty"`
}

// File is a file on the node.
type File struct {
	Path    string      `json:"path"`
	Mode    fs.FileMode `json:"mode"`
	Content Content     `json:"content"`
	// Secret files are never shown.
	Secret bool `json:"secret,omitempty"`
}

// Unit is a systemd unit in /etc/systemd/system.
type Unit struct {
	Name    string `json:"name"`
	Content string `json:"content"`
	Enabled bool   `json:"enabled,omitempty"`
	// Reads are the paths of the plan's files, certificates and programs that the unit reads when it
	// starts. It is restarted when one of them changes.
	Reads []string `json:"reads,omitempty"`
}

// Path is where the unit's file is.
func (u Unit) Path() string { return "/etc/systemd/system/" + u.Name }

// HasUnit reports whether the node runs a unit.
func (p *Plan) HasUnit(name string) bool {
	return slices.ContainsFunc(p.Units, func(u Unit) bool { return u.Name == name })
}

// Certificate is a component's certificate. Path holds the certificate and then its key.
type Certificate struct {
	Path    string      `json:"path"`
	Issuer  CA          `json:"issuer"`
	Subject pki.Subject `json:"subject"`
	// Chain, in PEM, goes between the two.
	Chain string `json:"chain,omitempty"`
}

// Manifest is a stream of Kubernetes objects in YAML or JSON, applied on the server's side.
type Manifest struct {
	Name    string `json:"name"`
	Content string `json:"content"`
	// Essential marks the rights and guards of enrolment, which are applied at every start. The other
	// manifests are applied once per content.
	Essential bool `json:"essential,omitempty"`
	// Yields are fields, named as in .spec.replicas, that stay as somebody else has set them.
	Yields []string `json:"yields,omitempty"`
	// Removes is true for a built-in add-on that is turned off. Content then only names its objects, and those
	// that Rekindle has applied are deleted.
	Removes bool `json:"removes,omitempty"`
}

// Where snapshots go unless the cluster file names a folder.
const (
	SnapshotsDir        = StateDir + "/snapshots"
	SnapshotsOnEtcdDisk = EtcdDir + "/snapshots"
)

// Threshold is an amount of disk space: a share of the disk or a size, whichever is more.
type Threshold struct {
	Percent float64 `json:"percent,omitempty"`
	Bytes   uint64  `json:"bytes,omitempty"`
}

// Of returns the amount on a disk of some size.
func (t Threshold) Of(total uint64) uint64 { return max(t.Bytes, uint64(float64(total)*t.Percent/100)) }

// Snapshots is the schedule of etcd snapshots.
type Snapshots struct {
	Every time.Duration `json:"every"`
	Keep  int           `json:"keep"`
	Dir   string        `json:"dir"`
	// Bucket is set if one node uploads them.
	Bucket *Bucket `json:"s3,omitempty"`
}

// Bucket is a folder of one cluster's own in an S3 bucket.
type Bucket struct {
	Endpoint string `json:"endpoint"`
	Region   string `json:"region,omitempty"`
	Name     string `json:"bucket"`
	// Folder ends in a slash.
	Folder    string `json:"folder"`
	AccessKey string `json:"accessKey,omitempty"`
	SecretKey string `json:"secretKey,omitempty"`
	// Recipient is the SSH public key to which age encrypts them.
	Recipient string `json:"recipient"`
}
