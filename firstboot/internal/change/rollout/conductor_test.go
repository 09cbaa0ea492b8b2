package rollout

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/etcdtest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// cluster is a real etcd, and machines whose trial fails if their plan's file says "bad".
type cluster struct {
	t     *testing.T
	root  *pki.Root
	store *Store

	mu       sync.Mutex
	machines map[string]*machine
	// tried lists the trials in order.
	tried []string
}

var (
	lineage = nodeapi.Lineage{Cluster: "first"}
	names   = []string{"cp-1", "cp-2", "w-1"}
)

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, root: must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root()), machines: map[string]*machine{}}
	c.store = &Store{Etcd: startEtcd(t, ""), Trust: c.root.Trust, Keys: secret("the etcd CA's key")}
	return c
}

// startEtcd restores a snapshot first, if one is named.
func startEtcd(t *testing.T, snapshot string) *clientv3.Client {
	return etcdtest.Start(t, snapshot, store.Dial)
}

func (c *cluster) seal(name string, serial int, content string) []byte {
	address := netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + slices.Index(names, name))})
	return must.Get(plan.Seal(c.root, &plan.Plan{
		Format: plan.Format, Files: []plan.File{{Path: "/etc/mine", Content: plan.Content(content)}},
		Machine: plan.Machine{SSHKeys: []string{fmt.Sprint("the key of plan ", serial)}},
		Node:    plan.Record{Identity: pki.Identity{Name: name, Generation: 1, Roles: rolesOf(name)}, Addresses: []netip.Addr{address}},
	}, serial, strings.Repeat("f", 64)))
}

func (c *cluster) sealAll(serial int, content string) (plans [][]byte) {
	for _, name := range names {
		plans = append(plans, c.seal(name, serial, content))
	}
	return plans
}

func (c *cluster) publish(replaces, count int, plans ...[]byte) error {
	header := must.Get(json.Marshal(nodeapi.Publication{Replaces: replaces, By: "a test", Plans: count}))
	_, err := c.store.Publish(c.t.Context(), lineage.Cluster, bytes.NewReader(append(header, bytes.Join(plans, nil)...)))
	return err
}

func (c *cluster) setState(state nodeapi.RolloutState) {
	r := must.Get(c.store.record(c.t.Context(), lineage.Cluster))
	r.State = state
	must.Do(c.store.saveRecord(c.t.Context(), &r))
}

