package agent

import (
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// dialEtcd returns a client of the members, with the node's own certificate.
func dialEtcd(p *plan.Plan, members []plan.Peer) (*clientv3.Client, error) {
	return store.Dial(store.ClientTLS(certs.Roots(p, plan.EtcdCA)), store.Endpoints(members)...)
}
