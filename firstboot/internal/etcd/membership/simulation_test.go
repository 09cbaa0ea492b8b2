package membership_test

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// figure is something that the simulation counts.
type figure int

const (
	steps figure = iota
	writes
	reimages
	powerCuts
	crashes
	stalls
	partitions
	damages
	growths
	removals
	recoveries
	foundings
	joins
	healedAlone
	healedByRemedy
	// The rest are too rare to expect of a short run.
	outdatedFoundings
	earlierIDs
	figures
)

var figureNames = [figures]string{
	"steps", "acknowledged writes", "reimages", "power cuts", "killed processes", "stalls", "partitions",
	"damaged disks", "nodes added", "nodes removed", "recoveries", "foundings", "joins",
	"schedules that ended whole unaided", "schedules that ended whole by the nodes' advice",
	"second clusters from an outdated config that was cut off", "learners started under an earlier ID",
}

type tally [figures]int

func (s *simulation) count(f figure) { s.tally[f]++ }

func setting(t *testing.T, name string, otherwise uint64) uint64 {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func traced(seed uint64, rule rule) *simulation {
	s := newSimulation(seed, rule)
	s.log = &strings.Builder{}
	s.run()
	return s
}

// TestSimulation plays REKINDLE_SCHEDULES schedules, with the seeds from REKINDLE_SEED on.
func TestSimulation(t *testing.T) {
	first, schedules := setting(t, "REKINDLE_SEED", 0), setting(t, "REKINDLE_SCHEDULES", 1000)
	var (
		next    atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		total   tally
		failed  []uint64
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= schedules; n = next.Add(1) {
				s := newSimulation(first+n-1, membership.Decide)
				s.run()
				mu.Lock()
				for f, count := range s.tally {
					total[f] += count
				}
				if s.violation != nil {
					if failed = append(failed, first+n-1); len(failed) <= 20 {
						t.Errorf("seed %d: %s: %s", first+n-1, s.violation.promise, s.violation.detail)
					}
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	if failed != nil {
		seed := slices.Min(failed)
		t.Fatalf("%d of %d schedules failed. REKINDLE_SEED=%d REKINDLE_SCHEDULES=1 plays this one:\n%s",
			len(failed), schedules, seed, traced(seed, membership.Decide).log)
	}
	t.Logf("%10d schedules", schedules)
	for f, count := range total {
		t.Logf("%10d %s", count, figureNames[f])
		if count == 0 && figure(f) < outdatedFoundings && schedules >= 1000 {
			t.Errorf("the schedules have no %s", figureNames[f])
		}
	}
}

func TestSimulationRepeatsASeed(t *testing.T) {
	for seed := range uint64(20) {
		if a, b := traced(seed, membership.Decide).log.String(), traced(seed, membership.Decide).log.String(); a != b {
			t.Fatalf("seed %d played\n%s\nand then\n%s", seed, a, b)
		}
	}
}

func TestSimulationCatchesWeakerRules(t *testing.T) {
	for _, weaker := range []struct {
		name   string
		rule   rule
		breaks promise
	}{
		{"a blank majority founds", majorityRule, secondCluster},
		{"one round is enough", oneRoundRule, secondCluster},
		{"claims are ignored", deafRule, claimIgnored},
		{"a wiped founder starts as itself again", staticRule, amnesiacVotes},
		{"a member without quorum starts afresh", impatientRule, dataGivenUp},
		{"a dead learner is never removed", politeRule, notJoined},
	} {
		t.Run(weaker.name, func(t *testing.T) {
			const limit = 20000
			for seed := range uint64(limit) {
				s := newSimulation(seed, weaker.rule)
				if s.run(); s.violation != nil && s.violation.promise == weaker.breaks {
					t.Logf("schedule %d: %s: %s", seed+1, s.violation.promise, s.violation.detail)
					return
				}
			}
			t.Errorf("%d schedules did not show %s", limit, weaker.breaks)
		})
	}
}

// majorityRule founds when most declared nodes are blank, and none that answers holds anything.
func majorityRule(o membership.Observation) membership.Action {
	action := membership.Decide(o)
	if action.Verb != membership.Wait || o.Self.Holds != nodeapi.HoldsNothing || !o.Self.Quiet {
		return action
	}
	nonces := map[string]string{o.Self.Name: o.Self.Nonce}
	for _, answer := range o.Peers {
		if s := answer.State; answer.Err == nil {
			if s.Holds != nodeapi.HoldsNothing || s.Nonce == "" || !s.Quiet || !slices.Equal(s.Declared, o.Self.Declared) {
				return action
			}
			nonces[s.Name] = s.Nonce
		}
	}
	if len(nonces) <= len(o.Self.Declared)/2 || len(nonces) == len(o.Self.Declared) {
		return action
	}
	action = membership.Action{Verb: membership.StoreDecision}
	for _, peer := range o.Self.Declared {
		action.Decision = append(action.Decision, nodeapi.Founder{Peer: peer, Nonce: nonces[peer.Name]})
	}
	return action
}

func oneRoundRule(o membership.Observation) membership.Action {
	o.Previous = o.Founders()
	return membership.Decide(o)
}

func deafRule(o membership.Observation) membership.Action {
	o.Self.Quiet = true
	return oneRoundRule(o)
}

// staticRule is etcd's static bootstrap: whoever is on the list starts as a founder.
func staticRule(o membership.Observation) membership.Action {
	for _, answer := range o.Peers {
		decision := answer.State.Decision
		if o.Self.Holds == nodeapi.HoldsNothing && slices.ContainsFunc(decision, func(f nodeapi.Founder) bool { return f.Peer == o.Self.Peer }) {
			return membership.Action{Verb: membership.StoreDecision, Decision: decision}
		}
	}
	return membership.Decide(o)
}

func impatientRule(o membership.Observation) membership.Action {
	action := membership.Decide(o)
	if action.Verb == membership.Run && strings.Contains(action.Why.Error, "has lost its data") {
		action.Verb = membership.SetAside
	}
	return action
}

func politeRule(o membership.Observation) membership.Action {
	o.Silent = nil
	return membership.Decide(o)
}
