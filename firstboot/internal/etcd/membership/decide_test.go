package membership

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// In every row the node that decides is a, and a node's member ID is the end of its address.

type (
	state  = nodeapi.EtcdState
	change = func(*state)
)

var (
	a, b, c, d, e = peer("a", 1), peer("b", 2), peer("c", 3), peer("d", 4), peer("e", 5)
	three         = []plan.Peer{a, b, c}
	founding      = []nodeapi.Founder{{Peer: a, Nonce: "nonce-a"}, {Peer: b, Nonce: "nonce-b"}, {Peer: c, Nonce: "nonce-c"}}
)

func peer(name string, n byte) plan.Peer {
	return plan.Peer{Name: name, Address: netip.AddrFrom4([4]byte{192, 0, 2, n})}
}

func voter(p plan.Peer) nodeapi.Member {
	return nodeapi.Member{Peer: p, ID: uint64(p.Address.As4()[3])}
}

func learner(p plan.Peer) nodeapi.Member {
	m := voter(p)
	m.Learner = true
	return m
}

func changed(s state, changes ...change) state {
	for _, apply := range changes {
		apply(&s)
	}
	return s
}

func blank(p plan.Peer, changes ...change) state {
	return changed(state{Peer: p, Holds: nodeapi.HoldsNothing, Nonce: "nonce-" + p.Name, Declared: three, Quiet: true}, changes...)
}

// founder has stored the decision, and has not started.
func founder(p plan.Peer, changes ...change) state {
	s := blank(p)
	s.Holds, s.Cluster, s.Decision = nodeapi.HoldsDecision, "old", founding
	return changed(s, changes...)
}

// member runs as one of three voters, without quorum.
func member(p plan.Peer, changes ...change) state {
	s := blank(p, listing(voter(a), voter(b), voter(c)))
	s.Holds, s.Cluster, s.MemberID, s.HadQuorum, s.Running = nodeapi.HoldsData, "old", voter(p).ID, true, true
	return changed(s, changes...)
}

func inQuorum(s *state)  { s.Quorum = true }
func stopped(s *state)   { s.Running = false }
func rival(s *state)     { s.Cluster = "rival" }
func recovered(s *state) { s.Cluster, s.Epoch = "new", 1 }
func learning(s *state) {
	s.Learner, s.Members = true, []nodeapi.Member{learner(a), voter(b), voter(c)}
}
func added(s *state)   { s.Holds, s.Running = nodeapi.HoldsDecision, false }
func untried(s *state) { s.HadQuorum, s.Members, s.Decision = false, nil, founding }
func stateless(s *state) {
	*s = state{Peer: s.Peer, Holds: nodeapi.HoldsData, Declared: three, Running: true}
}
func foreign(s *state) { *s = state{Peer: s.Peer, Holds: nodeapi.HoldsForeignData, Declared: three} }

func listing(members ...nodeapi.Member) change { return func(s *state) { s.Members = members } }

// sees returns a's observation. Those of b and c that are not given do not answer.
func sees(self state, peers ...state) Observation {
	o := Observation{Self: self}
	for _, s := range peers {
		o.Peers = append(o.Peers, Answer{Peer: s.Peer, State: s})
	}
	for _, p := range []plan.Peer{b, c} {
		if !slices.ContainsFunc(peers, func(s state) bool { return s.Address == p.Address }) {
			o.Peers = append(o.Peers, Answer{Peer: p, Err: errors.New("no route to host")})
		}
	}
	return o
}

func (o Observation) tombstoned() Observation { o.Tombstoned = true; return o }
func (o Observation) expelled() Observation   { o.Expelled = true; return o }
func (o Observation) unusable() Observation   { o.Unusable = "etcd cannot open it: bad crc"; return o }
func (o Observation) runsAs(id uint64) Observation {
	o.RunsAs = id
	return o
}

func (o Observation) after(round []nodeapi.Founder) Observation {
	o.Previous = round
	return o
}

func (o Observation) claimed(claim Heard) Observation {
	o.Claim, o.Self.Quiet = &claim, false
	return o
}

