package planner_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/load"
	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

var newSecrets = sync.OnceValues(func() (*pki.Secrets, error) { return pki.NewSecrets("demo", time.Now()) })

func secrets(t *testing.T) *pki.Secrets {
	t.Helper()
	s, err := newSecrets()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// file is a cluster file with a control-plane node cp, an etcd node db and a worker w. Its fields
// are YAML: entries of the top-level map, or of a flow map.
type file struct {
	top, kubernetes, defaults, moreNodes string
	url, version, os                     string
	addresses                            string // N stands for the node's number
	offline                              bool
}

func (f file) String() string {
	address := func(i int) string { return strings.ReplaceAll(cmp.Or(f.addresses, "192.0.2.N/24"), "N", fmt.Sprint(i)) }
	return fmt.Sprintf(`apiVersion: rekindle/v1
kind: Cluster
name: demo
artifacts: {url: %q, offline: %t}
kubernetes: {version: %q, %s}
defaults: {os: %s, gateway: [], %s}
%s
nodes:
  - {name: cp, roles: [control-plane], address: %s}
  - {name: db, roles: [etcd], address: %s}
  - {name: w, address: %s}
%s`, cmp.Or(f.url, "http://192.0.2.1:8080/artifacts"), f.offline, cmp.Or(f.version, "1.34"), f.kubernetes, cmp.Or(f.os, "flatcar"), f.defaults, f.top,
		address(11), address(12), address(21), f.moreNodes)
}

func (f file) load(t *testing.T) *spec.Cluster {
	t.Helper()
	loaded, found := load.Parse("cluster.yaml", []byte(f.String()))
	if found.HasErrors() {
		t.Fatalf("%v\n%s", found, f)
	}
	c, found := loaded.WithPasswords()
	if found.HasErrors() {
		t.Fatal(found)
	}
	return c
}

// node adds look-ups to a planned node.
type node struct {
	*planner.Node
	t *testing.T
}

func (f file) plan(t *testing.T, name string) node {
	t.Helper()
	return f.planWith(t, name, planner.Inputs{Firstboot: map[spec.Arch]string{spec.AMD64: strings.Repeat("a", 64), spec.ARM64: strings.Repeat("b", 64)}})
}

func (f file) planWith(t *testing.T, name string, inputs planner.Inputs) node {
	t.Helper()
	c := f.load(t)
	if found := planner.Check(c); found.HasErrors() {
		t.Fatal(found)
	}
	inputs.Secrets = secrets(t)
	p, err := planner.New(c, inputs)
	if err != nil {
		t.Fatal(err)
	}
	planned, err := p.Node(c.Nodes[slices.IndexFunc(c.Nodes, func(n *spec.Node) bool { return n.Name == name })], 1)
	if err != nil {
		t.Fatal(err)
	}
	return node{planned, t}
}

func (n node) file(path string) plan.File {
	n.t.Helper()
	for _, f := range n.Plan.Files {
		if f.Path == path {
			return f
		}
	}
	n.t.Fatalf("%s has no file %s", n.Plan.Node.Name, path)
	return plan.File{}
}

func (n node) text(path string) string { n.t.Helper(); return string(n.file(path).Content) }

func (n node) unit(name string) string {
	n.t.Helper()
	for _, u := range n.Plan.Units {
		if u.Name == name {
			return u.Content
		}
	}
	n.t.Fatalf("%s has no unit %s", n.Plan.Node.Name, name)
	return ""
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("unwanted %q in:\n%s", part, text)
		}
	}
}
