package member

import (
	"testing"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
)

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	releases.State(t, releases.First, statePath(disk{plan.EtcdDir}.current()), durable.Load[membership.Stored])
}
