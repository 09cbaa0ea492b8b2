// Package examine takes the measurements that `rekindle doctor` asks a node for. It leaves no change,
// runs no command of the caller's, and connects only to fixed ports.
package examine

import (
	"cmp"
	"context"
	"net/netip"
	"sync"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Examiner examines one node.
type Examiner struct {
	Plan *plan.Plan
	Dial nodeapi.DialFunc
	// Trouble returns a unit's own error, if it is failing.
	Trouble func(ctx context.Context, unit string) (string, bool)
	// AsPod lends the connections of a pod. It is nil if the pod network is the user's.
	AsPod  func(context.Context, func(nodeapi.DialFunc)) error
	Policy func() nodeapi.Policy
	// Etcd is set on an etcd node.
	Etcd func(context.Context) (nodeapi.EtcdSpace, error)

	mu      sync.Mutex
	callers map[string]netip.Addr
}

// Called notes the address from which another node has called. That is the only trace of a machine
// that has come up under another address than its declared one.
func (e *Examiner) Called(node string, from netip.Addr) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.callers == nil {
		e.callers = map[string]netip.Addr{}
	}
	e.callers[node] = from.Unmap()
}

func (e *Examiner) lastCalls(nodes []string) map[string]netip.Addr {
	e.mu.Lock()
	defer e.mu.Unlock()
	calls := map[string]netip.Addr{}
	for _, node := range nodes {
		if from, called := e.callers[node]; called {
			calls[node] = from
		}
	}
	return calls
}

// Examine answers a query. What cannot be measured is left out.
func (e *Examiner) Examine(ctx context.Context, query nodeapi.ExamineQuery) (nodeapi.Examination, error) {
	if err := cmp.Or(checkTargets(query.Targets), checkTraffic(query.Traffic)); err != nil {
		return nodeapi.Examination{}, &nodeapi.Error{Code: nodeapi.CodeInvalid, Message: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, nodeapi.ExamineTime)
	defer cancel()
	found := nodeapi.Examination{Callers: e.lastCalls(query.Missing), Paths: make([]nodeapi.Path, len(query.Targets))}
	var work sync.WaitGroup
	for i, target := range query.Targets {
		work.Go(func() { found.Paths[i] = e.path(ctx, target) })
	}
	if query.Traffic != nil {
		work.Go(func() { found.Traffic = e.traffic(ctx, *query.Traffic) })
	}
	if !query.PathsOnly {
		work.Go(func() { found.Listening = e.listening(ctx) })
		work.Go(func() { found.FailingUnits = e.failingUnits(ctx) })
		folders := []string{plan.StateDir, "/var/lib/kubelet", "/var/lib/containerd", e.Plan.Host.BinDir, "/run"}
		if e.Etcd != nil {
			folders = append([]string{plan.EtcdDir}, folders...)
			work.Go(func() { found.Etcd, _ = e.Etcd(ctx) }) // the node's status says why a member is silent
			work.Go(func() { found.Sync = syncTime(ctx, plan.EtcdDir) })
		}
		found.MachineID, found.Disks, found.Certificates = machineID("/etc/machine-id"), disks(folders), Certificates(e.Plan)
		found.Policy = e.Policy()
	}
	work.Wait()
	return found, nil
}

func (e *Examiner) failingUnits(ctx context.Context) []nodeapi.FailingUnit {
	var failing []nodeapi.FailingUnit
	for _, unit := range e.Plan.Units {
		if cause, fails := e.Trouble(ctx, unit.Name); fails {
			failing = append(failing, nodeapi.FailingUnit{Name: unit.Name, Error: cause})
		}
	}
	return failing
}
