package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	keyConductor = "/rekindle/v1/turns/conductor"

	// callTimeout ends a call to a member that has lost quorum, which would otherwise hang.
	callTimeout = 5 * time.Second
)

// Entry describes one owner's plan.
type Entry struct {
	plan.Ref
	Firstboot string `json:"firstboot"`
	// Size is that of the sealed plan.
	Size int `json:"size,omitempty"`
	// Files are the digests of its pinned programs and images.
	Files    []string      `json:"files,omitempty"`
	Versions plan.Versions `json:"versions"`
	// Stored is plan.StoredDigest.
	Stored   string       `json:"stored,omitempty"`
	Identity pki.Identity `json:"identity"`
	// Peer is zero for a pool.
	Peer plan.Peer `json:"peer,omitzero"`
	// Dropped marks an owner that the latest publication lacks. Its serial still counts as seen.
	Dropped bool `json:"dropped,omitempty"`
}

func entryOf(p *plan.Opened) Entry {
	e := Entry{Ref: p.Ref, Firstboot: p.Envelope.Firstboot, Size: len(p.Sealed), Identity: p.Node.Owner()}
	if p.Plan != nil {
		e.Versions, e.Stored = p.Plan.Versions(), p.Plan.StoredDigest()
		for _, artifact := range p.Plan.Artifacts {
			if artifact.SHA256 != "" {
				e.Files = append(e.Files, artifact.SHA256)
			}
		}
		for _, image := range p.Plan.Images {
			e.Files = append(e.Files, image.SHA256)
		}
	}
	if p.Node.Pool == nil && len(p.Node.Addresses) > 0 {
		e.Peer = p.Node.Peer()
	}
	return e
}

func isCore(id pki.Identity) bool { return id.Has(pki.ControlPlane) || id.Has(pki.Etcd) }

// Entries are by owner.
type Entries map[string]Entry

// Record is the latest rollout as etcd keeps it. It holds all that another conductor needs to go on.
type Record struct {
	nodeapi.Rollout
	// Cluster is the lineage in which it was published.
	Cluster string `json:"cluster"`
	// Index names the blob that holds the published Entries.
	Index string `json:"index"`
	// Turns are those that were given and have not ended.
	Turns []Turn `json:"turns,omitempty"`
	// Proven are the kinds of change that a node has passed.
	Proven []string `json:"proven,omitempty"`
	// Cordoned are the Nodes that may still have a rollout's cordon.
	Cordoned []string `json:"cordoned,omitempty"`

	revision int64
}

// Turn is one node's.
type Turn struct {
	Node string `json:"node"`
	Kind string `json:"kind"`
	// Draining is true until its pods have left. Only after that is the node told.
	Draining bool `json:"draining,omitempty"`
}

// Store reads and writes plans in etcd. It is safe for concurrent use.
type Store struct {
	Etcd  *clientv3.Client
	Trust *pki.Trust
	// Keys returns those of the blobs, at least one. The first encrypts.
	Keys func() ([][]byte, error)

	mu        sync.Mutex
	indexName string
	index     Entries
	// sending is the size of the plans that are on their way to nodes.
	sending int
	// opened holds, by path, the time of each file of the copy that was seen to open.
	opened sync.Map
}

func (s *Store) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.Etcd.Get(ctx, key, opts...)
	if err != nil {
		return nil, fmt.Errorf("reading %s from etcd: %w", key, err)
	}
	return resp, nil
}

func (s *Store) txn(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.Etcd.Txn(ctx).If(conditions...).Then(ops...).Commit()
	if err != nil {
		return nil, fmt.Errorf("writing to etcd: %w", err)
	}
	return resp, nil
}

func unchanged(key string, revision int64) []clientv3.Cmp {
	return []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", revision)}
}

// record returns the rollout as it stands in a cluster. One that a snapshot has brought back must
// not go on by itself: it may be the very reason for the recovery.
func (s *Store) record(ctx context.Context, cluster string) (r Record, err error) {
	resp, err := s.get(ctx, nodeapi.KeyRollout)
	if err != nil || len(resp.Kvs) == 0 {
		return r, err
	}
	if err := json.Unmarshal(resp.Kvs[0].Value, &r); err != nil {
		return r, fmt.Errorf("reading %s from etcd: %w", nodeapi.KeyRollout, err)
	}
	r.revision = resp.Kvs[0].ModRevision
	if r.Cluster != cluster && r.State != nodeapi.RolloutDone && r.State != nodeapi.RolloutStopped {
		r.State, r.Wait, r.Turns = nodeapi.RolloutStopped, nodeapi.Wait{}, nil
		r.Failure = nodeapi.Failure{Error: "the cluster was recovered since; run `rekindle apply` again to go on"}
	}
	return r, nil
}

