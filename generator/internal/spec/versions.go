package spec

import (
	"cmp"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// Versions are the releases that the cluster file pins, each without a leading v, or empty.
type Versions struct{ Etcd, Containerd, Runc, CNIPlugins, CoreDNS string }

// Release returns the releases that the cluster runs beside Kubernetes.
func (c *Cluster) Release() profiles.Release {
	r, _ := profiles.Kubernetes(c.Kubernetes.Version.Minor) // one that has no profile gets the nearest
	v := c.Versions
	r.Etcd, r.Containerd, r.Runc = cmp.Or(v.Etcd, r.Etcd), cmp.Or(v.Containerd, r.Containerd), cmp.Or(v.Runc, r.Runc)
	r.CNIPlugins, r.CoreDNS = cmp.Or(v.CNIPlugins, r.CNIPlugins), cmp.Or(v.CoreDNS, r.CoreDNS)
	return r
}
