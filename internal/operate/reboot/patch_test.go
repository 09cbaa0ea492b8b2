package reboot

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// patches gives a machine updates, and ends its patch at once, with a harm unless that is empty.
func (b *bench) patches(name, harm string, packages ...string) {
	m, routes := b.Machine(name), http.NewServeMux()
	routes.HandleFunc(string(nodeapi.RouteRollout), func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	routes.HandleFunc(string(nodeapi.RouteUpdates), func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(nodeapi.Updates{Packages: packages}) // the caller says so
	})
	routes.HandleFunc(string(nodeapi.RoutePatch), func(_ http.ResponseWriter, r *http.Request) {
		order, err := nodeapi.Read[nodeapi.PatchOrder](r.Body)
		if err != nil {
			b.t.Error(err)
		}
		b.Calls = append(b.Calls, fmt.Sprintf("%s override=%t turnOnly=%t", name, order.Override, order.TurnOnly))
		m.Status.Patch = nodeapi.Patch{ID: order.ID, Phase: nodeapi.PatchEnded, Error: harm, Harm: harm}
		if b.PatchStop = (nodeapi.PatchStop{}); harm != "" {
			b.PatchStop = nodeapi.PatchStop{Node: name, Harm: harm}
		}
	})
	m.Status.System, m.Routes = &nodeapi.System{}, routes
}

func TestPatchStopsAtHarmAndBeginsThereAgain(t *testing.T) {
	b := newBench(t, "cp-1", "w-1", "w-2", "w-3")
	b.patches("cp-1", "", "a 2")
	b.patches("w-1", "")
	b.patches("w-2", "its kubelet is gone", "a 2")
	b.patches("w-3", "", "a 2")
	_, err := b.Patch(b.ctx, nil, true)
	b.expect(err, "")
	b.expectSaid("cp-1: a 2", "w-1: up to date")

	report, err := b.Patch(b.ctx, nil, false)
	b.expect(err, "w-2: its kubelet is gone; not touched: w-3", "cp-1 override=false turnOnly=false", "w-2 override=false turnOnly=false")
	if got := fmt.Sprint(report.Nodes[0].Outcome, report.Nodes[1].Outcome, report.Nodes[2].Outcome, report.Nodes[3].Outcome); got != "patchedcurrentfailedpending" {
		t.Errorf("the outcomes are %s", got)
	}
	b.Change(func() { b.Calls = nil })
	const retried = "w-2 override=true turnOnly=false"
	_, err = b.Patch(b.ctx, nil, false)
	b.expect(err, "not touched: cp-1 and w-3", retried)
	for range 2 {
		_, err = b.Patch(b.ctx, b.Cluster.Fleet.Nodes[1:2], false)
		b.expect(err, "", retried, "w-1 override=true turnOnly=true")
	}
	b.expectSaid("warning: patching has stopped at w-2", "Let patching go on?")
}

func TestOnlyNamesOverruleAStop(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.patches("cp-1", "")
	b.patches("w-1", "", "a 2")
	b.Machine("w-1").Status.Patch.Harm, b.Machine("w-1").Status.System.RebootDue = "it was once broken", "an update is staged"
	b.PatchStop = nodeapi.PatchStop{Node: "w-3", Harm: "it has not come back from its turn"}
	_, err := b.Patch(b.ctx, nil, false)
	b.expect(err, "patching has stopped at w-3")
	b.expect(b.Reboot(b.ctx, nil, true), "a reboot brings an update into effect on w-1")
	b.expect(b.reboot("w-1"), "", "w-1 reboot")
	b.expectSaid("warning: patching has stopped at w-3")
}

func TestASilentNodeIsNotUpToDate(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.patches("cp-1", "")
	b.Machine("w-1").PowerOff()
	_, err := b.Patch(b.ctx, nil, false)
	b.expect(err, "not known to be up to date: w-1")
}
