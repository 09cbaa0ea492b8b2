package store

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// ErrOvertaken means that a name has enrolled or was forgotten since its entry was read.
var ErrOvertaken = errors.New("the record has changed meanwhile")

// EnrolOver stores a clone's entry in place of the one that was judged, which is nil if there was
// none. So of two machines that ask for one name at once, the second is judged against the first.
func (r *Records) EnrolOver(ctx context.Context, judged *Entry, entry Entry) error {
	op, err := put(nodeapi.KeyRecords+entry.Record.Name, entry)
	if err != nil {
		return err
	}
	return r.ifStill(ctx, entry.Record.Name, judged, op)
}

// Forget deletes an entry, unless its node has enrolled again since that was read.
func (r *Records) Forget(ctx context.Context, judged *Entry) error {
	return r.ifStill(ctx, judged.Record.Name, judged, clientv3.OpDelete(nodeapi.KeyRecords+judged.Record.Name))
}

func (r *Records) ifStill(ctx context.Context, name string, judged *Entry, op clientv3.Op) error {
	key := nodeapi.KeyRecords + name
	resp, err := r.get(ctx, key)
	if err != nil {
		return err
	}
	var current Entry
	var enrolled bool
	var revision int64
	for _, kv := range resp.Kvs {
		current, enrolled = r.entry(kv.Value)
		revision = kv.ModRevision
	}
	if enrolled != (judged != nil) || enrolled && current.Enrolment != judged.Enrolment {
		return ErrOvertaken
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	done, err := r.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).Then(op).Commit()
	if err != nil {
		return fmt.Errorf("writing to etcd: %w", err)
	}
	if !done.Succeeded {
		return ErrOvertaken
	}
	return nil
}
