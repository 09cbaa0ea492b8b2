package store

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// This file lets nodes take turns through etcd. A turn belongs to a name and not to a process,
// so its holder has it again after restarting etcd or firstboot, and one who dies loses it in time.

// RestartKey is the key of the turn that whoever restarts etcd or a control-plane component must
// hold, until that is healthy again.
const RestartKey = "/rekindle/v1/turns/control-plane"

// Lock is one contender for a key.
type Lock struct {
	Etcd *clientv3.Client
	Key  string
	// Holder is unique among the contenders, and completes "the turn is taken by".
	Holder string
	// TTL is how long the turn lasts after the last Take.
	TTL time.Duration
}

// TakenError means that another has the turn.
type TakenError struct{ Holder string }

func (e *TakenError) Error() string { return "the turn is taken by " + e.Holder }

// Take takes the turn or prolongs it, and returns a TakenError if another has it. It does not wait.
func (l Lock) Take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := l.Etcd.Get(ctx, l.Key)
	if err != nil {
		return fmt.Errorf("reading %s from etcd: %w", l.Key, err)
	}
	if len(found.Kvs) > 0 {
		if holder := string(found.Kvs[0].Value); holder != l.Holder {
			return &TakenError{Holder: holder}
		}
		if _, err := l.Etcd.KeepAliveOnce(ctx, clientv3.LeaseID(found.Kvs[0].Lease)); err != nil {
			return fmt.Errorf("prolonging %s in etcd: %w", l.Key, err)
		}
		return nil
	}
	lease, err := l.Etcd.Grant(ctx, int64(l.TTL/time.Second))
	if err != nil {
		return fmt.Errorf("taking %s in etcd: %w", l.Key, err)
	}
	taken, err := l.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(l.Key), "=", 0)).
		Then(clientv3.OpPut(l.Key, l.Holder, clientv3.WithLease(lease.ID))).Else(clientv3.OpGet(l.Key)).Commit()
	if err != nil {
		return fmt.Errorf("taking %s in etcd: %w", l.Key, err)
	}
	if !taken.Succeeded {
		return &TakenError{Holder: string(taken.Responses[0].GetResponseRange().Kvs[0].Value)}
	}
	return nil
}

// Release gives the turn up, if the holder has it.
func (l Lock) Release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := l.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.Value(l.Key), "=", l.Holder)).Then(clientv3.OpDelete(l.Key)).Commit(); err != nil {
		return fmt.Errorf("releasing %s in etcd: %w", l.Key, err)
	}
	return nil
}
