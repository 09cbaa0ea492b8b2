// Package spec is the resolved model of a cluster file: what the file means once defaults are
// merged, values are typed and the files that it names are read. It holds no logic beyond look-ups.
// Package load builds it; everything else only reads it, so nodes may share slices and pointers.
package spec

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Cluster is a whole cluster file.
type Cluster struct {
	Name         string
	Recipients   []string      // age recipients of the secrets file
	CertLifetime time.Duration // of component certificates
	Kubernetes   Kubernetes
	Versions     Versions
	Window       *plan.Window // nil when not declared
	Etcd         Etcd
	API          API
	Network      Network
	ArtifactsURL string // http or https, without a trailing slash; or empty
	Artifacts    Artifacts
	Registries   []Registry // sorted by host
	Proxy        Proxy
	Manifests    []Manifest // in the order declared; the matches of a glob are sorted
	Nodes        []*Node    // in the order declared
	Pools        []*Node    // likewise
	Pos          Pos
}

// NodesWith returns the nodes that have a role, sorted by name so that reordering the cluster file
// changes no plan. It walks every node: call it once per cluster, not once per node.
func (c *Cluster) NodesWith(role Role) []*Node {
	var nodes []*Node
	for _, n := range c.Nodes {
		if n.Has(role) {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// Kubernetes is the release and the settings of its cluster-wide components.
type Kubernetes struct {
	Version           Version
	FeatureGates      []Gate // sorted by name; feature-gates arguments stay in their component's Args
	ExternalCloud     bool   // cloudProvider: external
	Metrics           bool
	PodSecurity       plan.PodSecurity
	AdminGroup        string
	APIServer         Args
	ControllerManager Args
	Scheduler         Args
	KubeProxy         Args
	KubeProxyEnabled  bool
	CoreDNS           CoreDNS
}

// CoreDNS holds the settings of the cluster's DNS.
type CoreDNS struct {
	Enabled     bool
	Replicas    int // zero unless it was given
	Forwarders  []netip.AddrPort
	StubDomains []StubDomain // each before any that it is in
}

// StubDomain is a domain that has DNS servers of its own.
type StubDomain struct {
	Name    string // lower case, without a dot at the end
	Servers []netip.AddrPort
}

// Version is a Kubernetes release. Without HasPatch, the release's profile chooses the patch.
type Version struct {
	Major, Minor, Patch int
	HasPatch            bool
	Pos                 Pos
}

// String returns the version without a leading v, such as 1.34.3 or 1.34.
func (v Version) String() string {
	if !v.HasPatch {
		return fmt.Sprintf("%d.%d", v.Major, v.Minor)
	}
	return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch)
}

// Gate is one feature gate.
type Gate struct {
	Name    string
	Enabled bool
	Pos     Pos
}

// Args are a component's extra arguments in the order written. A name may occur more than once.
type Args []Arg

// Arg is one argument. Name has no dashes in front, and Value is the text as typed.
type Arg struct {
	Name, Value string
	Bare        bool // written without a value, as in --profiling; Value is then "true"
	Pos         Pos
}

// Etcd holds etcd's settings.
type Etcd struct {
	Args      Args
	Snapshots Snapshots
}

// Snapshots is the schedule of etcd snapshots. Every is zero when they are turned off, and Dir is empty
// unless it was given.
type Snapshots struct {
	Every time.Duration
	Keep  int
	Dir   string
	S3    *S3 // nil when not declared
}

// S3 is the bucket for snapshots. Its keys are empty unless the cluster was loaded for generating.
type S3 struct {
	Endpoint, Bucket, Region string
	Prefix                   string // without a slash at either end
	AccessKey, SecretKey     Secret
}

// API says how people reach the API servers.
type API struct {
	Endpoint    Endpoint     // zero when not declared
	DNSNames    []string     // api.sans and the endpoint's host: lower case, sorted, distinct
	IPAddresses []netip.Addr // likewise, and the VIP
	VIP         netip.Addr   // zero when not declared
	VIPPos      Pos
}

// Endpoint is a host name or address, without brackets, and a port.
type Endpoint struct {
	Host string
	Port uint16
}

// String returns host:port, with an IPv6 address in brackets.
func (e Endpoint) String() string { return net.JoinHostPort(e.Host, fmt.Sprint(e.Port)) }

// Network holds the cluster's ranges. Pods, Services and every node's Addresses list the same IP
// families in the same order.
type Network struct {
	Pods, Services []netip.Prefix
	NodePrefixIPv4 int
	NodePrefixIPv6 int
	DNSDomain      string
	BuiltinCNI     bool // false for cni: none
	Policy         bool // true only with BuiltinCNI
}

// DNSAddress is the tenth address of the first service range, as is the custom, or the last one
// that a Service can have in a range too small for that.
func (n Network) DNSAddress() netip.Addr {
	services := n.Services[0]
	address := services.Addr()
	for i := 0; i < 10 && services.Contains(address.Next().Next()); i++ {
		address = address.Next()
	}
	return address
}

// Registry says how to reach one image registry.
type Registry struct {
	Host       string   // host or host:port, or _default for every registry
	Mirrors    []string // http or https URLs, in the order to try
	SkipVerify bool     // for calls to this host
	Username   string
	Password   Secret // empty unless the cluster was loaded for generating
	Pos        Pos
}

// Secret is text that formatting never shows. Convert it to a string to use it.
type Secret string

// String hides the secret.
func (Secret) String() string { return "(secret)" }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return "(secret)" }

// Proxy is the HTTP proxy for containerd and downloads. Its URLs may hold a password.
type Proxy struct {
	HTTP, HTTPS Secret
	NoProxy     []string // only what the user wrote
}

// Manifest is a file of Kubernetes objects, as UTF-8 YAML or JSON.
type Manifest struct {
	Name    string // its path from the cluster file's folder, with forward slashes
	Content []byte
	Pos     Pos
	File    string // its path on this computer
	Objects []plan.Object
}

// At returns the start of a line of the manifest.
func (m Manifest) At(line int) Pos { return Pos{File: m.File, Line: line, Column: 1} }
