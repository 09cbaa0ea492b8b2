package apiserver

import (
	"context"
	"errors"
	"net/netip"
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestWhenTheAPIServerStartsAnew(t *testing.T) {
	servers := func(last ...byte) (peers []plan.Peer) {
		for _, n := range last {
			peers = append(peers, plan.Peer{Address: netip.AddrFrom4([4]byte{192, 0, 2, n})})
		}
		return peers
	}
	a, b := nodeapi.Lineage{Cluster: "a"}, nodeapi.Lineage{Cluster: "b"}
	running := Launch{Lineage: a, Servers: servers(1, 2, 3)}
	for name, row := range map[string]struct {
		now  store.Backend
		want bool
	}{
		"etcd was not looked at yet": {store.Backend{}, false},
		"quorum is lost":             {store.Backend{Known: true, Lineage: a, Servers: servers(1, 2, 3)}, false},
		"two members were added":     {store.Backend{Known: true, Healthy: true, Lineage: a, Servers: servers(1, 2, 3, 4, 5)}, false},
		"most members are new":       {store.Backend{Known: true, Healthy: true, Lineage: a, Servers: servers(3, 4, 5)}, true},
		"the cluster was recovered":  {store.Backend{Known: true, Lineage: b, Servers: servers(1)}, true},
	} {
		if running.outdated(row.now) != row.want {
			t.Errorf("%s: outdated is %t", name, !row.want)
		}
	}
}

// machine runs one API server, which is ready unless it has a fault.
type machine struct {
	running bool
	starts  int
	fault   error
}

func (m *machine) State(context.Context, string) (units.State, error) {
	return units.State{Wanted: m.running}, nil
}

func (m *machine) Keep(ctx context.Context, _ string, probe func(context.Context) error) error {
	if !m.running {
		m.running, m.starts = true, m.starts+1
	}
	return probe(ctx)
}

func (m *machine) Kill(context.Context, ...string) error {
	m.running = false
	return nil
}

func TestTheLifeOfAnAPIServer(t *testing.T) {
	var m machine
	var etcd live.Value[store.Backend]
	undecided := errors.New("no plan yet")
	config := Config{
		Units: &m, Etcd: &etcd, EnvPath: t.TempDir() + "/env", LaunchPath: t.TempDir() + "/launch",
		Probe: func(context.Context) error { return m.fault }, MayStart: func(context.Context) error { return undecided },
	}
	s := New(t.Context(), config)
	check := func(when string, starts int, ready bool) {
		t.Helper()
		if err := s.Check(t.Context()); m.starts != starts || s.State.Get().Ready != ready {
			t.Fatalf("%s: started %d times, and the state is %+v: %v", when, m.starts, s.State.Get(), err)
		}
	}
	on := func(cluster string, healthy bool) {
		member := plan.Peer{Address: netip.MustParseAddr("192.0.2.11")}
		etcd.Set(store.Backend{Known: true, Healthy: healthy, Lineage: nodeapi.Lineage{Cluster: cluster}, Servers: []plan.Peer{member}})
	}
	on("first", true)
	check("before the node knows its plan", 0, false)
	undecided = nil
	on("first", false)
	check("without quorum", 0, false)
	on("first", true)
	check("with quorum", 1, true)
	if !durable.Holds(config.EnvPath, []byte("REKINDLE_ETCD_SERVERS=https://192.0.2.11:2379\n")) {
		t.Error("the unit is not told where etcd is")
	}

	if s = New(t.Context(), config); !s.State.Get().Ready {
		t.Error("a firstboot that starts again would send the balancers away")
	}
	on("first", false)
	m.fault = errors.New("slow")
	check("after one slow answer", 1, true)
	check("after two", 1, false)

	m.fault = nil
	on("recovered", true)
	check("after a recovery", 2, true)
}
