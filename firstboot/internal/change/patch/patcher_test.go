package patch

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// machine is an OS with one update, and a cluster around it. A reboot ends the run, and the next begins.
type machine struct {
	*testing.T
	window *plan.Window
	whole  bool
	// breaks, stuck and turn are what the update, the drain and a control plane do.
	breaks      bool
	stuck, turn error
	// lingers is true while a pod is evicted and does not stop.
	lingers bool
	// cutAt is the call in which the power is cut, once.
	cutAt string
	// takes is how long an install does.
	takes time.Duration

	mu                       sync.Mutex
	patcher                  *Patcher
	end                      func()
	calls                    []string
	boot                     string
	installed, due, warnings bool
}

func (m *machine) call(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls = append(m.calls, name); name == "reboot" || name == m.cutAt {
		m.boot, m.due, m.cutAt = m.boot+"+", false, strings.TrimPrefix(m.cutAt, name)
		m.end()
	}
}

func (m *machine) Check(context.Context) (updates nodeapi.Updates, err error) {
	if !m.installed {
		updates.Packages = []string{"kernel 2"}
	}
	return updates, nil
}

func (m *machine) Install(context.Context) error {
	time.Sleep(m.takes)
	m.due, m.installed = m.due || !m.installed, true
	m.call("install")
	return nil
}

func (m *machine) RollBack(context.Context) error {
	m.installed = false
	m.call("roll back")
	return nil
}
func (m *machine) Overdue() error                 { return nil }
func (m *machine) Whole() bool                    { return m.whole }
func (m *machine) NeedsStaging() bool             { return false }
func (m *machine) BootID() (string, error)        { return m.boot, nil }
func (m *machine) Trying() bool                   { return false }
func (m *machine) Uncordon(context.Context) error { m.call("uncordon"); return nil }

func (m *machine) Reboot(context.Context, string) error { m.call("reboot"); return nil }

func (m *machine) Steps() []nodeapi.Step {
	return []nodeapi.Step{{Name: nodeapi.StepKubelet, Done: !m.breaks || !m.installed, Wait: nodeapi.Wait{For: "the kubelet"}}}
}

func (m *machine) System() nodeapi.System {
	return nodeapi.System{OS: map[bool]string{false: "old", true: "new"}[m.installed && !m.due], RebootDue: map[bool]string{true: "kernel"}[m.due]}
}

func (m *machine) Drain(ctx context.Context, how Drain, _ func(string)) error {
	m.call("drain")
	if m.lingers && !how.NoWait {
		return errors.New("a pod does not stop")
	}
	return cmp.Or(m.stuck, ctx.Err())
}

func (m *machine) Turn(_ context.Context, turn nodeapi.Turn) error {
	switch {
	case turn.Harm != "":
		m.call("stop all")
	case turn.End:
		m.call("end")
	default:
		return m.turn
	}
	return nil
}

// start runs firstboot again and again, until the test ends.
func (m *machine) start() {
	m.boot = "first"
	path := filepath.Join(m.TempDir(), "patch.json")
	go func() {
		for m.Context().Err() == nil {
			ctx, end := context.WithCancel(m.Context())
			p := &Patcher{Path: path, Window: m.window, Updater: m, Node: m, Warn: func(_, text string) { m.change(func() { m.warnings = text != "" }) }}
			p.Load()
			m.change(func() { m.patcher, m.end = p, end })
			p.Run(ctx)
		}
	}()
	synctest.Wait()
}

func (m *machine) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *machine) order(id string) {
	if err := m.patcher.Order(nodeapi.PatchOrder{ID: id, Timeout: time.Minute}); err != nil {
		m.Fatal(err)
	}
}

// after expects the calls that some time brings, and the error that the patch has ended with.
func (m *machine) after(d time.Duration, failure string, calls ...string) {
	m.Helper()
	time.Sleep(d)
	synctest.Wait()
	status := m.patcher.Status()
	if !slices.Equal(m.calls, calls) || !strings.Contains(status.Error, failure) || (failure == "") != (status.Error == "") {
		m.Errorf("got %q and %+v; want %q and the error %q", m.calls, status, calls, failure)
	}
	m.change(func() { m.calls = nil })
}

func inBubble(t *testing.T, m *machine, story func()) {
	synctest.Test(t, func(t *testing.T) {
		m.T = t
		m.start()
		story()
	})
}

