// Package member runs the membership rule on a real machine, and does the operator's work on its
// etcd: removing a member, resetting, snapshots and recovery.
package member

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// memberClaimEvery is short enough for several claims to fall into a blank node's listening time.
const memberClaimEvery = 250 * time.Millisecond

// bootPatience is how far apart the machines of a rack may come up.
const bootPatience = 10 * time.Minute

// Config is what a Member needs from the rest of firstboot.
type Config struct {
	Plan  *plan.Plan
	Peers *peers.Clients
	Units *units.Manager
	// TLS is for the client ports of other members.
	TLS *tls.Config
	// Etcd calls the node's own member, and no other. The Member keeps its Backend.
	Etcd *store.Client
	// Warn sets or clears a warning in the node's status.
	Warn func(topic, text string)
	// Mounted fails while the etcd folder lacks its disk. The empty folder below must then neither
	// pass for a blank node nor be written to.
	Mounted func() error
	// MayRun fails while the node does not know that its plan's etcd is the cluster's.
	MayRun func(context.Context) error
	// Startable fails while the machine lacks something that etcd needs, such as its address. Data is
	// then not moved, since nothing could take its place.
	Startable func() error
}

// Member is this node's part in etcd.
type Member struct {
	// Last is the state seen in the latest round.
	Last live.Value[nodeapi.EtcdState]
	// Claiming is what peers.Clients.Claim should send.
	Claiming live.Value[peers.Claiming]
	// Asked are the peers of the latest round.
	Asked live.Value[[]plan.Peer]
	// Wake is raised when a round should follow at once.
	Wake live.Signal

	// onDisk and inBucket are about the scheduled snapshots.
	onDisk   live.Value[onDisk]
	inBucket live.Value[nodeapi.Backups]

	world        *world
	node         *membership.Node
	defragmenter *Defragmenter
	// mu is held for a round, and while the operator replaces the data.
	mu         sync.Mutex
	recovering sync.Mutex
	mended     string
	buried     <-chan struct{}
	transfer   transfer
	// called is set by another node's query, and deaf holds why claims cannot arrive, if they cannot.
	called       atomic.Bool
	deaf         atomic.Pointer[error]
	safeguarding sync.Mutex
}

// New returns the member. It starts nothing.
func New(config Config) *Member {
	self, trust, client := config.Plan.Node.Peer(), config.Peers.Credentials.Trust, config.Etcd.Client
	w := &world{
		Config: config, disk: disk{plan.EtcdDir}, client: client,
		records: &store.Records{Etcd: client, Trust: trust, Tombstones: config.Peers.Tombstones},
		metrics: http.Client{Transport: &http.Transport{DisableCompression: true}},
	}
	m := &Member{world: w, node: &membership.Node{
		World: gated{w}, Self: self, Declared: config.Plan.Cluster.Etcd, CA: trust.Fingerprint(), Rule: membership.Decide,
		Patience: bootPatience,
	}}
	m.defragmenter = m.newDefragmenter()
	return m
}

// saw publishes the state of the member.
func (m *Member) saw(state nodeapi.EtcdState) {
	m.Last.Set(state)
	m.world.Etcd.Backend.Set(store.Backend{
		Known: state.Holds != "", Lineage: state.Lineage, Healthy: state.Quorum && !state.Learner, Servers: []plan.Peer{m.node.Self},
	})
}

// Claimed notes a claim. members are those that an etcd node named.
func (m *Member) Claimed(from string, members []plan.Peer) {
	m.node.Claims.Hear(time.Now(), membership.Heard{From: from}, members)
}

// Queried notes the declared set of an etcd node that asks for the state.
func (m *Member) Queried(from string, declared []plan.Peer) {
	if from != m.node.Self.Name {
		m.called.Store(true)
	}
	m.node.Queried(from, declared)
}

// State looks at the node afresh.
func (m *Member) State(ctx context.Context) (nodeapi.EtcdState, error) {
	if err := m.needDisk(); err != nil {
		return nodeapi.EtcdState{}, err
	}
	state, err := m.node.State(ctx)
	state.Space = m.defragmenter.Last()
	return state, err
}

