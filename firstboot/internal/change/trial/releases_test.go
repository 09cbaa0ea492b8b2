package trial

import (
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
)

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	releases.State(t, releases.First, NewStore(nil, nil).statePath(), durable.Load[State])
	releases.State(t, releases.First, NewStore(nil, nil).ledgerPath(), durable.Load[ledger])
}