func (o Observation) silent(p plan.Peer, since time.Duration) Observation {
	o.Silent = map[uint64]time.Duration{voter(p).ID: since}
	return o
}

func TestDecide(t *testing.T) {
	withoutA := listing(voter(b), voter(c))
	aLearns := listing(learner(a), voter(b), voter(c))
	aLearnsOfFour := listing(learner(a), voter(b), voter(c), voter(d))
	dLearns := listing(voter(b), voter(c), learner(d))
	aMoved := listing(voter(b), voter(c), voter(peer("a", 5)))
	allBlank := sees(blank(a), blank(b), blank(c))

	for _, row := range []struct {
		name string
		Observation
		verb Verb
		// says holds parts of the explanation; via and member are checked if set.
		says   []string
		via    plan.Peer
		member uint64
	}{
		{name: "tombstone: a blank node stops", Observation: sees(blank(a), member(b, inQuorum)).tombstoned(), verb: Stop, says: []string{"a was removed", "rekindle generate"}},
		{name: "tombstone: a learner stops", Observation: sees(member(a, learning)).tombstoned(), verb: Stop},
		{name: "tombstone: a voter runs until its entry is gone", Observation: sees(member(a, inQuorum)).tombstoned(), verb: Run, says: []string{"`rekindle remove a` again"}},
		{name: "tombstone: a voter runs through an election or a reboot", Observation: sees(member(a, stopped)).tombstoned(), verb: Run, says: []string{"a was removed"}},
		{name: "tombstone: a voter that etcd expelled leaves", Observation: sees(member(a, stopped)).tombstoned().expelled(), verb: SetAside},

		{name: "another CA's data: waits even beside a quorum", Observation: sees(blank(a, foreign), member(b, inQuorum)), verb: Wait, says: []string{"another CA", "`rekindle reset a`"}},

		{name: "obsolete: its member was removed", Observation: sees(member(a), member(b, inQuorum, withoutA)), verb: SetAside, says: []string{"was removed"}},
		{name: "obsolete: another ID has its address", Observation: sees(member(a), member(b, inQuorum, listing(nodeapi.Member{Peer: a, ID: 9}))), verb: SetAside},
		{name: "obsolete: a late founder was removed", Observation: sees(founder(a), member(b, inQuorum, withoutA)), verb: SetAside},
		{name: "obsolete: a higher epoch, even with quorum of its own", Observation: sees(member(a, inQuorum), member(b, inQuorum, recovered)), verb: SetAside, says: []string{"epoch 1"}},
		{name: "obsolete: its founding lost to another", Observation: sees(member(a, untried), member(b, inQuorum, rival)), verb: SetAside, says: []string{"never reached quorum"}},
		{name: "obsolete: the cluster that it was to join was replaced", Observation: sees(member(a, added), member(b, inQuorum, rival)), verb: SetAside},
		{name: "obsolete: its learner was expelled under an earlier ID", Observation: sees(member(a, stopped), member(b, inQuorum, aLearns)).expelled(), verb: SetAside, says: []string{"earlier member"}},
		{name: "kept: a list without quorum proves no removal", Observation: sees(member(a), member(b, withoutA)), verb: Run},
		{name: "kept: etcd's exit alone proves no removal", Observation: sees(member(a, stopped), member(b, inQuorum)).expelled(), verb: Run},
		{name: "kept: a higher epoch without quorum", Observation: sees(member(a), member(b, recovered)), verb: Run},
		{name: "kept: a lower epoch with quorum", Observation: sees(member(a, recovered, untried), member(b, inQuorum)), verb: Run},
		{name: "kept: a peer saw its founding work", Observation: sees(member(a, untried), member(b, inQuorum, rival), member(c)), verb: Run},
		{name: "kept: its cluster once worked", Observation: sees(member(a), member(b, inQuorum, rival)), verb: Run, says: []string{"b has quorum in another", "`rekindle reset a`", "`rekindle recover --from a`"}},

		{name: "damaged data: replaced when the others have quorum", Observation: sees(member(a, stopped), member(b, inQuorum)).unusable(), verb: SetAside, says: []string{"bad crc"}},
		{name: "damaged data: kept when they have none", Observation: sees(member(a, stopped), member(b)).unusable(), verb: Run, says: []string{"bad crc", "recover --snapshot"}},
		{name: "damaged data: kept when theirs is older", Observation: sees(member(a, stopped, recovered), member(b, inQuorum)).unusable(), verb: Run},
		{name: "lost state file: restored for a listed member", Observation: sees(blank(a, stateless), member(b, inQuorum)).runsAs(1), verb: Adopt, via: b, member: 1},
		{name: "lost state file: an unlisted member leaves", Observation: sees(blank(a, stateless), member(b, inQuorum)).runsAs(9), verb: SetAside},
		{name: "lost state file: waits without quorum", Observation: sees(blank(a, stateless), member(b)).runsAs(1), verb: Wait, says: []string{"state file", "`rekindle recover --from a`"}},

		{name: "data: runs", Observation: sees(member(a, inQuorum)), verb: Run},
		{name: "data: a learner gets promoted", Observation: sees(member(a, learning), member(b), member(c, inQuorum, aLearns)), verb: Promote, via: c},
		{name: "data: says why etcd does not start", Observation: sees(member(a, stopped, func(s *state) { s.Error = "no space left" })), verb: Run, says: []string{"no space left", "`rekindle logs a etcd`"}},
		{name: "data: says that only it lacks quorum", Observation: sees(member(a), member(b, inQuorum)), verb: Run, says: []string{"quorum that b has", "2380"}},
		{name: "data: names the voters that are off", Observation: sees(member(a)), verb: Run, says: []string{"no route to host", "power on b and c", "`rekindle recover --from a`"}},
		{name: "data: names itself as the survivor", Observation: sees(member(a), blank(b), blank(c)), verb: Run, says: []string{"a is the survivor", "b has lost its data", "`rekindle recover --from a`"}},
		{name: "data: names the port when all run", Observation: sees(member(a), member(b), member(c)), verb: Run, says: []string{"2380", "`rekindle recover --from a`"}},
		{name: "data: a late founder has lost nothing", Observation: sees(member(a, untried), blank(b), blank(c)), verb: Run, says: []string{"etcd quorum", "b has not started yet"}},

		{name: "decision: starts as a founder", Observation: sees(founder(a)), verb: StartFounder},
		{name: "decision: starts as a learner", Observation: sees(member(a, added), member(b, inQuorum, aLearns)), verb: StartLearner, via: b},
		{name: "decision: a learner needs quorum", Observation: sees(member(a, added), member(b, aLearns)), verb: HoldBack, says: []string{"etcd quorum"}},
		{name: "decision: a learner waits for a member that is behind", Observation: sees(member(a, added), member(b, inQuorum, aLearns), member(c)), verb: HoldBack, says: []string{"c (192.0.2.3) to catch up"}},
		{name: "decision: a learner waits for a member whose firstboot is mute", Observation: sees(member(a, added), member(b, inQuorum, aLearnsOfFour), member(d, inQuorum, aLearnsOfFour)), verb: HoldBack, says: []string{"firstboot runs on c", "6440"}},
		{name: "decision: a learner does not wait for a member that is off", Observation: sees(member(a, added), member(b, inQuorum, aLearnsOfFour), member(d, inQuorum, aLearnsOfFour)).silent(c, 0), verb: StartLearner},

		{name: "blank: follows a decision that lists its nonce", Observation: sees(blank(a), founder(b)), verb: StoreDecision},
		{name: "blank: follows it as a late founder", Observation: sees(blank(a), member(b, untried, inQuorum)), verb: StoreDecision},
		{name: "blank: ignores one that lists an earlier nonce", Observation: sees(blank(a, func(s *state) { s.Nonce = "later" }), founder(b)), verb: Wait},
		{name: "blank: ignores one that a recovery replaced", Observation: sees(blank(a), founder(b), member(c, inQuorum, recovered, listing(voter(c)))), verb: AddLearner, via: c},

		{name: "join: removes its own dead entry", Observation: sees(blank(a), member(b, inQuorum)), verb: RemoveMember, via: b, member: 1},
		{name: "join: removes it while another learns", Observation: sees(blank(a), member(b, inQuorum, listing(learner(d), voter(a), voter(b), voter(c)))), verb: RemoveMember, member: 1},
		{name: "join: removes its own unnamed learner", Observation: sees(blank(a), member(b, inQuorum, listing(voter(b), learner(peer("", 1))))), verb: RemoveMember, member: 1},
		{name: "join: removes its name at a silent address", Observation: sees(blank(a), member(b, inQuorum, aMoved)).silent(e, 0), verb: RemoveMember, member: 5},
		{name: "join: spares its name at an address that answers", Observation: sees(blank(a), member(b, inQuorum, aMoved)), verb: Wait, says: []string{"a (192.0.2.5) to stop", "power that machine off"}},
		{name: "join: waits for another learner", Observation: sees(blank(a), member(b, inQuorum, dLearns)), verb: Wait, says: []string{"d (192.0.2.4) to finish joining"}},
		{name: "join: gives a silent learner a minute", Observation: sees(blank(a), member(b, inQuorum, dLearns)).silent(d, LearnerPatience-1), verb: Wait, says: []string{"a minute of silence"}},
		{name: "join: then removes it", Observation: sees(blank(a), member(b, inQuorum, dLearns)).silent(d, LearnerPatience), verb: RemoveMember, member: 4},
		{name: "join: spares a silent voter, and names it", Observation: sees(blank(a), member(b, inQuorum, withoutA)).silent(c, time.Hour), verb: AddLearner, via: b, says: []string{"`rekindle remove c`"}},
		{name: "join: takes the highest epoch", Observation: sees(blank(a), member(b, inQuorum), member(c, inQuorum, recovered, listing(voter(c)))), verb: AddLearner, via: c},
		{name: "join: never a lower one", Observation: sees(blank(a), member(b, inQuorum), member(c, recovered)), verb: Wait, says: []string{"--from c"}},
		{name: "join: neither of two clusters", Observation: sees(blank(a), member(b, inQuorum), member(c, inQuorum, rival)), verb: Wait, says: []string{"b and c have quorum in two different clusters"}},

		{name: "found: after two equal rounds", Observation: allBlank.after(founding), verb: StoreDecision},
		{name: "found: not after one", Observation: allBlank, verb: Wait, says: []string{"before founding"}},
		{name: "found: not when a nonce changed", Observation: sees(blank(a), blank(b), blank(c, func(s *state) { s.Nonce = "later" })).after(founding), verb: Wait},
		{name: "found: not by a majority", Observation: sees(blank(a), blank(b)).after(founding), verb: Wait, says: []string{"c (192.0.2.3) to answer", "no route to host", "recover --empty"}},
		{name: "found: not with another set", Observation: sees(blank(a), blank(b), blank(c, func(s *state) { s.Declared = three[1:] })).after(founding), verb: Wait, says: []string{"config of c lists other etcd nodes"}},
		{name: "found: not with another node at a peer's address", Observation: sees(blank(a), blank(b), blank(peer("d", 3))).after(founding), verb: Wait, says: []string{"runs the config of d"}},
		{name: "found: not under a claim", Observation: allBlank.after(founding).claimed(Heard{From: "worker-1"}), verb: Wait, says: []string{"worker-1 remembers", "recover --snapshot"}},
		{name: "found: not under the claim of another set", Observation: allBlank.after(founding).claimed(Heard{From: "d", OtherSet: true}), verb: Wait, says: []string{"config of d lists other"}},
		{name: "found: not while a peer is under one", Observation: sees(blank(a), blank(b), blank(c, func(s *state) { s.Quiet = false })).after(founding), verb: Wait, says: []string{"c to make sure"}},
		{name: "found: not beside an undeclared holder", Observation: sees(blank(a), blank(b), blank(c), member(d)).after(founding), verb: Wait, says: []string{"d is the survivor"}},
		{name: "found: not beside another CA's data", Observation: sees(blank(a), blank(b), blank(c, foreign)).after(founding), verb: Wait, says: []string{"`rekindle reset c`"}},

		{name: "wait: names the survivor", Observation: sees(blank(a), blank(b), member(c)), verb: Wait, says: []string{"c is the survivor", "`rekindle recover --from c`"}},
		{name: "wait: names the one with the newest data", Observation: sees(blank(a), member(b), member(c, func(s *state) { s.Revision = 7 })), verb: Wait, says: []string{"--from c"}},
		{name: "wait: never names a learner", Observation: sees(blank(a), blank(b), member(c, learning, func(s *state) { s.Members = []nodeapi.Member{voter(a), voter(b), learner(c)} })), verb: Wait, says: []string{"no voter that answers holds the data", "recover --snapshot"}},
		{name: "wait: names a holder without its state file", Observation: sees(blank(a), blank(b), blank(c, stateless)), verb: Wait, says: []string{"state file", "--from c"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			action := Decide(row.Observation)
			if action.Verb != row.verb {
				t.Fatalf("it chose to %q (%v), want %q", action.Verb, action.Why, row.verb)
			}
			for _, part := range row.says {
				if !strings.Contains(action.Why.String(), part) {
					t.Errorf("%q does not say %q", action.Why, part)
				}
			}
			if row.via.Name != "" && action.Via.Peer != row.via {
				t.Errorf("it goes through %v, want %v", action.Via.Peer, row.via)
			}
			if action.Member.ID != row.member {
				t.Errorf("it names the member %d, want %d", action.Member.ID, row.member)
			}
			if founds := row.verb == StoreDecision || row.verb == StartFounder; founds && !slices.Equal(action.Decision, founding) {
				t.Errorf("the decision is %v, want %v", action.Decision, founding)
			}
		})
	}
}