// Round runs the rule once, and returns nil if the member votes in a quorum.
func (m *Member) Round(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	out, err := m.step(ctx)
	if err != nil {
		return steps.Wait("the etcd folder "+plan.EtcdDir, err, "check its disk")
	}
	m.saw(out.Self)
	var asked []plan.Peer
	for _, answer := range out.Peers {
		asked = append(asked, answer.Peer)
	}
	m.Asked.Set(asked)
	m.Claiming.Set(peers.Claiming{To: out.ClaimTo, Every: memberClaimEvery, Claim: nodeapi.Claim{Members: out.Members}})
	if out.Again {
		if out.Action.Verb != membership.Wait {
			slog.Info("etcd: " + string(out.Action.Verb))
		}
		m.Wake.Raise()
	}
	m.warn(out)
	if deaf := m.deaf.Load(); deaf != nil && *deaf != nil && out.Self.Holds == nodeapi.HoldsNothing && out.Action.Verb == membership.Wait && out.Claim == nil && len(out.Peers) == 0 {
		return *deaf // where there are peers, their own errors say as much
	}
	if err := m.keepAddress(ctx, out); err != nil {
		return steps.Wait("etcd to learn its member's new address", err, "it keeps trying")
	}
	if !out.Voting {
		if wait, underway := m.transfer.progress(out, time.Now(), m.world.size); underway {
			out.Wait = wait
		}
		return &steps.Waiting{Wait: out.Wait}
	}
	return m.mend(ctx, out.Self.Cluster)
}

// mend stores in etcd what that lacks after a restore, or since the node was handed a tombstone.
func (m *Member) mend(ctx context.Context, cluster string) error {
	select {
	case <-m.buried:
		m.mended = ""
	default:
	}
	if m.mended == cluster {
		return nil
	}
	m.buried = m.world.Peers.Tombstones.Changed.Next()
	if err := m.world.records.Mend(ctx); err != nil {
		return err
	}
	m.mended = cluster
	return nil
}

func (m *Member) needDisk() error {
	if err := m.world.Mounted(); err != nil {
		return nodeapi.Errorf(nodeapi.CodeNotYet, "%v", err)
	}
	return nil
}

func (m *Member) mayMoveData() error {
	if err := cmp.Or(m.world.Mounted(), m.world.Startable()); err != nil {
		return nodeapi.Errorf(nodeapi.CodeNotYet, "no data is moved, since etcd could not start: %v", err)
	}
	return nil
}

func (m *Member) step(ctx context.Context) (membership.Outcome, error) {
	if err := m.world.Mounted(); err != nil {
		return membership.Outcome{}, err
	}
	if exists(m.world.incoming()) {
		if _, err := m.finishRecovery(ctx); err != nil {
			return membership.Outcome{}, err
		}
	}
	return m.node.Step(ctx)
}

func (m *Member) warn(out membership.Outcome) {
	alarm := ""
	if out.Voting && out.Self.Error != "" {
		alarm = "etcd reports: " + out.Self.Error
	}
	m.world.Warn("etcd-rival", out.Warning)
	m.world.Warn("etcd-alarm", alarm)
}

// Reset moves the data aside, and leaves the node blank.
func (m *Member) Reset(ctx context.Context) (nodeapi.Aside, error) {
	if err := m.mayMoveData(); err != nil {
		return nodeapi.Aside{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.Wake.Raise()
	if err := m.world.StopEtcd(ctx); err != nil {
		return nodeapi.Aside{}, err
	}
	// Claims must have their chance again, as after a reimage.
	m.node.Claims.ListenAgain(time.Now())
	m.saw(nodeapi.EtcdState{Peer: m.node.Self, Holds: nodeapi.HoldsNothing})
	m.Claiming.Set(peers.Claiming{})
	path, err := m.world.setAside("the operator reset the node")
	return nodeapi.Aside{Path: path}, err
}

// withQuorum returns the state of a member that has quorum.
func (m *Member) withQuorum(ctx context.Context) (nodeapi.EtcdState, error) {
	state, err := m.State(ctx)
	if err == nil && !state.Quorum {
		err = nodeapi.Errorf(nodeapi.CodeNotYet, "%s has no etcd quorum", state.Name)
	}
	return state, err
}
