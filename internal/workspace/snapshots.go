package workspace

import (
	"golang.org/x/net/http/httpproxy"

	"github.com/rekindle-k8s/rekindle/internal/bucket"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Snapshots returns the places that keep scheduled ones. The bucket is reached through this computer's proxy.
func (w *Workspace) Snapshots(f *fleet.Fleet) snapshot.Places {
	return snapshot.Places{Fleet: f, Secrets: w.Secrets, Bucket: func() (*bucket.Bucket, error) {
		config, trusted, err := w.Cluster.Bucket(w.Secrets)
		if err != nil || config == nil {
			return nil, err
		}
		proxy := httpproxy.FromEnvironment()
		return bucket.Open(*config, plan.Sources{TrustedCAs: trusted, Proxy: plan.Proxy{HTTP: proxy.HTTPProxy, HTTPS: proxy.HTTPSProxy, NoProxy: proxy.NoProxy}})
	}}
}
