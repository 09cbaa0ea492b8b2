package scenario

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// EtcdURL returns the client URL of a node's member.
func (c *Cluster) EtcdURL(name string) string {
	return plan.Peer{Address: c.Address(name)}.URL(plan.EtcdClientPort)
}

// Etcd returns a client for these nodes' members, which lasts until the test ends.
// Its certificate is issued from the secrets file.
func (c *Cluster) Etcd(names ...string) *clientv3.Client {
	c.T.Helper()
	return c.EtcdWith(c.etcdTLS(), names...)
}

// EtcdWith is Etcd with other credentials.
func (c *Cluster) EtcdWith(credentials *tls.Config, names ...string) *clientv3.Client {
	c.T.Helper()
	config := clientv3.Config{
		TLS:                  credentials,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return c.dial(ctx, "tcp", address) }),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second},
				MinConnectTimeout: 5 * time.Second,
			}),
		},
	}
	for _, name := range names {
		config.Endpoints = append(config.Endpoints, c.EtcdURL(name))
	}
	client, err := clientv3.New(config)
	c.Must(err)
	c.T.Cleanup(func() { client.Close() })
	return client
}

// Voters waits until etcd's members are exactly these nodes, and all vote.
func (c *Cluster) Voters(names ...string) {
	c.T.Helper()
	client := c.Etcd(names...)
	want := slices.Sorted(slices.Values(names))
	c.Eventually(fmt.Sprintf("etcd's voters are %v", want), func(ctx context.Context) error {
		list, err := client.MemberList(ctx)
		if err != nil {
			return err
		}
		var got []string
		for _, m := range list.Members {
			if m.IsLearner {
				return fmt.Errorf("%s is a learner", m.PeerURLs)
			}
			got = append(got, m.Name)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("they are %q", got)
		}
		return nil
	})
}
