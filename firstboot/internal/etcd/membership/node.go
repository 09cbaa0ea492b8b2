package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Boot is what etcd is told when it starts without a WAL. The zero value lets it start only with one.
type Boot struct {
	// Token is set for a founder, and empty for a learner.
	Token   string
	Members []plan.Peer
}

// World is the machine and its network. Any call may fail after it has taken effect.
type World interface {
	Now() time.Time
	NewNonce() string
	Tombstoned() bool

	Load() (Disk, error)
	// Store is atomic and durable.
	Store(Stored) error
	// SetAside moves the data and the stored state away together.
	SetAside(reason string) error

	Local(context.Context) Local
	// StartEtcd does nothing more than note the Boot if etcd runs.
	StartEtcd(context.Context, Boot) error
	StopEtcd(context.Context) error

	// Ask asks each peer for its State, telling it the caller's declared set.
	Ask(context.Context, []plan.Peer) []Answer
	// Answers reports whether an etcd process listens on the address's peer port.
	Answers(context.Context, netip.Addr) bool

	RemoveMember(ctx context.Context, via plan.Peer, id uint64) error
	AddLearner(ctx context.Context, via plan.Peer) (id uint64, members []nodeapi.Member, err error)
	Promote(ctx context.Context, via plan.Peer, id uint64) error
}

// Node is one run of firstboot on an etcd node. State and Queried may be called at any time;
// Step by one goroutine at a time.
type Node struct {
	World    World
	Self     plan.Peer
	Declared []plan.Peer
	// CA is the fingerprint of the cluster's CA.
	CA string
	// Rule is Decide.
	Rule   func(Observation) Action
	Claims Claims
	// Patience is how long the node waits for peers that may yet come, before it mentions a recovery.
	Patience time.Duration

	// waiting is since when the member has not voted.
	waiting     time.Time
	heardOf     []plan.Peer
	previous    []nodeapi.Founder
	silentSince map[uint64]time.Time
}

// State returns what the node holds and sees now.
func (n *Node) State(ctx context.Context) (nodeapi.EtcdState, error) {
	state, _, _, err := n.look(ctx)
	return state, err
}

// Queried notes that an etcd node asked for the state. One that declares another set is a claim.
func (n *Node) Queried(from string, declared []plan.Peer) {
	if !slices.Equal(declared, n.Declared) {
		n.Claims.Hear(n.World.Now(), Heard{From: from, OtherSet: true}, declared)
	}
}

func (n *Node) look(ctx context.Context) (nodeapi.EtcdState, Disk, Local, error) {
	before, err := n.World.Load()
	if err != nil {
		return nodeapi.EtcdState{}, Disk{}, Local{}, err
	}
	local := n.World.Local(ctx)
	disk, err := n.World.Load()
	if err != nil {
		return nodeapi.EtcdState{}, Disk{}, Local{}, err
	}
	// A quorum must never be reported under the name of another cluster than the one that has it.
	if disk.Nonce != before.Nonce || disk.Lineage.Cluster != before.Lineage.Cluster {
		local = Local{Running: local.Running, Error: local.Error}
	}
	local.Quorum = local.Quorum && disk.Lineage.Cluster != ""
	s := nodeapi.EtcdState{Peer: n.Self, Declared: n.Declared, Holds: nodeapi.HoldsNothing, Quiet: n.Claims.quiet(n.World.Now())}
	switch {
	case disk.needsNonce():
		return s, disk, local, nil
	case disk.CA != "" && disk.CA != n.CA && (disk.HasWAL || disk.Lineage.Cluster != ""):
		s.Holds = nodeapi.HoldsForeignData
		return s, disk, local, nil
	case disk.HasWAL:
		s.Holds = nodeapi.HoldsData
	case disk.Lineage.Cluster != "":
		s.Holds = nodeapi.HoldsDecision
	}
	s.Nonce, s.Lineage, s.Decision = disk.Nonce, disk.Lineage, disk.Decision
	s.MemberID, s.Members, s.HadQuorum = disk.MemberID, disk.Members, disk.HadQuorum
	s.Running, s.Learner, s.Revision, s.Error = local.Running, local.Learner, local.Revision, local.Error
	if local.Quorum && !impostor(disk, local) {
		s.Quorum, s.HadQuorum, s.Leader, s.Members, s.MemberID = true, true, local.Leader, local.Members, local.MemberID
	}
	return s, disk, local, nil
}

// impostor reports whether etcd runs as another member than the learner that this node added.
func impostor(disk Disk, local Local) bool {
	return disk.MemberID != 0 && local.MemberID != 0 && disk.MemberID != local.MemberID
}

