package status

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func timelineOf(t *testing.T, rows ...Row) string {
	t.Helper()
	var out strings.Builder
	if err := (Report{Nodes: rows}).WriteTimeline(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func at(seconds int64) time.Time { return time.Unix(1000+seconds, 0) }

func TestTimelineInTheManual(t *testing.T) {
	got := timelineOf(t, Row{Name: "w-1", Status: &nodeapi.Status{Booted: at(0), Started: at(1), Time: at(10), Steps: []nodeapi.Step{
		{Name: nodeapi.StepHost, Began: at(1), FirstDone: at(2), Waited: []nodeapi.Waited{{For: "the host to be prepared", Seconds: 1}}},
		{Name: nodeapi.StepAPIAccess, Began: at(2), FirstDone: at(8), Waited: []nodeapi.Waited{{For: "the balancer", Seconds: 1}, {For: "a ready API server", Seconds: 5}}},
		{Name: nodeapi.StepReady, Began: at(8), Waited: []nodeapi.Waited{{For: "its Node to be Ready", Seconds: 2}}},
	}}})
	manual, err := os.ReadFile("../../../docs/status.md")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(manual), "$ rekindle status --timeline\n"+got+"```") {
		t.Errorf("the manual does not show:\n%s", got)
	}
}

func TestTimelineOfOddNodes(t *testing.T) {
	got := timelineOf(t,
		Row{Name: "off", Wait: nodeapi.Wait{For: "the machine to answer"}},
		// The first release tells neither when it booted nor when a step began.
		Row{Name: "old", Status: &nodeapi.Status{Started: at(0), Time: at(99), Steps: []nodeapi.Step{{Name: nodeapi.StepHost, FirstDone: at(3)}}}},
		Row{Name: "set-back", Status: &nodeapi.Status{Booted: at(0), Started: at(1), Time: at(-50), Steps: []nodeapi.Step{{Name: nodeapi.StepClock, Began: at(1), FirstDone: at(-60)}}}},
	)
	for _, want := range []string{"off: waiting for the machine to answer", "old: counted from the last start", "host  -      3.0", "clock  1.0    -60.0"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}
