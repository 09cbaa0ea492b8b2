// Package judge says whether a cluster works and is what its cluster file says. It asks etcd, Kubernetes and
// the machines, never Rekindle, and imports none of Rekindle's code.
package judge

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/util/version"
)

// A Judge watches one cluster.
type Judge struct {
	// File is the cluster file, whose control planes run etcd. Of `files` it knows those with content, in defaults.
	File string
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// EtcdTLS and KubeTLS are an administrator's.
	EtcdTLS, KubeTLS *tls.Config
	// Read returns a file of a node's machine.
	Read func(node, path string) ([]byte, error)
	// Fetch has a pod of the default namespace fetch a URL.
	Fetch func(ctx context.Context, pod, url string) (string, error)
	// Workload names a DaemonSet and its Service, whose pods answer with their names.
	Workload string
	Writer   Writer

	// floor is the release that the cluster last ran as a whole.
	floor *version.Version
}

type file struct {
	Kubernetes struct{ Version string }
	Defaults   struct {
		Files []struct{ Path, Content string }
	}
	Nodes []node
}

type node struct {
	Name, Address string
	Roles         []string
	Labels        map[string]string
}

func (n node) ip() string {
	ip, _, _ := strings.Cut(n.Address, "/")
	return ip
}

func (n node) at(port uint16) string {
	return netip.AddrPortFrom(netip.MustParseAddr(n.ip()), port).String()
}

func (n node) controls() bool { return slices.Contains(n.Roles, "control-plane") }

func (f file) controlPlanes() []node {
	return slices.DeleteFunc(slices.Clone(f.Nodes), func(n node) bool { return !n.controls() })
}

func (j *Judge) read() (f file, err error) {
	text, err := os.ReadFile(j.File)
	if err == nil {
		err = yaml.Unmarshal(text, &f)
	}
	return f, err
}

func (j *Judge) all(ctx context.Context, checks ...func(context.Context, file) error) error {
	f, err := j.read()
	for _, check := range checks {
		if err == nil {
			err = check(ctx, f)
		}
	}
	return err
}

// Always returns an error for what must never be, however broken the cluster is: an API server of an earlier release.
func (j *Judge) Always(ctx context.Context) error { return j.all(ctx, j.noneOlder) }

// Works requires that every member of etcd is alive and votes, that no write is lost, and that pods are answered.
func (j *Judge) Works(ctx context.Context) error {
	return j.all(ctx, j.membersVote, j.writesKept, j.podsAnswered)
}

// AsDeclared requires that the members, Nodes, endpoints, releases and files are those of the cluster file.
func (j *Judge) AsDeclared(ctx context.Context) error {
	return j.all(ctx, j.membersDeclared, j.nodesDeclared, j.serversDeclared, j.filesDeclared, func(_ context.Context, f file) (err error) {
		j.floor, err = version.ParseSemantic(f.Kubernetes.Version)
		return err
	})
}

// Configured requires that every machine has the cluster file's files.
func (j *Judge) Configured(ctx context.Context) error { return j.all(ctx, j.filesDeclared) }

func (j *Judge) filesDeclared(_ context.Context, f file) error {
	for _, n := range f.Nodes {
		for _, want := range f.Defaults.Files {
			if got, err := j.Read(n.Name, want.Path); err != nil {
				return err
			} else if string(got) != want.Content {
				return fmt.Errorf("%s has %q in %s, and not %q", n.Name, got, want.Path, want.Content)
			}
		}
	}
	return nil
}

func same(what string, got, want []string) error {
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		return fmt.Errorf("%s are %q, and the cluster file has %q", what, got, want)
	}
	return nil
}