func TestWhatMayBePublished(t *testing.T) {
	c := newCluster(t)
	ctx := t.Context()
	expect := func(what string, err error, code nodeapi.Code, says string, id int) {
		t.Helper()
		if code == 0 && err != nil || code != 0 && (!nodeapi.IsCode(err, code) || !strings.Contains(err.Error(), says)) {
			t.Errorf("%s: got %v, want %d saying %q", what, err, code, says)
		}
		if got := must.Get(c.store.Rollout(ctx, lineage.Cluster)).ID; got != id {
			t.Fatalf("%s: the rollout is %d, want %d", what, got, id)
		}
	}
	second := c.sealAll(2, "the password hunter2")
	foreign := &cluster{root: must.Get(must.Get(pki.NewSecrets("other", time.Now())).Root())}
	expect("a stream that breaks", c.publish(0, 3, second[:2]...), nodeapi.CodeInvalid, "plan 3 of 3", 0)
	expect("another cluster's plan", c.publish(0, 1, foreign.seal("w-1", 2, "")), nodeapi.CodeInvalid, "none was published", 0)
	expect("two plans of one node", c.publish(0, 2, second[0], second[0]), nodeapi.CodeInvalid, "two plans for cp-1", 0)
	expect("the first", c.publish(0, 3, second...), 0, "", 1)
	expect("while it moves", c.publish(1, 3, c.sealAll(3, "")...), nodeapi.CodeRefused, "still moving", 1)
	if r := must.Get(c.store.Rollout(ctx, "recovered")); r.State != nodeapi.RolloutStopped {
		t.Errorf("after a recovery the rollout is %s", r.State)
	}
	c.setState(nodeapi.RolloutStalled)
	expect("one that has not seen it", c.publish(0, 3, c.sealAll(3, "")...), nodeapi.CodeRefused, "came in between", 1)
	expect("a stale lock file", c.publish(1, 3, c.sealAll(1, "")...), nodeapi.CodeRefused, "stale", 1)
	expect("a diverged one", c.publish(1, 3, c.sealAll(2, "else")...), nodeapi.CodeRefused, "diverged", 1)

	var large strings.Builder
	for large.Len() < 4<<20 {
		large.WriteString(rand.Text())
	}
	big := c.seal("cp-1", 3, large.String())
	expect("a plan larger than etcd's requests, without the worker", c.publish(1, 2, big, second[1]), 0, "", 2)
	c.setState(nodeapi.RolloutStopped)
	expect("the worker's history still counts", c.publish(2, 1, c.seal("w-1", 1, "")), nodeapi.CodeRefused, "stale", 2)

	blobs := func() (all []byte) {
		for _, kv := range must.Get(c.store.Etcd.Get(ctx, nodeapi.KeyPlans, clientv3.WithPrefix())).Kvs {
			all = slices.Concat(all, kv.Key, kv.Value)
		}
		return all
	}
	name := func(sealed []byte) string { return blobOf(must.Get(plan.Open(c.root.Trust, sealed)).Ref) }
	if _, err := (&Store{Etcd: c.store.Etcd, Keys: secret("another")}).blob(ctx, name(second[1])); err == nil {
		t.Error("a plan can be read without the secret")
	}
	underWay := c.seal("cp-1", 4, "")
	expect("one that has sent a part", c.publish(2, 2, underWay), nodeapi.CodeInvalid, "plan 2 of 2", 2)
	revision := must.Get(c.store.sweep(ctx, lineage.Cluster, 0))
	if left := blobs(); bytes.Contains(left, []byte(name(second[0]))) || bytes.Contains(left, []byte(name(second[2]))) {
		t.Error("the plans of an earlier rollout were not swept")
	} else if !bytes.Contains(left, []byte(name(underWay))) {
		t.Error("a blob that a publication may yet name was swept at first sight")
	}
	must.Get(c.store.sweep(ctx, lineage.Cluster, revision))
	if bytes.Contains(blobs(), []byte(name(underWay))) {
		t.Error("a plan that nothing names was not swept")
	}
	for _, sealed := range [][]byte{big, second[1]} {
		if !bytes.Equal(must.Get(c.store.blob(ctx, name(sealed))), sealed) {
			t.Error("a published plan has changed")
		}
	}
}

type machine struct {
	*cluster
	name          string
	off           bool
	good, offered *plan.Opened
	trial         *nodeapi.Try
	failure       nodeapi.Failure
}

func (m *machine) Status(ctx context.Context) (nodeapi.Status, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.off {
		return nodeapi.Status{}, errors.New("no route to host")
	}
	plans := nodeapi.PlanStatus{Good: m.good.Ref, Why: "it does", Failure: m.failure}
	if m.offered != nil {
		plans.Offer = nodeapi.OfferStatus{Plan: m.offered.Ref, Ready: true}
	}
	status := nodeapi.Status{Serial: m.good.Ref.Serial, Joined: true, Steps: healthy(m.name), Plan: plans}
	if m.trial != nil { // it is seen once, and ends
		if status.Plan.Trial = m.trial.Plan; string(m.offered.Plan.Files[0].Content) == "bad" {
			m.failure = nodeapi.Failure{Rollout: m.trial.Rollout, Plan: m.trial.Plan, Error: "bad flag"}
		} else {
			m.good, m.failure = m.offered, nodeapi.Failure{}
		}
		m.trial, m.offered = nil, nil
	}
	return status, ctx.Err()
}

func (m *machine) RunningPlan(context.Context) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.good.Sealed, nil
}

func (m *machine) Offer(_ context.Context, sealed []byte) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.offered, err = plan.Open(m.root.Trust, sealed)
	return err
}

