package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Get asks every declared node and every clone once.
func Get(ctx context.Context, f *fleet.Fleet) Report {
	_ = f.FindClones(ctx) // a failure becomes a note
	answers := f.Survey(ctx, f.Members())
	report := New(f, answers)
	report.Rollout = LatestRollout(ctx, f, answers)
	return report
}

// Watch shows the cluster until done returns true or the context ends, and returns the last report.
func Watch(ctx context.Context, f *fleet.Fleet, display Display, done func(Report) bool) Report {
	defer display.Close()
	var unasked fleet.Answers
	for _, node := range f.Declared() {
		unasked = append(unasked, fleet.Answer{Node: node, Reach: fleet.Asking})
	}
	report := New(f, unasked)
	display.Show(report)
	rollouts := &rolloutWatch{fleet: f}
	watchMembers(ctx, f, func(answers fleet.Answers) bool {
		report = New(f, answers)
		report.Rollout = rollouts.latest(ctx, answers)
		display.Show(report)
		return !done(report)
	})
	report.Rollout = rollouts.last()
	return report
}

// Complete reports whether every node has answered or failed to.
func (r Report) Complete() bool {
	return !r.uncounted && !slices.ContainsFunc(r.Nodes, func(row Row) bool { return row.Reach == fleet.Asking })
}

// WaitJoined waits until every declared node has joined, and every clone that is there, of which
// there must be at least so many. If the context ends first, the error names the most fundamental
// wait, and the report has the rest.
func WaitJoined(ctx context.Context, f *fleet.Fleet, clones int, display Display) (Report, error) {
	var round Report
	enough := func(r Report) bool { return r.Joined && r.Clones() >= clones }
	last := Watch(ctx, f, display, func(r Report) bool {
		// The answers are of different ages, and a node may have gone since its last. Only one
		// round in which all have joined counts.
		if enough(r) {
			if fresh := Get(ctx, f); enough(fresh) || !fleet.Ended(ctx) {
				round = fresh
			}
		}
		return enough(round)
	})
	if enough(round) {
		return round, nil
	}
	if enough(last) && round.Nodes != nil {
		last = round // it is what kept us waiting
	}
	if len(last.waiting()) == 0 && f.Census.Err != nil {
		return last, fmt.Errorf("%w; %w", context.Cause(ctx), f.Census.Err)
	}
	if last.Joined && last.Clones() < clones {
		return last, fmt.Errorf("%w; %d of %d clones have joined", context.Cause(ctx), last.Clones(), clones)
	}
	return last, gaveUp(ctx, last.waiting())
}

// WaitAPI waits until an API server lets an administrator read from etcd.
func WaitAPI(ctx context.Context, f *fleet.Fleet, display Display) (Report, error) {
	served := false
	failures := map[string]error{}
	last := Watch(ctx, f, display, func(r Report) bool {
		for _, row := range r.Nodes {
			if row.Status == nil || !(fleet.Answer{Status: *row.Status}).Done(nodeapi.StepAPIServer) {
				continue
			}
			err := readAPI(ctx, f, row.Name)
			if served = err == nil; served {
				break
			}
			if !fleet.Ended(ctx) || failures[row.Name] == nil {
				failures[row.Name] = err
			}
		}
		return served
	})
	if served {
		return last, nil
	}
	planes := slices.DeleteFunc(slices.Clone(last.Nodes), func(row Row) bool { return !slices.Contains(row.Roles, pki.ControlPlane) })
	for i, row := range planes {
		if err := failures[row.Name]; err != nil && row.Reach == fleet.Answering {
			planes[i].Wait = nodeapi.Wait{
				For: "its API server to answer this computer", Error: err.Error(),
				Remedy: "check that its port is open from here",
			}
		}
	}
	return last, gaveUp(ctx, planes)
}

func readAPI(ctx context.Context, f *fleet.Fleet, name string) error {
	node, err := f.Node(name)
	if err != nil {
		return err
	}
	api, err := f.Kubernetes(node)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err = api.Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
	return err
}

// gaveUp names the node that the others most likely wait for: one that does not answer, or else
// one that the cluster rests on.
func gaveUp(ctx context.Context, waiting []Row) error {
	waiting = slices.DeleteFunc(waiting, func(row Row) bool { return row.Wait.For == "" })
	if len(waiting) == 0 {
		return fmt.Errorf("%w before every node had answered", context.Cause(ctx))
	}
	rank := func(row Row) int {
		n := 0
		if !slices.Contains(row.Roles, pki.Etcd) && !slices.Contains(row.Roles, pki.ControlPlane) {
			n += 2
		}
		if row.Reach == fleet.Answering {
			n++
		}
		return n
	}
	first := slices.MinFunc(waiting, func(a, b Row) int { return rank(a) - rank(b) })
	return fmt.Errorf("%w; %s is %s", context.Cause(ctx), first.Name, oneLine(first.Wait.String()))
}
