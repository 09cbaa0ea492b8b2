package approver

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// A clone chooses its own name, and vouches for it. So that one machine cannot collect Nodes, an address
// holds one name: a new one takes the place of the last, and a Node whose name is not enrolled is deleted.

// newNameEvery covers the time until an enrolment shows in the entries, and its kubelet reports.
const newNameEvery = 15 * time.Second

// newcomer is the last new name that was granted at an address.
type newcomer struct {
	name string
	at   time.Time
}

// clearAddress forgets the clones that had the address of a new one, unless one of them still reports.
func (a *approver) clearAddress(ctx context.Context, clone plan.Record) error {
	address := clone.Addresses[0]
	taken := func(by string) error {
		return deny("AddressTaken", "the address", address.String(), "belongs to", by+", until that has stopped reporting")
	}
	entries, listed := a.enrolled()
	if !listed {
		return errors.New("the nodes' records have not been read yet")
	}
	for _, entry := range entries {
		if other := entry.Record; other.Pool != nil && other.Name != clone.Name && other.Addresses[0] == address {
			if rival := a.recentAt(address); rival == other.Name {
				return taken(rival)
			}
			if err := a.forget(ctx, entry, true); errors.Is(err, store.ErrOvertaken) {
				return taken(other.Name)
			} else if err != nil {
				return err
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := a.newcomers[address]; last.name != clone.Name && time.Since(last.at) < newNameEvery {
		return taken(last.name)
	}
	a.newcomers[address] = newcomer{clone.Name, time.Now()}
	return nil
}

func (a *approver) recentAt(address netip.Addr) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := a.newcomers[address]; time.Since(last.at) < newNameEvery {
		return last.name
	}
	return ""
}

// dropStray deletes the Node of a clone or a removed name that is not enrolled. Its kubelet's certificate is
// still valid, and a snapshot may bring it back.
func (a *approver) dropStray(ctx context.Context, name string) error {
	node := a.Nodes.Get(name)
	entries, _ := a.enrolled()
	_, removed := a.Records.Tombstones.Of(pki.Identity{Name: name})
	if node == nil || !removed && !slices.ContainsFunc(entries, func(e *store.Entry) bool { return e.Record.Pool != nil && plan.IsCloneOf(e.Record.Pool.Name, name) }) {
		return nil
	}
	if _, enrolled, err := a.Records.Entry(ctx, name); err != nil || enrolled {
		return err
	}
	return a.API.Nodes.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID}})
}
