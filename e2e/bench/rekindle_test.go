//go:build e2e

package bench

import (
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

type rekindle struct {
	*scenario.Cluster
	api  typedcorev1.NodeInterface
	etcd *clientv3.Client
}

func (r *rekindle) image(names ...string) {
	r.Wipe(names...)
	if r.api == nil {
		r.api, r.etcd = r.Kube("cp-1").Core.Nodes(), r.Etcd("cp-1")
	}
}

func (*rekindle) cleanUp(string) {}

func (r *rekindle) start(names ...string) { r.Boot(names...) }

func (r *rekindle) settle(names ...string) { r.Joined(names...) }

func (r *rekindle) explain(names ...string) {
	for timeline := range strings.SplitSeq(r.Rekindle("status", "--timeline"), "\n\n") {
		if name, _, _ := strings.Cut(timeline, ":"); slices.Contains(names, name) {
			r.T.Log("\n" + timeline)
		}
	}
}

func (r *rekindle) clients() (typedcorev1.NodeInterface, *clientv3.Client, error) {
	return r.api, r.etcd, nil
}
