package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Owner returns the name of the node's identity and plan: its own, or for a clone its pool's.
func (n Node) Owner() string { return cmp.Or(n.Pool, n.Name) }

// Gone reports whether the answer is that of a clone which is no longer at its address. That is no
// fault: clones come and go.
func (a Answer) Gone() bool {
	return a.Node.Pool != "" && slices.Contains([]Reach{Off, Foreign, Misplaced}, a.Reach)
}

// Census is what a control plane knows of the clones, which no file lists.
type Census struct {
	nodeapi.Clones
	// Taken is false until a control plane has been asked, and Err is why none could say.
	Taken bool
	Err   error
}

// Members returns the nodes of the cluster file, and then the clones that were found.
func (f *Fleet) Members() []Node {
	return f.Where(func(n Node) bool { return !n.Undeclared })
}

// Clones returns the clones that were found of one pool.
func (f *Fleet) Clones(pool string) []Node {
	return f.Where(func(n Node) bool { return n.Pool == pool })
}

// Pool finds a pool by its name, in any letter case.
func (f *Fleet) Pool(name string) (Node, bool) {
	i := slices.IndexFunc(f.Pools, func(pool Node) bool { return strings.EqualFold(pool.Name, name) })
	if i < 0 {
		return Node{}, false
	}
	return f.Pools[i], true
}

// FindClones puts the enrolled clones among Nodes, in place of those found before. Nothing else may
// use Nodes meanwhile. A cluster without pools is not asked.
func (f *Fleet) FindClones(ctx context.Context) error {
	f.Adopt(f.TakeCensus(ctx, f.With(pki.ControlPlane)))
	return f.Census.Err
}

// TakeCensus asks control planes side by side, and takes the first answer that is up to date.
func (f *Fleet) TakeCensus(ctx context.Context, planes []Node) Census {
	if len(f.Pools) == 0 {
		return Census{Taken: true}
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	answers := make(chan Census, len(planes))
	for _, plane := range planes {
		go func() {
			clones, err := f.Client(plane).Clones(ctx)
			if err != nil {
				err = fmt.Errorf("no control-plane node can list the clones: %s: %w", plane, err)
			}
			answers <- Census{Clones: clones, Taken: true, Err: err}
		}()
	}
	best := Census{Taken: true, Err: errors.New("there is no control-plane node to list the clones")}
	for range planes {
		if answer := <-answers; answer.Err == nil && !answer.Stale {
			return answer
		} else if answer.Err == nil || best.Err != nil {
			best = answer
		}
	}
	return best
}

// Adopt is the part of FindClones that changes the fleet. If the census failed, the clones that were
// found before stay.
func (f *Fleet) Adopt(census Census) {
	if f.Census = census; census.Err != nil {
		return
	}
	f.Nodes = f.Where(func(n Node) bool { return n.Pool == "" })
	for _, clone := range census.Enrolled {
		id := clone.Pool
		id.Name = clone.Name
		f.Nodes = append(f.Nodes, Node{Identity: id, Address: clone.Address, Pool: clone.Pool.Name, ForgetAfter: clone.ForgetAfter})
	}
}

// Find is Node for clones too. A clone is also found by its address, which needs no control plane
// and works for one that has not enrolled.
func (f *Fleet) Find(ctx context.Context, name string) (Node, error) {
	node, err := f.Node(name)
	if err == nil || len(f.Pools) == 0 {
		return node, err
	}
	if address, err := netip.ParseAddr(name); err == nil {
		return f.cloneAt(ctx, address)
	}
	failure := f.FindClones(ctx)
	if pool, isPool := f.Pool(name); isPool && len(f.Clones(pool.Name)) > 0 {
		return Node{}, fmt.Errorf("%s is a pool; name one of its clones: %s", pool, Names(f.Clones(pool.Name)))
	} else if isPool {
		return Node{}, cmp.Or(failure, fmt.Errorf("%s is a pool, and none of its clones has enrolled", pool))
	}
	if node, err = f.Node(name); err == nil || !f.CouldBeClone(name) {
		return node, err
	}
	return Node{}, fmt.Errorf("%w; to reach the machine all the same, give its address instead of its name",
		cmp.Or(failure, fmt.Errorf("no clone has enrolled as %s, or it was forgotten", name)))
}

// CouldBeClone reports whether a name is one that a clone of some pool can have.
func (f *Fleet) CouldBeClone(name string) bool {
	return slices.ContainsFunc(f.Pools, func(pool Node) bool { return plan.IsCloneOf(pool.Name, strings.ToLower(name)) })
}

func (f *Fleet) cloneAt(ctx context.Context, address netip.Addr) (Node, error) {
	answer := f.ask(ctx, Node{Address: address}, false)
	switch status := answer.Status; {
	case answer.Err != nil:
		return Node{}, Explain(answer.Node, answer.Err)
	case !plan.IsCloneOf(status.Pool, status.Name):
		return Node{}, fmt.Errorf("the machine at %s is no clone; give its name, %q", address, status.Name)
	}
	node := Node{Identity: answer.Status.Identity, Address: address, Pool: answer.Status.Pool}
	if !slices.ContainsFunc(f.Nodes, func(n Node) bool { return n.Name == node.Name }) {
		f.Nodes = append(f.Nodes, node)
	}
	return node, nil
}

// goneWait says what becomes of a clone that is gone.
func goneWait(node Node, err error) nodeapi.Wait {
	wait := nodeapi.Wait{For: "the clone to come back", Error: err.Error(), Remedy: "if it is gone for good, run `rekindle remove " + node.Name + "`"}
	if node.ForgetAfter > 0 {
		wait.Remedy = fmt.Sprintf("it is forgotten once it has been gone for %s", node.ForgetAfter)
	}
	return wait
}
