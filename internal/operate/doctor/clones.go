package doctor

import (
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// clones are warnings only, since the cluster waits for no clone that is denied or gone.
func clones(e Evidence) []finding {
	var found []finding
	note := func(kind Kind, name, text, remedy string) {
		found = append(found, finding{level: levelAside, Cause: Cause{Kind: kind, Warning: true, Nodes: []string{name}, Text: text, Remedy: remedy}})
	}
	for _, clone := range e.Status.Denied {
		note(KindCSR, clone.Name, fmt.Sprintf("the clone at %s is denied (%s): %s", clone.Address, clone.Reason, clone.Message),
			"put that right, and it asks again by itself; `rekindle logs "+clone.Address.String()+"` has its journal")
	}
	for _, answer := range e.Gone {
		note(KindOff, answer.Node.Name, "the clone is gone from its address", answer.Wait().Remedy)
	}
	return found
}

func present(a fleet.Answer) bool { return !a.Gone() }
