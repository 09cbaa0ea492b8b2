package options

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// release is a release of Kubernetes or etcd, and the tables that it is checked against.
type release struct {
	*profiles.Options
	project      string // as profiles names it
	title        string // as messages name it
	major, minor int    // of the tables
	version      string // the minor release that the cluster runs
	newerMinor   bool   // than any tables
	newerPatch   bool   // than its tables
}

func releases(c *spec.Cluster) (kubernetes, etcd release) {
	v := c.Kubernetes.Version
	minor := min(v.Minor, profiles.NewestMinor)
	kubernetes = release{
		Options: profiles.LookupOptions("kubernetes", 1, minor),
		project: "kubernetes", title: "Kubernetes", major: 1, minor: minor,
		version: fmt.Sprintf("1.%d", v.Minor), newerMinor: v.Minor > minor,
	}
	kubernetes.newerPatch = v.HasPatch && v.Patch > number(kubernetes.Version, 2)

	profile := c.Release() // the loader refuses a pinned etcd that has no tables
	etcd = release{project: "etcd", title: "etcd", major: number(profile.Etcd, 0), minor: number(profile.Etcd, 1)}
	etcd.Options = etcd.at(etcd.minor)
	etcd.version = fmt.Sprintf("%d.%d", etcd.major, etcd.minor)
	return kubernetes, etcd
}

// number returns one of the three numbers of a version that is compiled in, or that the loader has checked. So one that is
// malformed is a bug, which would otherwise have options checked against the wrong release.
func number(version string, index int) int {
	n, err := strconv.Atoi(strings.Split(strings.TrimPrefix(version, "v"), ".")[index])
	if err != nil {
		panic(fmt.Sprintf("reading the version %q of a profile: %v", version, err))
	}
	return n
}

// at returns the tables of another minor release, or nil.
func (r release) at(minor int) *profiles.Options {
	return profiles.LookupOptions(r.project, r.major, minor)
}

// String returns the release as messages name it, such as Kubernetes 1.34.
func (r release) String() string { return r.title + " " + r.version }