// A bubble's clock starts at the midnight that begins a Saturday.
var saturdays = &plan.Window{Days: []time.Weekday{time.Saturday}, Opens: 2 * time.Hour, Closes: 4 * time.Hour, Zone: "UTC"}

const week = 7 * 24 * time.Hour

func TestAWindowPatchesOnce(t *testing.T) {
	m := &machine{window: saturdays}
	inBubble(t, m, func() {
		m.after(119*time.Minute, "")
		m.after(24*time.Hour, "", "drain", "install", "reboot", "uncordon", "end")
		m.after(week, "", "end")
	})
}

func TestNothingBeginsOnceTheWindowHasClosed(t *testing.T) {
	m := &machine{window: saturdays, turn: nodeapi.Errorf(nodeapi.CodeNotYet, "w-2 has the turn")}
	inBubble(t, m, func() {
		m.after(5*time.Hour, "the window has closed while waiting for its turn: w-2 has the turn", "end")
		if !m.warnings {
			t.Error("nothing says that it was left out")
		}
	})
}

func TestAnOrderTakesThePlaceOfAWaitInAWindow(t *testing.T) {
	m := &machine{window: saturdays, turn: nodeapi.Errorf(nodeapi.CodeRefused, "patching has stopped at w-2")}
	inBubble(t, m, func() {
		m.after(3*time.Hour, "")
		m.order("a")
		m.after(time.Second, "patching has stopped at w-2", "end")
	})
}

func TestADrainThatFailsInstallsNothing(t *testing.T) {
	m := &machine{stuck: errors.New("a budget")}
	inBubble(t, m, func() {
		m.order("a")
		m.after(time.Hour, "a budget", "drain", "uncordon", "end")
	})
}

func TestAnInstallIsFinishedAfterAPowerCutThoughTheWindowHasClosed(t *testing.T) {
	m := &machine{window: saturdays, cutAt: "install", takes: 3 * time.Hour}
	inBubble(t, m, func() { m.after(24*time.Hour, "", "drain", "install", "drain", "install", "uncordon", "end") })
}

func TestAnOrderThatIsSentTwiceIsCarriedOutOnce(t *testing.T) {
	m := &machine{window: saturdays, installed: true}
	inBubble(t, m, func() {
		m.order("a")
		m.after(time.Minute, "", "end")
		m.order("a")
		m.after(24*time.Hour, "", "end")
	})
}

func TestAHarmedNodeNeverPassesForAsWellAsBefore(t *testing.T) {
	m := &machine{window: saturdays, breaks: true}
	inBubble(t, m, func() {
		m.after(2*week, "waiting for the kubelet", "drain", "install", "reboot", "stop all")
		m.order("a")
		m.after(time.Hour, "waiting for the kubelet", "drain", "install", "stop all")
		m.breaks = false
		m.order("b")
		m.after(time.Hour, "", "drain", "install", "uncordon", "end")
	})
}

func TestASystemThatCanGoesBackOnceAndStaysThere(t *testing.T) {
	m := &machine{window: saturdays, breaks: true, whole: true}
	inBubble(t, m, func() {
		m.after(2*week, "it goes back to old", "drain", "install", "reboot", "drain", "roll back", "reboot", "stop all")
	})
}

func TestAHarmedNodeThatCannotStopItsPodsStillGetsTheUpdateThatMendsIt(t *testing.T) {
	m := &machine{breaks: true}
	inBubble(t, m, func() {
		m.order("a")
		m.after(time.Hour, "waiting for the kubelet", "drain", "install", "reboot", "stop all")
		m.lingers = true
		m.order("b")
		m.after(time.Hour, "waiting for the kubelet", "drain", "drain", "install", "stop all")
		m.stuck = errors.New("a budget")
		m.order("c")
		m.after(time.Hour, "a budget", "drain", "drain", "stop all")
		m.breaks, m.stuck = false, nil
		m.order("d")
		m.after(time.Hour, "a pod does not stop", "drain", "stop all")
	})
}

func TestAWindowDoesNotHideHowAnOrderHasEnded(t *testing.T) {
	m := &machine{window: saturdays, takes: 3 * time.Hour}
	inBubble(t, m, func() {
		m.order("a")
		m.after(2*week, "", "drain", "install", "reboot", "uncordon", "end", "end", "end")
		if status := m.patcher.Status(); status.ID != "" || status.LastOrder == nil || status.LastOrder.ID != "a" || !status.LastOrder.Rebooted {
			t.Errorf("the status is %+v, after %+v", status, status.LastOrder)
		}
	})
}
