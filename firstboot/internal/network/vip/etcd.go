package vip

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// callTimeout is short, since a write that was sent to a leader that has died is never answered.
const callTimeout = 1500 * time.Millisecond

// InEtcd returns the lease of an address. It is a plain key and not one of etcd's own leases: each
// new leader starts those afresh, which would delay a move just when the holder was the leader too.
func InEtcd(client *clientv3.Client, address netip.Addr) Store {
	return etcdStore{client: client, key: nodeapi.KeyVIP + address.String()}
}

type etcdStore struct {
	client *clientv3.Client
	key    string
}

// Read asks only the member that it reaches, so it also answers during an election.
func (s etcdStore) Read(ctx context.Context) (Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.client.Get(ctx, s.key, clientv3.WithSerializable())
	if err != nil {
		return Lease{}, fmt.Errorf("reading the lease from etcd: %w", err)
	}
	return leaseOf(resp.Header.Revision, resp.Kvs), nil
}

func (s etcdStore) Swap(ctx context.Context, seen Lease, holder string) (Lease, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	write, read := clientv3.OpPut(s.key, holder), clientv3.OpGet(s.key)
	if holder == "" {
		write = clientv3.OpDelete(s.key)
	}
	resp, err := s.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.key), "=", seen.Renewed)).Then(write, read).Else(read).Commit()
	if err != nil {
		return Lease{}, false, fmt.Errorf("writing the lease to etcd: %w", err)
	}
	return leaseOf(resp.Header.Revision, resp.Responses[len(resp.Responses)-1].GetResponseRange().Kvs), resp.Succeeded, nil
}

func leaseOf(revision int64, found []*mvccpb.KeyValue) Lease {
	if len(found) == 0 {
		return Lease{Revision: revision}
	}
	return Lease{Holder: string(found[0].Value), Renewed: found[0].ModRevision, Revision: revision}
}