func TestTokenDependsOnEveryNonce(t *testing.T) {
	for i := range founding {
		other := slices.Clone(founding)
		other[i].Nonce = "later"
		if Token(other) == Token(founding) {
			t.Errorf("the token stays the same when %s is reimaged", other[i].Name)
		}
	}
}

func TestClaimsHoldForTheirTime(t *testing.T) {
	var claims Claims
	start := time.Unix(1<<30, 0)
	if claims.quiet(start) {
		t.Error("it is quiet before it listens")
	}
	claims.Listen(start)
	if claims.quiet(start.Add(ListenFor-1)) || !claims.quiet(start.Add(ListenFor)) {
		t.Errorf("it does not listen for exactly %v", ListenFor)
	}
	claims.Deafen()
	if claims.ListenAgain(start); claims.quiet(start.Add(time.Hour)) {
		t.Error("time counts while no claim can arrive")
	}
	claims.Listen(start)
	claims.Hear(start, Heard{From: "d"}, []plan.Peer{d})
	if last := start.Add(ClaimHolds - 1); claims.quiet(last) || !slices.Equal(claims.named(last), []plan.Peer{d}) {
		t.Error("a claim ends early")
	}
	if over := start.Add(ClaimHolds); !claims.quiet(over) || claims.named(over) != nil {
		t.Error("a claim does not end")
	}
}

func TestNoBootAdvisesARecovery(t *testing.T) {
	for _, o := range []Observation{sees(blank(a), blank(b)), sees(member(a, untried)), sees(member(a), member(b), member(c))} {
		o.Early = true
		if why := Decide(o).Why; why.Remedy == "" || strings.Contains(why.String(), "recover") {
			t.Errorf("it is %v", why)
		}
	}
}

func TestAVoterThatRunsAsAWorkerHasLostItsData(t *testing.T) {
	o := sees(member(a), blank(b))
	o.Peers = append([]Answer{{Peer: c, Err: nodeapi.Errorf(nodeapi.CodeWrongRole, "no etcd here")}}, o.Peers...)
	if why := Decide(o).Why.String(); !strings.Contains(why, "c is no longer an etcd node") || strings.Contains(why, "power on") {
		t.Errorf("it is %v", why)
	}
}
