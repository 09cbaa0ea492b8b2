package reboot

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

// bench is an Operator, with a fake cluster and a user who says yes.
type bench struct {
	*fleettest.Cluster
	*Operator
	t         *testing.T
	ctx       context.Context
	interrupt func()
	said      strings.Builder
	// cues run, each once, when a line holds their text.
	cues map[string]func()
}

func newBench(t *testing.T, names ...string) *bench {
	b := &bench{Cluster: fleettest.New(t, names...), t: t, cues: map[string]func(){}}
	ctx, cancel := context.WithCancelCause(t.Context())
	b.ctx, b.interrupt = ctx, func() { cancel(errors.New("interrupted")) }
	b.Operator = &Operator{
		Fleet: b.Cluster.Fleet, Armings: arming.In(t.TempDir()), Results: b, Progress: b, Timeout: time.Minute, Snapshots: t.TempDir(),
		Confirm: func(question string) error {
			_, err := b.Write([]byte(question + "\n"))
			return err
		},
	}
	saved := fleettest.Snapshot(t, b.Cluster.Fleet.Root.Fingerprint(), 9)
	for _, name := range names {
		b.Machine(name).Status.BootID = "first"
		b.Machine(name).Snapshot = saved
	}
	return b
}

func (b *bench) Write(line []byte) (int, error) {
	for text, cue := range b.cues {
		if strings.Contains(string(line), text) {
			delete(b.cues, text)
			b.Change(cue)
		}
	}
	return b.said.Write(line)
}

func (b *bench) reboot(names ...string) error {
	var nodes []fleet.Node
	for _, name := range names {
		nodes = append(nodes, b.Machine(name).Node)
	}
	return b.Reboot(b.ctx, nodes, false)
}

// expect checks an error's text, of which an empty one stands for success, and all that was changed.
func (b *bench) expect(err error, want string, calls ...string) {
	b.t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		b.t.Fatalf("got the error %v; want %q, after\n%s", err, want, &b.said)
	}
	b.Change(func() {
		if !slices.Equal(b.Calls, calls) {
			b.t.Errorf("got the calls %q; want %q", b.Calls, calls)
		}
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
