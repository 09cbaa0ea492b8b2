package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// callTimeout ends a call to a member that has lost quorum, which would otherwise hang.
const callTimeout = 5 * time.Second

// Records reads and writes Rekindle's keys.
type Records struct {
	Etcd       *clientv3.Client
	Trust      *pki.Trust
	Tombstones *peers.Tombstones
}

// Entry is an enrolled node.
type Entry struct {
	Signed plan.Signed[plan.Record] `json:"record"`
	// Enrolment changes when the node enrols anew, as after a reimage, and not when it only needs another certificate.
	Enrolment string `json:"enrolment"`
	// Clone is set if Signed is a pool's record.
	Clone plan.Clone `json:"clone,omitzero"`
	// Record is Signed, verified and resolved.
	Record plan.Record `json:"-"`
}

func (r *Records) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := r.Etcd.Get(ctx, key, opts...)
	if err != nil {
		return nil, fmt.Errorf("reading %s from etcd: %w", key, err)
	}
	return resp, nil
}

func (r *Records) do(ctx context.Context, ops ...clientv3.Op) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := r.Etcd.Txn(ctx).Then(ops...).Commit(); err != nil {
		return fmt.Errorf("writing to etcd: %w", err)
	}
	return nil
}

func put[T Entry | plan.Signed[plan.Tombstone]](key string, value T) (clientv3.Op, error) {
	text, err := json.Marshal(value)
	return clientv3.OpPut(key, string(text)), err
}

// entry returns false for a value that is not a genuine record; the node's next enrolment replaces it.
func (r *Records) entry(value []byte) (Entry, bool) {
	var entry Entry
	err := json.Unmarshal(value, &entry)
	if err == nil {
		entry.Record, err = entry.Signed.Open(r.Trust.WithRetired())
	}
	entry.Record = entry.Record.Resolve(entry.Clone)
	pool := entry.Record.Pool
	return entry, err == nil && (pool == nil || pool.Admits(entry.Clone.Addresses))
}

// Entry returns a node's entry, if it has enrolled.
func (r *Records) Entry(ctx context.Context, name string) (Entry, bool, error) {
	resp, err := r.get(ctx, nodeapi.KeyRecords+name)
	if err != nil || len(resp.Kvs) == 0 {
		return Entry{}, false, err
	}
	entry, ok := r.entry(resp.Kvs[0].Value)
	return entry, ok, nil
}

// Enrol stores a node's entry.
func (r *Records) Enrol(ctx context.Context, entry Entry) error {
	op, err := put(nodeapi.KeyRecords+entry.Record.Name, entry)
	if err != nil {
		return err
	}
	return r.do(ctx, op)
}

// Follow calls changed with every entry and then with each change, until the watch breaks. A nil
// entry is a deleted one; all is true in the first call.
func (r *Records) Follow(ctx context.Context, changed func(entries map[string]*Entry, all bool)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	resp, err := r.get(ctx, nodeapi.KeyRecords, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	entries := map[string]*Entry{}
	note := func(key, value []byte) {
		name := strings.TrimPrefix(string(key), nodeapi.KeyRecords)
		entries[name] = nil
		if entry, ok := r.entry(value); ok {
			entries[name] = &entry
		}
	}
	for _, kv := range resp.Kvs {
		note(kv.Key, kv.Value)
	}
	changed(entries, true)
	for batch := range r.Etcd.Watch(clientv3.WithRequireLeader(ctx), nodeapi.KeyRecords, clientv3.WithPrefix(), clientv3.WithRev(resp.Header.Revision+1)) {
		if err := batch.Err(); err != nil {
			return err
		}
		entries = map[string]*Entry{}
		for _, event := range batch.Events {
			note(event.Kv.Key, event.Kv.Value)
		}
		changed(entries, false)
	}
	return ctx.Err()
}

// LearnTombstones keeps those that etcd has, and returns the generation of each by name. It is a
// linearizable read.
func (r *Records) LearnTombstones(ctx context.Context) (map[string]int, error) {
	resp, err := r.get(ctx, nodeapi.KeyTombstones, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	stored := map[string]int{}
	for _, kv := range resp.Kvs {
		var signed plan.Signed[plan.Tombstone]
		var tombstone plan.Tombstone
		if json.Unmarshal(kv.Value, &signed) == nil && json.Unmarshal(signed.Payload, &tombstone) == nil && r.Tombstones.Add(signed) == nil {
			stored[tombstone.Name] = tombstone.Generation
		}
	}
	return stored, nil
}

// Bury stores a tombstone and deletes the record that it retires.
func (r *Records) Bury(ctx context.Context, grave peers.Grave) error {
	stored, err := r.LearnTombstones(ctx)
	if err != nil {
		return err
	}
	entry, enrolled, err := r.Entry(ctx, grave.Name)
	if err != nil {
		return err
	}
	var ops []clientv3.Op
	if generation, known := stored[grave.Name]; !known || generation < grave.Generation {
		op, err := put(nodeapi.KeyTombstones+grave.Name, grave.Signed)
		if err != nil {
			return err
		}
		ops = append(ops, op)
	}
	if enrolled && grave.Covers(entry.Record.Identity) {
		ops = append(ops, clientv3.OpDelete(nodeapi.KeyRecords+grave.Name))
	}
	return r.do(ctx, ops...)
}

// Mend stores the CA's fingerprint, and the tombstones that etcd lacks since a restore.
func (r *Records) Mend(ctx context.Context) error {
	if err := r.mark(ctx, nodeapi.KeyCA, r.Trust.Fingerprint()); err != nil {
		return err
	}
	stored, err := r.LearnTombstones(ctx)
	if err != nil {
		return err
	}
	for name, grave := range r.Tombstones.All() {
		if generation, known := stored[name]; !known || generation < grave.Generation {
			if err := r.Bury(ctx, grave); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Records) mark(ctx context.Context, key, value string) error {
	resp, err := r.get(ctx, key)
	if err != nil || len(resp.Kvs) > 0 {
		return err
	}
	return r.do(ctx, clientv3.OpPut(key, value))
}

// BeginManifest reports whether a manifest is to be applied: if its content never was, or, with
// again, if other content has been begun under its name since. It then stays due until MarkApplied.
func (r *Records) BeginManifest(ctx context.Context, hash, name string, again bool) (due bool, err error) {
	applied, err := r.get(ctx, nodeapi.KeyManifests+hash)
	if err != nil {
		return false, err
	}
	latest, err := r.get(ctx, nodeapi.KeyLatestManifest+name)
	if err != nil {
		return false, err
	}
	known := len(latest.Kvs) > 0
	switch {
	case known && string(latest.Kvs[0].Value) == hash:
		return len(applied.Kvs) == 0, nil
	case len(applied.Kvs) > 0 && (!again || !known):
		return false, nil
	}
	return true, r.do(ctx, clientv3.OpPut(nodeapi.KeyLatestManifest+name, hash), clientv3.OpDelete(nodeapi.KeyManifests+hash))
}

// MarkApplied notes that all of a manifest was applied.
func (r *Records) MarkApplied(ctx context.Context, hash, name string) error {
	return r.mark(ctx, nodeapi.KeyManifests+hash, name)
}
