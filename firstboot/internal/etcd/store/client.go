// Package store is what Rekindle keeps in etcd beside Kubernetes' data: the records of enrolled
// nodes, tombstones, and which manifests were applied. There, no admission webhook can block it,
// and every snapshot holds it.
package store

import (
	"crypto/tls"
	"crypto/x509"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// ClientTLS reads firstboot's etcd certificate at each handshake, so it follows renewals.
func ClientTLS(roots *x509.CertPool) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, err := certs.Load(plan.EtcdClientCertPath)
			return &cert, err
		},
	}
}

// Dial returns an etcd client that connects in the background. config is nil for a Unix socket.
func Dial(config *tls.Config, endpoints ...string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		TLS:                  config,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithNoProxy(),
			// gRPC's own back-off grows to two minutes, which a member that is back would sit out.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.3, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
				MinConnectTimeout: 3 * time.Second,
			}),
		},
	})
}

// Endpoints returns the client URLs of members.
func Endpoints(members []plan.Peer) []string {
	var urls []string
	for _, member := range members {
		urls = append(urls, member.URL(plan.EtcdClientPort))
	}
	return urls
}
