package generator

import (
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Bucket is the cluster's folder in an S3 bucket, with the keys for it.
type Bucket = plan.Bucket

// Bucket reads the keys from where the cluster file says they are. It returns nil if that names no bucket, and
// also the CAs that the etcd nodes trust, in PEM.
func (c *Cluster) Bucket(secrets *pki.Secrets) (bucket *Bucket, trustedCAs string, err error) {
	s3, found := c.file.S3()
	if found.HasErrors() {
		return nil, "", export(found)
	}
	bucket, err = planner.Bucket(c.Name(), s3, secrets)
	return bucket, strings.Join(c.file.Cluster.NodesWith(spec.EtcdMember)[0].TrustedCAs, "\n"), err
}
