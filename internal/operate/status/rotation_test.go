package status

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestKeysThatAreNotSettledAreShown(t *testing.T) {
	ca := []pki.KeyKind{pki.CAKind}
	for want, row := range map[string]struct {
		files         pki.Rotation
		plane, worker int
	}{
		`the rotation of the CAs is at the phase "use"`:               {pki.Rotation{Stage: pki.Stage{Step: 2}, Kinds: ca}, 2, 1},
		`the rotation of the CAs is at the phase "trust"`:             {pki.Rotation{}, 1, 1},
		"cp-1 and w-1: it has later keys":                             {pki.Rotation{}, 3, 3},
		"w-1: it runs on keys that were retired; run `rekindle apply": {pki.Rotation{Stage: pki.Stage{Step: 3}, Done: true}, 3, 2},
		"that were retired; `rekindle recover":                        {pki.Rotation{Stage: pki.Stage{Step: 3}, Done: true}, 0, 0},
		"":                                                            {pki.Rotation{Stage: pki.Stage{Step: 3}, Done: true}, 3, 3},
	} {
		c := fleettest.New(t, "cp-1", "w-1")
		for name, step := range map[string]int{"cp-1": row.plane, "w-1": row.worker} {
			c.Machine(name).Status.Plan = nodeapi.PlanStatus{Why: "it passed", Rotated: ca, Versions: plan.Versions{Keys: pki.Stage{Step: step}}}
		}
		c.Fleet.Keys = row.files
		var text strings.Builder
		must.Do(Get(t.Context(), c.Fleet).WriteText(&text))
		if got := text.String(); !strings.Contains(got, want) || want == "" && (strings.Contains(got, "keys") || strings.Contains(got, "rotat")) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}
