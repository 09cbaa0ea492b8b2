package scenario

import (
	"context"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const readTimeout = 2 * time.Second

// UseAPI keeps reading from etcd through an API server, and goes on to the next control plane when a
// read fails, as a client behind a load balancer would.
func (c *Cluster) UseAPI() *Caller {
	c.T.Helper()
	transport := &http.Transport{TLSClientConfig: c.adminTLS(), DialContext: c.dial}
	var servers []*corev1.CoreV1Client
	for _, name := range c.ControlPlanes() {
		host := "https://" + netip.AddrPortFrom(c.Address(name), plan.APIServerPort).String()
		servers = append(servers, corev1.NewForConfigOrDie(&rest.Config{Host: host, QPS: -1, Transport: transport}))
	}

	c.T.Cleanup(transport.CloseIdleConnections)
	var failures atomic.Int32
	return c.KeepCalling(func(ctx context.Context) error {
		turn := failures.Load()
		// A server that is stopping asks for a retry, which the next one is quicker to take.
		err := servers[int(turn)%len(servers)].RESTClient().Get().Resource("namespaces").Name(metav1.NamespaceDefault).
			Timeout(readTimeout).MaxRetries(0).Do(ctx).Error()
		if err != nil {
			failures.CompareAndSwap(turn, turn+1)
		}
		return err
	})
}
