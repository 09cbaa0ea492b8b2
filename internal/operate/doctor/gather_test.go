package doctor

import (
	"slices"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

// These machines know neither the route for an examination nor the one to a kubelet.
func TestGatherGoesOnPastWhatFails(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1", "w-2")
	c.Machine("w-1").PowerOff()
	c.Machine("w-2").RunForeignConfig()
	c.Kubernetes.Down = true

	report := Diagnose(Gather(t.Context(), c.Fleet))
	if got, want := outline(report), []string{"off w-1", "other-cluster w-2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(report.Unchecked) != 3 {
		t.Errorf("not checked: %q", report.Unchecked)
	}
}
