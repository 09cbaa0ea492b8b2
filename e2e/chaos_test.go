//go:build e2e

package e2e

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// checkEvery is how many rounds pass between full checks. In between only etcd must be whole
// again, so that faults also hit nodes that are still joining Kubernetes.
const checkEvery = 20

// TestChaos plays REKINDLE_CHAOS_ROUNDS rounds, drawn from REKINDLE_CHAOS_SEED. Each begins with
// every member voting, and wipes a minority at most.
func TestChaos(t *testing.T) {
	rounds, seed := chaosSetting(t, "REKINDLE_CHAOS_ROUNDS", 8), chaosSetting(t, "REKINDLE_CHAOS_SEED", 1)
	c := scenario.StartBaked(t, fiveMembersOneWorker)
	x := &chaos{Cluster: c, writer: c.WriteEvery(fiveMembersPace, fiveMembers...), random: rand.New(rand.NewPCG(uint64(seed), 0))}
	x.token = etcdStateOnce(c, "cp-1", "has quorum", func(s nodeapi.EtcdState) bool { return s.Quorum }).Cluster
	c.Writing(x.writer)

	type round struct {
		name string
		play func()
	}
	var deck []round
	start := time.Now()
	for n := 1; n <= rounds; n++ {
		// Rounds are dealt from a shuffled deck, so that even a short run has every kind.
		if len(deck) == 0 {
			deck = []round{
				{"a minority loses power", x.minorityLosesPower},
				{"a majority loses power", x.majorityLosesPower},
				{"a minority is cut off", x.minorityIsCutOff},
				{"the leader is cut off", x.leaderIsCutOff},
				{"a minority is reimaged", x.minorityIsReimaged},
				{"one is reimaged while another is off", x.reimageBesidePowerCut},
				{"one is reimaged and boots cut off", x.reimageInPartition},
				{"one is reimaged, and power fails during its join", x.powerCutInJoin},
			}
			x.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		c.Logf("round %d of %d: %s", n, rounds, deck[0].name)
		deck[0].play()
		deck = deck[1:]
		allVote(c, x.token)
		if n%checkEvery == 0 && n < rounds {
			c.Joined()
			c.Intact(x.writer, fiveMembers...)
		}
	}
	elapsed := time.Since(start)

	c.Joined()
	c.Ready()
	c.Writing(x.writer)
	x.writer.Pause()
	lost := c.Lost(x.writer, fiveMembers...)
	c.Logf("seed %d: %d rounds in %.0f s survived %d faults (machines that lost power: %d, machines reimaged: %d, partitions: %d); %d of %d acknowledged writes were lost",
		seed, rounds, elapsed.Seconds(), x.powerCuts+x.reimages+x.partitions, x.powerCuts, x.reimages, x.partitions, len(lost), len(x.writer.Acknowledged()))
	if len(lost) > 0 {
		t.Fatalf("lost: %v", lost)
	}
}

func chaosSetting(t *testing.T, name string, otherwise int) int {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

type chaos struct {
	*scenario.Cluster
	writer *scenario.Writer
	random *rand.Rand
	token  string

	powerCuts, reimages, partitions int
}

// members draws between least and most of the etcd nodes.
func (x *chaos) members(least, most int) []string {
	names := slices.Clone(fiveMembers)
	x.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:least+x.random.IntN(most-least+1)]
}

func (x *chaos) andMaybeWorker(names []string) []string {
	if x.random.IntN(3) == 0 {
		return append(slices.Clone(names), "w-1")
	}
	return names
}

func (x *chaos) cutPower(names ...string) {
	x.powerCuts += len(names)
	x.PowerOff(names...)
}

func (x *chaos) wipe(names ...string) {
	x.reimages += len(names)
	x.Wipe(names...)
}

func (x *chaos) cutOff(names ...string) (heal func()) {
	x.partitions++
	return x.Partition(names...)
}

func (x *chaos) minorityLosesPower() {
	names := x.andMaybeWorker(x.members(1, 2))
	x.cutPower(names...)
	x.Writing(x.writer)
	x.Boot(names...)
}

func (x *chaos) majorityLosesPower() {
	names := x.andMaybeWorker(x.members(3, 5))
	x.cutPower(names...)
	x.Boot(names...)
}

func (x *chaos) minorityIsCutOff() { x.isolate(x.members(1, 2)) }

func (x *chaos) leaderIsCutOff() { x.isolate([]string{leader(x.Cluster, x.token)}) }

func (x *chaos) isolate(names []string) {
	heal := x.cutOff(x.andMaybeWorker(names)...)
	etcdStateOnce(x.Cluster, names[0], "has lost quorum", func(s nodeapi.EtcdState) bool { return !s.Quorum })
	x.Writing(x.writer)
	heal()
}

func (x *chaos) minorityIsReimaged() {
	names := x.andMaybeWorker(x.members(1, 2))
	x.wipe(names...)
	x.Boot(names...)
}

func (x *chaos) reimageBesidePowerCut() {
	names := x.members(2, 2)
	x.wipe(names[0])
	x.cutPower(names[1])
	x.Boot(names[0])
	etcdStateOnce(x.Cluster, names[0], "votes again", func(s nodeapi.EtcdState) bool { return s.Quorum })
	x.Boot(names[1])
}

func (x *chaos) reimageInPartition() {
	names := x.members(1, 2)
	x.wipe(names[0])
	heal := x.cutOff(names...)
	x.Boot(names[0])
	etcdStateOnce(x.Cluster, names[0], "is blank, and has listened for claims or heard one", func(s nodeapi.EtcdState) bool {
		return s.Holds == nodeapi.HoldsNothing && s.Nonce != "" && (s.Quiet || len(names) > 1)
	})
	heal()
}

// powerCutInJoin hits the joiner or another member, as soon as the joiner is seen to have begun.
func (x *chaos) powerCutInJoin() {
	names := x.members(1, 2)
	x.wipe(names[0])
	x.Boot(names[0])
	etcdStateOnce(x.Cluster, names[0], "has begun to join", func(s nodeapi.EtcdState) bool { return s.Cluster != "" })
	victim := names[len(names)-1]
	x.cutPower(victim)
	x.Boot(victim)
}