// Outcome is what came of one round.
type Outcome struct {
	Observation
	Action Action
	// Voting is true if the node's member votes in a quorum.
	Voting bool
	// Wait is set unless it is voting.
	Wait nodeapi.Wait
	// Warning is set if the node votes while a second cluster has quorum too.
	Warning string
	// Again is true if the next round should follow at once.
	Again bool
	// Members are the peers that the node knows; ClaimTo those that must hear that a cluster exists.
	Members, ClaimTo []plan.Peer
}

// Step observes, decides and takes one step. After an error it is simply called again.
func (n *Node) Step(ctx context.Context) (Outcome, error) {
	previous := n.previous
	n.previous = nil
	o, disk, err := n.observe(ctx)
	if err != nil {
		return Outcome{}, err
	}
	o.Previous, n.previous = previous, o.Founders()
	if n.waiting.IsZero() || o.Self.Quorum {
		n.waiting = n.World.Now()
	}
	o.Early = n.World.Now().Sub(n.waiting) < n.Patience

	action := n.Rule(o)
	out := Outcome{Observation: o, Action: action, Wait: action.Why}
	if o.Self.Cluster != "" && !o.Tombstoned {
		out.Members = plan.MergePeers([]plan.Peer{n.Self}, n.peersOf(disk))
		for _, answer := range o.Peers {
			if answer.Err != nil || answer.State.Holds == nodeapi.HoldsNothing {
				out.ClaimTo = append(out.ClaimTo, answer.Peer)
			}
		}
	}
	err = n.act(ctx, disk, action)
	held, isHeld := errors.AsType[*steps.Waiting](err)
	switch verb := action.Verb; {
	case isHeld:
		out.Wait = held.Wait
	case err != nil:
		out.Wait = nodeapi.Wait{For: "the node to " + string(verb), Error: err.Error(), Remedy: "it keeps trying"}
		if verb == AddLearner && action.Why.Remedy != "" {
			out.Wait.Remedy = action.Why.Remedy
		}
	case verb == Run && o.Self.Quorum && o.Self.Learner:
		out.Wait = nodeapi.Wait{For: "a voter to answer, so that its learner can be promoted"}
	case verb == Run && o.Self.Quorum && !o.Tombstoned:
		out.Voting = true
		if rival, found := o.rivalOf(o.Self); found {
			split := twoClusters(o.Self, rival)
			out.Warning = split.Error + "; " + split.Remedy
		}
	case verb == StartFounder || verb == StartLearner:
		out.Wait = nodeapi.Wait{For: "etcd to start", Error: o.Self.Error}
	case verb != Wait && verb != Stop && verb != HoldBack && verb != Run:
		out.Again, out.Wait = true, nodeapi.Wait{For: "the node to " + string(verb)}
	default:
		out.Again = n.previous != nil && !slices.Equal(n.previous, previous)
	}
	return out, nil
}

func (n *Node) observe(ctx context.Context) (Observation, Disk, error) {
	self, disk, local, err := n.look(ctx)
	if err != nil {
		return Observation{}, disk, err
	}
	reason := ""
	switch {
	case disk.needsNonce():
		reason = "its write-ahead log is gone"
	case impostor(disk, local):
		reason = earlierID
	case self.Holds == nodeapi.HoldsNothing && disk.CA != n.CA:
		reason = "it was blank under another CA"
	}
	if reason != "" {
		if err := n.BecomeBlank(ctx, reason); err != nil {
			return Observation{}, disk, err
		}
		if self, disk, local, err = n.look(ctx); err != nil {
			return Observation{}, disk, err
		}
	}

	o := Observation{Self: self, Peers: n.World.Ask(ctx, n.toAsk(disk))}
	o.Tombstoned, o.Claim = n.World.Tombstoned(), n.Claims.fresh(n.World.Now())
	// A claim may have come while the peers were asked.
	o.Self.Quiet = o.Self.Quiet && o.Claim == nil
	if self.Holds == nodeapi.HoldsData {
		o.Expelled, o.RunsAs = local.Removed, local.MemberID
		if local.CannotOpen {
			o.Unusable = "etcd cannot open it: " + local.Error
		} else if self.Cluster == "" && !local.Running {
			o.Unusable = "its state file is missing or damaged"
		}
	}
	n.heardOf = nil
	for _, s := range o.answered() {
		n.heardOf = plan.MergePeers(n.heardOf, nodeapi.PeersOf(s.Members))
	}
	o.Silent = n.silence(ctx, o)
	disk, err = n.remember(o, disk, local)
	return o, disk, err
}

// BecomeBlank stops etcd, moves whatever the node holds aside and gives it a new nonce.
func (n *Node) BecomeBlank(ctx context.Context, reason string) error {
	if err := n.World.StopEtcd(ctx); err != nil {
		return err
	}
	if err := n.World.SetAside(reason); err != nil {
		return err
	}
	return n.newNonce()
}

func (n *Node) newNonce() error {
	return n.World.Store(Stored{CA: n.CA, Nonce: n.World.NewNonce()})
}

