package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	// manyNodes is the most that are all listed. Of more, the control plane, etcd and the exceptions are.
	manyNodes = 50
	// mostExceptions bounds the rows of workers, and the lines below the table.
	mostExceptions = 20
)

func (r Report) summarised() bool { return len(r.Nodes) > manyNodes && !r.Wide }

func (r Row) core() bool {
	return slices.Contains(r.Roles, pki.ControlPlane) || slices.Contains(r.Roles, pki.Etcd)
}

// exception says in what way a node is one, if it is.
func (r Row) exception() string {
	switch {
	case r.Reach == fleet.Asking:
		return ""
	case !r.Joined:
		return r.State()
	case len(r.Warnings) > 0:
		return "warns"
	case r.Keys != "":
		return "has other keys"
	case !r.plan().Trial.IsZero():
		return "tries a plan"
	case r.Differs:
		return "differs"
	}
	return ""
}

// shown returns the rows to list, and those to count instead. Each kind of exception gets a row before any gets a second.
func (r Report) shown(rows []Row) (listed, counted []Row) {
	if !r.summarised() {
		return rows, nil
	}
	earlier, turns := map[string]int{}, map[string]int{}
	var exceptions []string
	for _, row := range rows {
		if !row.core() && row.exception() != "" {
			turns[row.Name], exceptions = earlier[row.exception()], append(exceptions, row.Name)
			earlier[row.exception()]++
		}
	}
	slices.SortStableFunc(exceptions, func(a, b string) int { return turns[a] - turns[b] })
	exceptions = exceptions[:min(len(exceptions), mostExceptions)]
	for _, row := range rows {
		if row.core() || slices.Contains(exceptions, row.Name) {
			listed = append(listed, row)
		} else {
			counted = append(counted, row)
		}
	}
	return listed, counted
}

// countStates says how many rows are in each state, the commonest first.
func countStates(rows []Row) string {
	counts := map[string]int{}
	for _, row := range rows {
		counts[oneLine(row.State())]++
	}
	states := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	for i, state := range states {
		states[i] = fmt.Sprint(counts[state], " ", state)
	}
	return strings.Join(states, ", ")
}
