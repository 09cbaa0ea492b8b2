package agent

import (
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestWhoGivesAHeadStart(t *testing.T) {
	first, second, began := plan.Peer{Name: "cp-1"}, plan.Peer{Name: "cp-2"}, time.Now()
	fresh := follow.Picture{Sources: []follow.Source{{Peer: first}, {Peer: second}}}
	known := follow.Picture{Memory: follow.Memory{Lineage: nodeapi.Lineage{Cluster: "a"}}, Sources: fresh.Sources}
	silent := follow.Picture{Sources: []follow.Source{{Peer: first, Error: "timeout"}, {Peer: second}}}
	type look struct {
		after        time.Duration
		picture      follow.Picture
		nodes        int
		ready, waits bool
	}
	waiting := look{picture: fresh, nodes: 5, waits: true}
	for name, row := range map[string]struct {
		self  plan.Peer
		looks []look
	}{
		"not the first itself":            {first, []look{{picture: fresh}}},
		"nobody in a cluster that exists": {second, []look{{picture: known}}},
		"nobody while many nodes wait":    {second, []look{waiting, {picture: fresh, nodes: mostForOne + 1}}},
		"until its own Node is Ready":     {second, []look{waiting, {picture: known, waits: true}, {picture: known, ready: true}}},
		"until the time is up":            {second, []look{waiting, {after: longestHeadStart, picture: fresh}}},
		"until the first is silent, once": {second, []look{waiting, {picture: silent}, {picture: fresh}}},
	} {
		h := headStart{self: row.self, first: first}
		for i, l := range row.looks {
			if err := h.wait(began.Add(l.after), l.picture, l.nodes, l.ready); (err != nil) != l.waits {
				t.Errorf("%s: look %d gave %v", name, i+1, err)
			}
		}
	}
}
