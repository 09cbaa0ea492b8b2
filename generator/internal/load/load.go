// Package load turns the text of a cluster file into its resolved model, and reports all that is
// wrong with it in one run. It reads the files that the cluster file names, and nothing else.
package load

import (
	"fmt"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/generator/internal/yamltree"
)

// The limits on a cluster, each well above real use. The last two bound the work of generating: they
// count the defaults, and the files that they name, once for every node.
const (
	MaxNodes       = 10_000
	MaxTotalValues = 5_000_000
	MaxTotalBytes  = 512 << 20
)

// File is a loaded cluster file.
type File struct {
	// Cluster is whole only if no error was found. Otherwise the values that were wrong are zero
	// or left out; see Checkable.
	Cluster   *spec.Cluster
	dir       string
	passwords map[string]*spec.Value // the reference to each registry's password, by host
}

// Parse loads the text of the cluster file at path. It returns no file if the text is not even
// shaped like one.
func Parse(path string, data []byte) (*File, spec.Findings) {
	l := &loader{dir: filepath.Dir(path), read: map[string][]byte{}, bundles: map[string][]string{}, passwords: map[string]*spec.Value{}}
	document := l.document(path, data)
	if document == nil {
		return nil, l.Findings
	}
	cluster := l.cluster(schema.Check(l.adaptFragments(document), &l.Findings))
	l.Sort()
	return &File{Cluster: cluster, dir: l.dir, passwords: l.passwords}, l.Findings
}

// Checkable returns a cluster for the checks that depend on the release and the OS, so that one run
// finds all it can. Where the file has errors, stand-ins replace the addresses, links and ranges
// that were wrong, and nodes of unknown OS or roles are left out. Pools count as
// nodes. It is nil if the release is unknown.
func (f *File) Checkable() *spec.Cluster {
	if f == nil || f.Cluster.Kubernetes.Version.Major == 0 {
		return nil
	}
	c := *f.Cluster
	if len(c.Network.Pods) == 0 || len(c.Network.Pods) != len(c.Network.Services) {
		c.Network.Pods, c.Network.Services = schema.DefaultPods[:1], schema.DefaultServices[:1]
	}
	c.Nodes, c.Pools = nil, nil
	for _, n := range f.Cluster.Machines() {
		if len(n.Addresses) != len(c.Network.Pods) {
			n = new(*n)
			n.Addresses = nil
			for _, r := range c.Network.Pods {
				n.Addresses = append(n.Addresses, spec.Address{IP: r.Addr(), Pos: n.Pos})
			}
		}
		_, hasMAC := n.Keys["mac"]
		if _, hasName := n.Keys["interface"]; (hasMAC || hasName) && n.MAC == nil && n.Interface == "" {
			n = new(*n)
			n.Interface = "unknown"
		}
		if n.OS != "" && len(n.Roles) > 0 {
			c.Nodes = append(c.Nodes, n)
		}
	}
	return &c
}

type loader struct {
	spec.Findings
	dir       string
	read      map[string][]byte // local files by path
	readBytes int
	bundles   map[string][]string // certificates by entry of trustedCAs
	passwords map[string]*spec.Value
	// clusterRanges are the pod and service ranges, once network has read them.
	clusterRanges []clusterRange
}

// document returns the file's one document. Another program's file gets one finding, not one a key.
func (l *loader) document(path string, data []byte) *spec.Value {
	documents, ok := yamltree.Parse(path, data, &l.Findings)
	if !ok {
		return nil
	}
	if len(documents) == 0 {
		l.Error(spec.Pos{File: path, Line: 1, Column: 1}, "the file is empty", "delete it and run `rekindle init` for one to start from")
		return nil
	}
	document := documents[0]
	version, nodes := document.Get("apiVersion"), document.Get("nodes")
	switch {
	case document.Refused:
	case document.Kind != spec.Map, version == nil && nodes == nil && document.Get("kubernetes") == nil:
		l.Error(document.Pos, "this is not a cluster file", "run `rekindle init` for a new one, or `rekindle import` to convert another installer's")
	case given(version) && version.Text != schema.APIVersion && nodes == nil:
		l.Error(version.Pos, fmt.Sprintf("apiVersion is %.80q, and this version reads %s", version.Text, schema.APIVersion), "correct it, or run `rekindle import` to convert another installer's file")
	case len(documents) > 1:
		l.Error(documents[1].Pos, "a second YAML document starts here", "keep one cluster in each file, and remove the --- above")
	case nodes != nil && len(nodes.Items) > MaxNodes:
		l.Error(nodes.Pos, fmt.Sprintf("%d nodes are more than the limit of %d", len(nodes.Items), MaxNodes), "split them into several clusters")
	default:
		return document
	}
	return nil
}

// given reports whether a key has a value that passed the schema's check.
func given(v *spec.Value) bool { return v != nil && v.Kind != spec.Null }

func textOr(v *spec.Value, fallback string) string {
	if !given(v) {
		return fallback
	}
	return v.Text
}

func intOr(v *spec.Value, fallback int) int {
	if !given(v) {
		return fallback
	}
	return int(v.Int)
}

func boolOr(v *spec.Value, fallback bool) bool {
	if !given(v) {
		return fallback
	}
	return v.Bool
}

// items returns the entries of a list that passed the schema's check.
func items(v *spec.Value) []*spec.Value {
	if v == nil {
		return nil
	}
	passed := make([]*spec.Value, 0, len(v.Items))
	for _, item := range v.Items {
		if given(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// fields returns the entries of a map that passed the schema's check.
func fields(v *spec.Value) []spec.Field {
	if v == nil {
		return nil
	}
	passed := make([]spec.Field, 0, len(v.Fields))
	for _, f := range v.Fields {
		if given(f.Value) {
			passed = append(passed, f)
		}
	}
	return passed
}

// refused reports whether a value, or an entry of a list, failed the schema's check.
func refused(v *spec.Value) bool {
	return v != nil && (v.Refused || len(items(v)) != len(v.Items))
}

// quote shows a value in a message. It must not be given anything that may be secret.
func quote(s string) string { return fmt.Sprintf("%.80q", s) }