func (m *machine) Try(ctx context.Context, turn nodeapi.Try) error {
	other := store.Lock{Etcd: m.store.Etcd, Key: store.RestartKey, Holder: store.Holder{Job: store.Renewal, Node: "cp-9"}, TTL: time.Minute}
	if isCore(pki.Identity{Roles: rolesOf(m.name)}) && other.Take(ctx) == nil {
		m.t.Errorf("a renewal could restart a control plane during the trial of %s", m.name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trial, m.tried = &turn, append(m.tried, fmt.Sprint(m.name, "@", turn.Plan.Serial))
	return nil
}

func (m *machine) Safeguard(context.Context) (nodeapi.Safeguard, error) {
	return nodeapi.Safeguard{}, errors.New("nothing here is an upgrade")
}

// conduct runs a conductor until the returned function is called.
func (c *cluster) conduct(records *store.Records) (end func()) {
	ctx, stop := context.WithCancel(c.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		(&Conductor{
			Store: c.store, Records: records, Self: "cp-1", Cluster: lineage.Cluster, Warn: func(string, string) {},
			Client: func(peer plan.Peer) Client { return c.machines[peer.Name] },
		}).Run(ctx)
	})
	return func() { stop(); wg.Wait() }
}

// await waits for the rollout's state, the committed serials, and the trials since the last call.
func (c *cluster) await(want string) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		r := must.Get(c.store.Rollout(c.t.Context(), lineage.Cluster))
		got := string(r.State)
		for _, name := range names {
			got += fmt.Sprint(" ", r.Plans[name].Committed.Serial)
		}
		c.mu.Lock()
		if got += fmt.Sprint(" ", c.tried); got == want {
			c.tried = nil
		}
		c.mu.Unlock()
		if got == want {
			return
		} else if time.Now().After(deadline) {
			c.t.Fatalf("got %s, want %s: %s", got, want, r.Summary())
		}
	}
}

func (c *cluster) power(name string, on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines[name].off = !on
}

func TestRolloutsThroughEtcd(t *testing.T) {
	c := newCluster(t)
	ctx := t.Context()
	records := &store.Records{Etcd: c.store.Etcd, Trust: c.root.Trust, Tombstones: peers.OpenTombstones("tombstones", c.root.Trust)}
	for i, sealed := range c.sealAll(1, "first") {
		p := must.Get(plan.Open(c.root.Trust, sealed))
		c.machines[names[i]] = &machine{cluster: c, name: names[i], good: p}
		must.Do(records.Enrol(ctx, store.Entry{Signed: must.Get(plan.Sign(c.root, p.Node)), Record: p.Node}))
	}
	end := c.conduct(records)
	defer func() { end() }()
	c.await(" 1 1 1 []")

	must.Do(c.publish(0, 3, c.sealAll(2, "bad")...))
	c.await("stopped 1 1 1 [cp-1@2]")
	answer := must.Get(c.store.Committed(ctx, lineage, "cp-1"))
	if !bytes.Equal(answer.Sealed, c.seal("cp-1", 1, "first")) || answer.Seen != 2 || !answer.Current || len(answer.Core) != 2 {
		t.Errorf("a reimaged node is told %+v", answer)
	}
	if got := fmt.Sprint(answer.Published); got != "&{2 [the key of plan 2]}" {
		t.Errorf("of the plan that waits for it, it is told %s", got)
	}

	c.power("cp-2", false)
	must.Do(c.publish(1, 3, c.sealAll(3, "good")...))
	c.await("moving 3 1 1 [cp-1@3]")
	end()
	end = c.conduct(records)
	c.await("done 3 1 3 [w-1@3]")
	c.power("cp-2", true)
	c.await("done 3 3 3 [cp-2@3]")

	must.Do(c.store.Refresh(ctx, lineage, "copy"))
	if kept := c.store.FromCopy("copy", lineage, "cp-2"); !bytes.Equal(kept.Sealed, c.seal("cp-2", 3, "good")) || kept.Seen != 3 || kept.Current {
		t.Errorf("without quorum a reimaged node is told %+v", kept)
	}
	if kept := c.store.FromCopy("copy", nodeapi.Lineage{Cluster: "another"}, "cp-2"); kept.Sealed != nil {
		t.Error("the copy counts for another cluster's data")
	}

	must.Do(records.Tombstones.Add(must.Get(plan.Sign(c.root, plan.Tombstone{Name: "w-1", Generation: 1}))))
	must.Get(c.store.Etcd.Delete(ctx, nodeapi.KeyRecords+"w-1"))
	c.await("done 3 3 0 []")
}

func secret(text string) func() ([][]byte, error) {
	key := sha256.Sum256([]byte(text))
	return func() ([][]byte, error) { return [][]byte{key[:]}, nil }
}
