package agent

import (
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// longestHeadStart keeps a control plane that cannot start from holding up the others.
	longestHeadStart = 15 * time.Second
	// mostForOne is how many waiting nodes one API server may be left with. Their connections stay
	// where they were made, so more need all API servers from the start.
	mostForOne = 20
)

// A headStart lets one API server bring up a small new cluster before the others start. Several at
// once race to make the same few hundred objects, and on a shared host take each other's processor.
type headStart struct {
	self, first plan.Peer
	decided     bool
	// ends is zero if this node gives none.
	ends time.Time
}

// wait is called while this node's API server could start, and returns nil once it should.
func (h *headStart) wait(now time.Time, picture follow.Picture, nodes int, nodeIsUp bool) error {
	// A node remembers a cluster from the moment that it has seen one of its API servers ready.
	if !h.decided && h.self != h.first && picture.Lineage.Cluster == "" {
		h.ends = now.Add(longestHeadStart)
	}
	h.decided = true
	answers := slices.ContainsFunc(picture.Sources, func(s follow.Source) bool { return s.Peer == h.first && s.Error == "" })
	if !answers || nodes > mostForOne || nodeIsUp || !now.Before(h.ends) {
		h.ends = time.Time{}
		return nil
	}
	return steps.Wait(fmt.Sprintf("the end of the head start of %s, which lasts %s at most", h.first.Name, longestHeadStart), nil, "")
}
