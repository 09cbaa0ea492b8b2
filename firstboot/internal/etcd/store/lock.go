package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// RestartKey is the key of the lock that whoever restarts etcd or a control-plane component must
// hold, until that is healthy again.
const RestartKey = "/rekindle/v1/turns/control-plane"

// Job is what a lock is held for.
type Job string

// The jobs.
const (
	Conducting Job = "conducting"
	Rollout    Job = "rollout"
	Renewal    Job = "renewal"
	Reboot     Job = "reboot"
)

// Holder is a job on a node. A lock belongs to that and not to a process, so its holder still has it
// after restarting etcd or firstboot.
type Holder struct {
	Job  Job    `json:"job"`
	Node string `json:"node"`
}

func (h Holder) String() string { return fmt.Sprintf("the %s of %s", h.Job, h.Node) }

// holderOf reads a lock's value. In format 1 that was a phrase, or for the conductor just its name.
func holderOf(value []byte) (holder Holder) {
	if json.Unmarshal(value, &holder) == nil && holder.Job != "" {
		return holder
	}
	for phrase, job := range map[string]Job{"the rollout, for ": Rollout, "the renewal on ": Renewal, "the reboot of ": Reboot} {
		if node, found := strings.CutPrefix(string(value), phrase); found {
			return Holder{job, node}
		}
	}
	return Holder{Conducting, string(value)}
}

// Lock is one contender for a key.
type Lock struct {
	Etcd   *clientv3.Client
	Key    string
	Holder Holder
	// TTL is how long the lock lasts after the last Take, so that a holder who dies loses it.
	TTL time.Duration
}

// TakenError means that another has the lock.
type TakenError struct{ Holder Holder }

func (e *TakenError) Error() string { return e.Holder.String() + " is under way" }

// Take takes the lock or prolongs it, and returns a TakenError if another has it. It does not wait.
func (l Lock) Take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := l.Etcd.Get(ctx, l.Key)
	if err != nil {
		return fmt.Errorf("reading %s from etcd: %w", l.Key, err)
	}
	if len(found.Kvs) > 0 {
		if holder := holderOf(found.Kvs[0].Value); holder != l.Holder {
			return &TakenError{Holder: holder}
		}
		if _, err := l.Etcd.KeepAliveOnce(ctx, clientv3.LeaseID(found.Kvs[0].Lease)); err != nil {
			return fmt.Errorf("prolonging %s in etcd: %w", l.Key, err)
		}
		return nil
	}
	value, err := json.Marshal(l.Holder)
	if err != nil {
		return err
	}
	lease, err := l.Etcd.Grant(ctx, int64(l.TTL/time.Second))
	if err != nil {
		return fmt.Errorf("taking %s in etcd: %w", l.Key, err)
	}
	taken, err := l.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(l.Key), "=", 0)).
		Then(clientv3.OpPut(l.Key, string(value), clientv3.WithLease(lease.ID))).Else(clientv3.OpGet(l.Key)).Commit()
	if err != nil {
		return fmt.Errorf("taking %s in etcd: %w", l.Key, err)
	}
	if !taken.Succeeded {
		return &TakenError{Holder: holderOf(taken.Responses[0].GetResponseRange().Kvs[0].Value)}
	}
	return nil
}

// Release gives the lock up, if the holder has it.
func (l Lock) Release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := l.Etcd.Get(ctx, l.Key)
	if err == nil && len(found.Kvs) > 0 && holderOf(found.Kvs[0].Value) == l.Holder {
		unchanged := clientv3.Compare(clientv3.ModRevision(l.Key), "=", found.Kvs[0].ModRevision)
		_, err = l.Etcd.Txn(ctx).If(unchanged).Then(clientv3.OpDelete(l.Key)).Commit()
	}
	if err != nil {
		return fmt.Errorf("releasing %s in etcd: %w", l.Key, err)
	}
	return nil
}
