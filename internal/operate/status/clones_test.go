package status

import (
	"context"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

func TestTableOfClones(t *testing.T) {
	c := fleettest.New(t, "cp-1")
	c.AddPool("burst")
	c.AddClone("burst", 1)
	c.AddClone("burst", 2).PowerOff()
	c.Clones.Denied = []nodeapi.DeniedClone{{Name: "burst-525400000009", Address: netip.MustParseAddr("192.0.2.9"), Reason: "OutOfRange", Message: "it is\noutside"}}
	want := `NODE                ADDRESS       STEP    ETCD    WAITING FOR
cp-1                192.0.2.1     joined  leader  -
burst-525400000001  198.51.100.1  joined  -       -
burst-525400000002  198.51.100.2  gone    -       the clone to come back

burst-525400000002: dial tcp 198.51.100.2:6440: no route to host; it is forgotten once it has been gone for 1h0m0s
burst-525400000009 at 192.0.2.9: its CSR was denied (OutOfRange): it is outside
test: 2 of 2 nodes joined, and 1 clone is gone
`
	report := Get(t.Context(), c.Fleet)
	if got := text(t, report); got != want || !report.Joined {
		t.Errorf("joined is %t, with\n%swant\n%s", report.Joined, got, want)
	}
	table, _, _ := strings.Cut(want, "\n\n")
	if manual, err := os.ReadFile("../../../docs/pools.md"); err != nil || !strings.Contains(string(manual), table) {
		t.Errorf("docs/pools.md shows another table (%v)", err)
	}
}

func TestClonesThatCannotBeListedAreMissed(t *testing.T) {
	c := fleettest.New(t, "cp-1")
	c.AddPool("burst")
	c.AddClone("burst", 1).WaitAt(nodeapi.StepReady, nodeapi.Wait{For: "the kubelet"})
	c.Machine("cp-1").Before = func(route nodeapi.Route) *nodeapi.Error {
		if route == nodeapi.RouteClones.Route() {
			return &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "not yet"}
		}
		return nil
	}
	if got := text(t, Get(t.Context(), c.Fleet)); !strings.Contains(got, "clones may be missing") {
		t.Errorf("got\n%s", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := WaitJoined(ctx, c.Fleet, 0, watcher(func(Report) {})); err == nil || !strings.Contains(err.Error(), "list the clones") {
		t.Errorf("the wait ended with %v", err)
	}
}

// watcher is a Display that hands on each report.
type watcher func(Report)

func (w watcher) Show(r Report) { w(r) }
func (w watcher) Close()        {}

func TestWaitCountsClonesAsTheyEnrol(t *testing.T) {
	c := fleettest.New(t, "cp-1")
	c.AddPool("burst")
	c.AddClone("burst", 1)
	c.AddClone("burst", 2).PowerOff()

	short, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := WaitJoined(short, c.Fleet, 2, watcher(func(r Report) {
		if r.Joined {
			cancel()
		}
	}))
	if err == nil || !strings.Contains(err.Error(), "1 of 2 clones have joined") {
		t.Fatalf("got %v", err)
	}

	long, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	added := false
	report, err := WaitJoined(long, c.Fleet, 2, watcher(func(r Report) {
		if r.Joined && !added {
			c.Change(func() { added = c.AddClone("burst", 3) != nil })
		}
	}))
	if err != nil || report.Clones() != 2 {
		t.Errorf("got %v, with\n%s", err, text(t, report))
	}
}