func (n *Node) peersOf(disk Disk) []plan.Peer {
	return plan.MergePeers(nodeapi.PeersOf(disk.Members), n.Declared)
}

func (n *Node) toAsk(disk Disk) []plan.Peer {
	peers := plan.MergePeers(n.peersOf(disk), n.heardOf, n.Claims.named(n.World.Now()))
	return slices.DeleteFunc(peers, func(p plan.Peer) bool { return p.Address == n.Self.Address })
}

// inQuestion returns the members whose silence Decide needs to know of.
func (o Observation) inQuestion() []nodeapi.Member {
	var live nodeapi.EtcdState
	var matters func(nodeapi.Member) bool
	switch {
	case o.Self.Holds == nodeapi.HoldsNothing:
		live, _ = Newest(o.answered())
		matters = func(m nodeapi.Member) bool { return m.Name == o.Self.Name || m.Learner }
	case o.Self.Holds == nodeapi.HoldsDecision && o.Self.Decision == nil:
		live, _ = o.ownQuorum()
		matters = func(m nodeapi.Member) bool { return o.unaccounted(live, m) }
	}
	return slices.DeleteFunc(slices.Clone(live.Members), func(m nodeapi.Member) bool { return m.Address == o.Self.Address || !matters(m) })
}

// silence times the members in question whose peer port does not answer.
func (n *Node) silence(ctx context.Context, o Observation) map[uint64]time.Duration {
	earlier, members := n.silentSince, o.inQuestion()
	n.silentSince = nil
	if len(members) == 0 {
		return nil
	}
	n.silentSince = map[uint64]time.Time{}
	silent := map[uint64]time.Duration{}
	for _, m := range members {
		if n.World.Answers(ctx, m.Address) {
			continue
		}
		since, known := earlier[m.ID]
		if !known {
			since = n.World.Now()
		}
		n.silentSince[m.ID], silent[m.ID] = since, n.World.Now().Sub(since)
	}
	return silent
}

// remember stores what the round has taught a node that holds data.
func (n *Node) remember(o Observation, disk Disk, local Local) (Disk, error) {
	if o.Self.Holds != nodeapi.HoldsData || o.Self.Cluster == "" {
		return disk, nil
	}
	stored := disk.Stored
	stored.Ran = true
	if stored.MemberID == 0 {
		stored.MemberID = local.MemberID
	}
	if o.Self.Quorum {
		stored.HadQuorum, stored.Members = true, o.Self.Members
	} else if own, lives := o.ownQuorum(); lives {
		stored.HadQuorum, stored.Members = true, own.Members
	}
	if reflect.DeepEqual(stored, disk.Stored) {
		return disk, nil
	}
	return Disk{Stored: stored, HasWAL: true}, n.World.Store(stored)
}

func (n *Node) act(ctx context.Context, disk Disk, action Action) error {
	switch via := action.Via.Peer; action.Verb {
	case Wait:
		return nil
	case Stop, HoldBack:
		return n.World.StopEtcd(ctx)
	case SetAside:
		return n.BecomeBlank(ctx, action.Why.Error)
	case Run:
		return n.World.StartEtcd(ctx, Boot{})
	case Adopt:
		return n.World.Store(Stored{
			CA: n.CA, Nonce: n.World.NewNonce(), Lineage: action.Via.Lineage,
			MemberID: action.Member.ID, Members: action.Via.Members, Ran: true, HadQuorum: true,
		})
	case Promote:
		// A voter must not be left with a Boot that would start it again without its WAL.
		if err := n.World.StartEtcd(ctx, Boot{}); err != nil {
			return err
		}
		return n.World.Promote(ctx, via, disk.MemberID)
	case StoreDecision:
		lineage := nodeapi.Lineage{Cluster: Token(action.Decision)}
		return n.World.Store(Stored{CA: n.CA, Nonce: disk.Nonce, Lineage: lineage, Decision: action.Decision})
	case StartFounder:
		boot := Boot{Token: disk.Lineage.Cluster}
		for _, founder := range action.Decision {
			boot.Members = append(boot.Members, founder.Peer)
		}
		return n.World.StartEtcd(ctx, boot)
	case StartLearner:
		return n.World.StartEtcd(ctx, Boot{Members: nodeapi.PeersOf(action.Via.Members)})
	case RemoveMember:
		// A node that has begun to join must never follow a founding decision that lists it.
		if err := n.newNonce(); err != nil {
			return err
		}
		return n.World.RemoveMember(ctx, via, action.Member.ID)
	case AddLearner:
		id, members, err := n.World.AddLearner(ctx, via)
		if err != nil {
			return err
		}
		return n.World.Store(Stored{CA: n.CA, Nonce: disk.Nonce, Lineage: action.Via.Lineage, MemberID: id, Members: members, HadQuorum: true})
	}
	return fmt.Errorf("%q: %w", action.Verb, errors.ErrUnsupported)
}
