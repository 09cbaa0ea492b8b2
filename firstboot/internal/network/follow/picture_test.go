package follow

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func view(cluster string, epoch int, ready bool) nodeapi.View {
	return nodeapi.View{Lineage: nodeapi.Lineage{Cluster: cluster, Epoch: epoch}, Ready: ready}
}

func source(n byte, view nodeapi.View, err string) Source {
	return Source{Peer: plan.Peer{Address: netip.AddrFrom4([4]byte{192, 0, 2, n})}, View: view, Error: err}
}

func TestWhichClusterANodeFollows(t *testing.T) {
	ours := view("ours", 1, true)
	for name, row := range map[string]struct {
		oursLives bool
		heard     nodeapi.View
		want      string
	}{
		"a higher epoch, even unready":       {true, view("new", 2, false), "new"},
		"never a lower epoch":                {false, view("old", 0, true), "ours"},
		"not a rival while ours lives":       {true, view("rival", 1, true), "ours"},
		"a successor when ours is gone":      {false, view("next", 1, true), "next"},
		"not a successor that is not served": {false, view("next", 1, false), "ours"},
	} {
		p := Picture{Memory: Memory{Lineage: ours.Lineage}}
		if row.oursLives {
			p.Sources = []Source{source(1, ours, "")}
		}
		if got := p.learn(row.heard).Lineage.Cluster; got != row.want {
			t.Errorf("%s: it follows %q", name, got)
		}
	}
}

func TestAnOlderEpochIsNoBackendEvenWhenSilent(t *testing.T) {
	p := Picture{Memory: Memory{Lineage: view("ours", 1, true).Lineage}, Sources: []Source{
		source(1, view("ours", 1, true), ""), source(2, view("ours", 1, true), "refused"), source(3, view("ours", 1, false), ""),
		source(4, view("old", 0, true), ""), source(5, view("old", 0, true), "refused"), source(6, nodeapi.View{}, ""),
	}}
	if got := fmt.Sprint(p.backends()); got != "{[192.0.2.1:6443] [192.0.2.2:6443] [192.0.2.3:6443] 0s}" {
		t.Error(got)
	}
}

func TestClaimsStayNearTwentyASecond(t *testing.T) {
	for _, nodes := range []int{5, 50, 500, 5000} {
		if rate := float64(nodes) * float64(time.Second) / float64(ClaimEvery(nodes)); rate < 20 || rate > 40 {
			t.Errorf("%d nodes claim %.0f times a second", nodes, rate)
		}
	}
}

func TestABootingNodeAsksItsOwnClusterBeforeItFollowsAnother(t *testing.T) {
	stray := view("stray", 0, true)
	for name, row := range map[string]struct{ remembers, ownSays, want string }{
		"its own has not been asked": {"ours", untried, "ours"},
		"its own is gone":            {"ours", "refused", "stray"},
		"it has none":                {"", untried, "stray"},
	} {
		p := Picture{
			Memory:  Memory{Lineage: nodeapi.Lineage{Cluster: row.remembers}},
			Sources: []Source{source(1, stray, ""), source(2, nodeapi.View{}, row.ownSays)},
		}
		if got := p.learn(stray).Lineage.Cluster; got != row.want {
			t.Errorf("%s: it follows %q", name, got)
		}
	}
}

func TestAnAPIServerOlderThanTheKubeletIsTheLastResort(t *testing.T) {
	running := func(minor, patch int) nodeapi.View {
		v := view("ours", 1, true)
		v.Version = plan.Version{Major: 1, Minor: minor, Patch: patch}
		return v
	}
	p := Picture{Memory: Memory{Lineage: running(0, 0).Lineage}, Kubelet: plan.Version{Major: 1, Minor: 34, Patch: 3}, Sources: []Source{
		source(1, running(34, 0), ""), source(2, running(35, 0), ""), source(3, view("ours", 1, true), ""),
		source(4, running(33, 9), ""), source(5, running(33, 9), "refused"),
	}}
	if got := fmt.Sprint(p.backends()); got != "{[192.0.2.1:6443 192.0.2.2:6443 192.0.2.3:6443] [] [192.0.2.4:6443 192.0.2.5:6443] 0s}" {
		t.Error(got)
	}
}
