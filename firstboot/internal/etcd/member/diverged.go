package member

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// inconsistent is in etcd's last words when its data differs from any one peer's. That peer may be the
// one that has diverged, so the data counts as damaged only once the others agree among themselves.
const inconsistent = "found data inconsistency with peers"

// askWitnessesEvery spares the other members, which read all of their data to answer.
const askWitnessesEvery = 15 * time.Second

// witnesses remembers what the other members last said.
type witnesses struct {
	mu    sync.Mutex
	asked time.Time
	said  error
}

func (w *witnesses) doubt(ctx context.Context, ask func(context.Context) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.asked) > askWitnessesEvery {
		w.said = ask(ctx)
		w.asked = time.Now()
	}
	return w.said
}

// dataHash is comparable between members at one revision, if they were compacted alike.
type dataHash struct {
	compacted int64
	sum       uint32
}

func (w *world) othersAgree(ctx context.Context) error {
	others := slices.DeleteFunc(slices.Clone(w.Plan.Cluster.Etcd), func(p plan.Peer) bool { return p.Name == w.Plan.Node.Name })
	if len(others) == 0 {
		return agreement(nil)
	}
	client, err := store.Dial(w.TLS, store.Endpoints(others)...)
	if err != nil {
		return err
	}
	defer client.Close()
	var answering []string
	revision := int64(math.MaxInt64)
	for _, endpoint := range store.Endpoints(others) {
		call, cancel := context.WithTimeout(ctx, probeTimeout)
		if status, err := client.Status(call, endpoint); err == nil && !status.IsLearner {
			answering, revision = append(answering, endpoint), min(revision, status.Header.Revision)
		}
		cancel()
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var hashes []dataHash
	for _, endpoint := range answering {
		if hash, err := client.HashKV(ctx, endpoint, revision); err == nil {
			hashes = append(hashes, dataHash{hash.CompactRevision, hash.Hash})
		}
	}
	return agreement(hashes)
}

func agreement(hashes []dataHash) error {
	switch {
	case len(hashes) < 2 || slices.ContainsFunc(hashes, func(h dataHash) bool { return h.compacted != hashes[0].compacted }):
		return errors.New("it keeps its data until two other members show that theirs agree")
	case len(slices.Compact(hashes)) > 1:
		return errors.New("the other members differ among themselves too; power off the one that this node's etcd log names, " +
			"and power it on again once this one has started")
	}
	return nil
}
