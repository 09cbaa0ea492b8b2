package repair

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

var errDeclined = errors.New("declined")

// bench is an Operator, with a fake cluster, a lock in memory and a user who says yes.
type bench struct {
	*fleettest.Cluster
	*Operator
	t   *testing.T
	ctx context.Context

	epoch      int
	tombstones []plan.Tombstone
	lockError  error

	said strings.Builder
	// interruptAt ends the context once a line holds it.
	interruptAt string
	interrupt   context.CancelCauseFunc
}

func newBench(t *testing.T, names ...string) *bench {
	b := &bench{Cluster: fleettest.New(t, names...), t: t}
	b.ctx, b.interrupt = context.WithCancelCause(t.Context())
	b.Operator = &Operator{Fleet: b.Cluster.Fleet, Lock: b, Progress: b, Confirm: func(question string) error {
		b.said.WriteString(question + "\n")
		return nil
	}}
	return b
}

func (b *bench) Write(line []byte) (int, error) {
	if b.interruptAt != "" && strings.Contains(string(line), b.interruptAt) {
		b.interrupt(errors.New("interrupted"))
	}
	return b.said.Write(line)
}

func (b *bench) Epoch() int                   { return b.epoch }
func (b *bench) Tombstones() []plan.Tombstone { return b.tombstones }

func (b *bench) RecordEpoch(count int) error {
	b.epoch = count
	return b.lockError
}

func (b *bench) RecordRemoval(name string, generation int) error {
	b.tombstones = append(b.tombstones, plan.Tombstone{Name: name, Generation: generation})
	return b.lockError
}

func (b *bench) node(name string) fleet.Node { return b.Machine(name).Node }

func (b *bench) decline() { b.Confirm = func(string) error { return errDeclined } }

// failRoute lets some calls of a route pass, and fails the next few.
func (b *bench) failRoute(name string, route nodeapi.Route, pass, fail int, code nodeapi.Code) {
	b.Machine(name).Before = func(called nodeapi.Route) *nodeapi.Error {
		if called != route {
			return nil
		}
		if pass--; pass >= 0 || -pass > fail {
			return nil
		}
		return &nodeapi.Error{Code: code, Message: "the node says no"}
	}
}

// expect checks an error's text; an empty one stands for success.
func (b *bench) expect(err error, want string) {
	b.t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		b.t.Fatalf("got the error %v; want %q, after\n%s", err, want, &b.said)
	}
}

// expectCalls checks all that was changed since it last did.
func (b *bench) expectCalls(want ...string) {
	b.t.Helper()
	b.Change(func() {
		if !slices.Equal(b.Calls, want) {
			b.t.Errorf("got the calls %q; want %q", b.Calls, want)
		}
		b.Calls = nil
	})
}

func (b *bench) expectSaid(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		if !strings.Contains(b.said.String(), text) {
			b.t.Errorf("want %q in\n%s", text, &b.said)
		}
	}
}
