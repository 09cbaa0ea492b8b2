package trial

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestWhatAMoveMayChange(t *testing.T) {
	moved := func(p *plan.Plan) {
		p.Node.Addresses, p.Machine.Network = []netip.Addr{netip.MustParseAddr("198.51.100.21")}, &plan.Network{MTU: 1400}
	}
	newer := choosePlan(6, 34, moved)
	newer.Envelope.Firstboot = "another"
	for want, to := range map[string]*plan.Opened{
		"<nil>":                choosePlan(6, 34, moved, func(p *plan.Plan) { p.Host.KeepSwap = true }),
		"only plan 5":          choosePlan(5, 34, moved),
		"another firstboot":    newer,
		"stays the same":       choosePlan(6, 34, func(p *plan.Plan) { p.Machine.Network = &plan.Network{MTU: 1400} }),
		"changes its releases": choosePlan(6, 35, moved),
		"changes its os":       choosePlan(6, 34, moved, func(p *plan.Plan) { p.Machine.OS = "debian" }),
		"its etcd's settings":  choosePlan(6, 34, moved, func(p *plan.Plan) { p.Units = []plan.Unit{{Name: plan.EtcdUnit, Content: "--bad"}} }),
		"changes its name":     choosePlan(6, 34, moved, func(p *plan.Plan) { p.Cluster.Name = "other" }),
	} {
		if got := fmt.Sprint(plan.CheckMove(choosePlan(5, 34), to, nil)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
