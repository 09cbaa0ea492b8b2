package trial

import (
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
)

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	releases.State(t, releases.First, must.Get(NewStore(Keys{}, new(plan.Opened))).statePath(), durable.Load[State])
	releases.State(t, releases.First, must.Get(NewStore(Keys{}, new(plan.Opened))).ledgerPath(), durable.Load[ledger])
	releases.State(t, releases.Second, must.Get(NewStore(Keys{}, new(plan.Opened))).keyringPath(), durable.Load[keyring])
}
