package doctor

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

func TestClonesThatAreGoneOrDeniedAreOnlyWarnedOf(t *testing.T) {
	c := fleettest.New(t, "cp-1")
	c.AddPool("burst")
	c.AddClone("burst", 1)
	c.AddClone("burst", 2).PowerOff()
	c.Clones.Denied = []nodeapi.DeniedClone{{Name: "burst-525400000009", Address: netip.MustParseAddr("192.0.2.9"), Reason: "OutOfRange"}}

	evidence := Gather(t.Context(), c.Fleet)
	if got, want := namesOf(evidence.Nodes), []string{"cp-1", "burst-525400000001"}; !slices.Equal(got, want) {
		t.Errorf("examined %q, want %q", got, want)
	}
	var warned []string
	for _, cause := range Diagnose(evidence).Causes {
		if warned = append(warned, cause.Nodes...); !cause.Warning {
			t.Errorf("a fault: %+v", cause)
		}
	}
	if want := []string{"burst-525400000009", "burst-525400000002"}; !slices.Equal(warned, want) {
		t.Errorf("warned of %q, want %q", warned, want)
	}
}
