package status

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// censusPause is how often a watch asks which clones there are.
const censusPause = 500 * time.Millisecond

// Clones returns how many clones have joined.
func (r Report) Clones() int {
	return len(slices.DeleteFunc(slices.Clone(r.Nodes), func(row Row) bool { return row.Pool == "" || !row.Joined }))
}

// tally is the last line of the table.
func (r Report) tally() string {
	gone := len(slices.DeleteFunc(slices.Clone(r.Nodes), func(row Row) bool { return !row.Gone }))
	there := len(r.Nodes) - gone
	line := fmt.Sprintf("%s: %d of %d nodes joined", r.Cluster, there-len(r.waiting()), there)
	switch gone {
	case 0:
		return line
	case 1:
		return line + ", and 1 clone is gone"
	}
	return fmt.Sprintf("%s, and %d clones are gone", line, gone)
}

func denial(clone nodeapi.DeniedClone) string {
	return oneLine(fmt.Sprintf("%s at %s: its CSR was denied (%s): %s", clone.Name, clone.Address, clone.Reason, clone.Message))
}

// poolNotes says what the rows cannot, since only enrolled clones have one.
func poolNotes(f *fleet.Fleet) []string {
	var notes []string
	if f.Census.Err != nil {
		// The cause is in the control planes' own rows, and changes with each try.
		notes = append(notes, "clones may be missing here, since no control-plane node can list them")
	}
	for _, pool := range f.Pools {
		if pool.Undeclared {
			notes = append(notes, fmt.Sprintf("the pool %s has left the cluster file, and its config still works; run `rekindle remove %[1]s`", pool))
		}
	}
	return notes
}

// watchMembers calls seen with the answers of the declared nodes and the clones, until it returns
// false or the context ends. It starts afresh whenever the control plane lists other clones.
func watchMembers(ctx context.Context, f *fleet.Fleet, seen func(fleet.Answers) bool) {
	var last fleet.Answers
	for again := true; again && !fleet.Ended(ctx); {
		round, end := context.WithCancel(ctx)
		census, planes := f.Census, f.With(pki.ControlPlane)
		watched := census
		var counting sync.WaitGroup
		if len(f.Pools) > 0 {
			counting.Go(func() {
				defer end()
				census = nextCensus(round, f, planes, census)
			})
		}
		for answers := range f.Watch(round, f.Members()) {
			for i, answer := range answers {
				if answer.Reach == fleet.Asking {
					if before := last.Of(answer.Node); before.Node.Peer() == answer.Node.Peer() {
						answers[i] = before
					}
				}
			}
			f.Census = watched // seen may have taken its own, and only a change from this one ends the round
			if last, again = answers, seen(answers); !again {
				break
			}
		}
		end()
		counting.Wait()
		if again {
			f.Adopt(census)
		}
	}
}

// nextCensus returns the first that differs from the one before, or that one if the context ends.
func nextCensus(ctx context.Context, f *fleet.Fleet, planes []fleet.Node, before fleet.Census) fleet.Census {
	for !before.Taken || fleet.Pause(ctx, censusPause) {
		next := f.TakeCensus(ctx, planes)
		if fleet.Ended(ctx) {
			break
		}
		if !before.Taken || (next.Err == nil) != (before.Err == nil) || !reflect.DeepEqual(next.Clones, before.Clones) {
			return next
		}
	}
	return before
}