var errOvertaken = &nodeapi.Error{Code: nodeapi.CodeRefused, Message: "the rollout has changed meanwhile; try again"}

// saveRecord fails with errOvertaken if etcd's is no longer the one that was read.
func (s *Store) saveRecord(ctx context.Context, r *Record) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	resp, err := s.txn(ctx, unchanged(nodeapi.KeyRollout, r.revision), clientv3.OpPut(nodeapi.KeyRollout, string(value)))
	if err != nil {
		return err
	} else if !resp.Succeeded {
		return errOvertaken
	}
	r.revision = resp.Header.Revision
	return nil
}

// published returns a rollout's entries, which the caller must not change.
func (s *Store) published(ctx context.Context, r Record) (Entries, error) {
	s.mu.Lock()
	name, index := s.indexName, s.index
	s.mu.Unlock()
	if name == r.Index {
		return index, nil
	}
	index = nil
	if r.Index != "" {
		content, err := s.blob(ctx, r.Index)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(content, &index); err != nil {
			return nil, fmt.Errorf("reading the published plans: %w", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.indexName, s.index = r.Index, index
	return index, nil
}

// entries reads the key, or with WithPrefix all keys, of committed plans.
func (s *Store) entries(ctx context.Context, key string, opts ...clientv3.OpOption) (Entries, int64, error) {
	resp, err := s.get(ctx, key, opts...)
	if err != nil {
		return nil, 0, err
	}
	entries := Entries{}
	for _, kv := range resp.Kvs {
		var e Entry
		if err := json.Unmarshal(kv.Value, &e); err != nil {
			return nil, 0, fmt.Errorf("reading %s from etcd: %w", kv.Key, err)
		}
		entries[string(kv.Key[strings.LastIndexByte(string(kv.Key), '/')+1:])] = e
	}
	return entries, resp.Header.Revision, nil
}

func (s *Store) committed(ctx context.Context) (Entries, error) {
	entries, _, err := s.entries(ctx, nodeapi.KeyCommitted, clientv3.WithPrefix())
	return entries, err
}

// commit makes a plan, whose blob is there, the one that its owner gets on a reimage.
func (s *Store) commit(ctx context.Context, e Entry) error {
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	owner, core := e.Identity.Name, clientv3.OpDelete(nodeapi.KeyCore+e.Identity.Name)
	if isCore(e.Identity) {
		core = clientv3.OpPut(nodeapi.KeyCore+owner, string(value))
	}
	_, err = s.txn(ctx, nil, clientv3.OpPut(nodeapi.KeyCommitted+owner, string(value)), core)
	return err
}

func (s *Store) forget(ctx context.Context, owner string) error {
	_, err := s.txn(ctx, nil, clientv3.OpDelete(nodeapi.KeyCommitted+owner), clientv3.OpDelete(nodeapi.KeyCore+owner))
	return err
}

// Rollout returns the latest rollout, with what the cluster has for each owner.
func (s *Store) Rollout(ctx context.Context, cluster string) (nodeapi.Rollout, error) {
	r, err := s.record(ctx, cluster)
	if err == nil {
		r.Plans, err = s.ownerPlans(ctx, r)
	}
	return r.Rollout, err
}

func (s *Store) ownerPlans(ctx context.Context, r Record) (map[string]nodeapi.OwnerPlans, error) {
	published, err := s.published(ctx, r)
	if err != nil {
		return nil, err
	}
	committed, err := s.committed(ctx)
	plans := map[string]nodeapi.OwnerPlans{}
	for _, entries := range []Entries{published, committed} {
		for owner, e := range entries {
			if !e.Dropped {
				plans[owner] = nodeapi.OwnerPlans{Published: published[owner].Ref, Committed: committed[owner].Ref}
			}
		}
	}
	return plans, err
}
