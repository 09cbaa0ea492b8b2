//go:build e2e

package bench

import (
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

type rekindle struct{ *scenario.Cluster }

func (r rekindle) image(names ...string) {
	r.Wipe(names...)
	r.Kubeconfig() // so that it is not made on the clock
}

func (rekindle) cleanUp(string) {}

func (r rekindle) start(names ...string) { r.Boot(names...) }

func (rekindle) check() {}

func (r rekindle) settle(names ...string) {
	r.Joined(names...)
	for timeline := range strings.SplitSeq(r.Rekindle("status", "--timeline"), "\n\n") {
		if name, _, _ := strings.Cut(timeline, ":"); slices.Contains(names, name) {
			r.T.Log("\n" + timeline)
		}
	}
}

func (r rekindle) credentials() (rest.TLSClientConfig, *clientv3.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", r.Kubeconfig())
	r.Must(err)
	return config.TLSClientConfig, r.Etcd("cp-1"), nil
}
