package member

import (
	"bytes"
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// secretsAtOnce bounds the memory of a count: a Secret has up to 1 MiB.
const secretsAtOnce = 32

// SecretKeys counts the Secrets as etcd holds them, which no API server can tell.
func (m *Member) SecretKeys(ctx context.Context) (nodeapi.SecretKeys, error) {
	if _, err := m.withQuorum(ctx); err != nil {
		return nil, err
	}
	return countSecrets(ctx, m.world.client)
}

func countSecrets(ctx context.Context, etcd clientv3.KV) (nodeapi.SecretKeys, error) {
	counts := nodeapi.SecretKeys{}
	for from, more := nodeapi.KeySecrets, true; more; {
		page, err := etcd.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(nodeapi.KeySecrets)), clientv3.WithLimit(secretsAtOnce))
		if err != nil {
			return nil, fmt.Errorf("reading the Secrets from etcd: %w", err)
		}
		for _, kv := range page.Kvs {
			var name []byte
			if rest, found := bytes.CutPrefix(kv.Value, []byte(nodeapi.SecretboxPrefix)); found {
				name, _, _ = bytes.Cut(rest, []byte(":"))
			}
			counts[string(name)]++
			from = string(kv.Key) + "\x00"
		}
		more = page.More
	}
	return counts, nil
}

// Purge drops the earlier revisions, and then the free pages that still hold them.
func (m *Member) Purge(ctx context.Context) error {
	if _, err := m.withQuorum(ctx); err != nil {
		return err
	}
	return m.defragmenter.Purge(ctx)
}
