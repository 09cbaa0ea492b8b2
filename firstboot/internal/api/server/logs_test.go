package server

import (
	"slices"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestTheGuardsLogCanBeReadThoughNoPlanHasItsUnit(t *testing.T) {
	for _, name := range []string{"", "trial", "rekindle-trial"} {
		if units, err := selectUnits(nil, name); !slices.Contains(units, plan.TrialUnit) {
			t.Errorf("%q selects %v: %v", name, units, err)
		}
	}
}
