package approver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	// The pause between looks is a tenth of the shortest forgetAfter, up to longestPause.
	longestPause = 30 * time.Second
	maxProbes    = 128
)

// enrolled returns the entries, sorted by name, and false before the first list has come.
func (a *approver) enrolled() ([]*store.Entry, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.SortedFunc(maps.Values(a.entries), func(x, y *store.Entry) int { return strings.Compare(x.Record.Name, y.Record.Name) }), a.entries != nil
}

// sweep forgets the clones that are gone, and those of a pool that was removed. It reads only the
// approver's own copies, and calls only clones that Kubernetes has lost.
func (a *approver) sweep(ctx context.Context) {
	var watched absences
	for last, pause := time.Now(), time.Second; live.Pause(ctx, pause, nil); {
		// More time than that has passed only if this machine stood still.
		step := min(time.Since(last), pause+presenceTimeout)
		last = time.Now()
		entries, _ := a.enrolled()
		pause = pauseFor(entries)
		if !a.Serving() || a.Nodes.Err() != nil {
			watched = absences{}
			continue
		}
		clones, heard := a.look(ctx, entries)
		gone := watched.advance(step, clones, heard)
		var errs []error
		for _, entry := range entries {
			_, removed := a.Records.Tombstones.Of(entry.Record.Owner())
			if entry.Record.Pool != nil && (removed || slices.Contains(gone, entry.Record.Name)) {
				if err := a.forget(ctx, entry, !removed); err != nil && !errors.Is(err, store.ErrOvertaken) && ctx.Err() == nil {
					errs = append(errs, err)
				}
			}
		}
		warning := ""
		if len(errs) > 0 {
			warning = "the approver cannot forget a clone that is gone: " + errs[0].Error()
		}
		a.Warn("forget", warning)
	}
}

func pauseFor(entries []*store.Entry) time.Duration {
	pause := longestPause
	for _, entry := range entries {
		if pool := entry.Record.Pool; pool != nil && pool.ForgetAfter > 0 {
			pause = min(pause, pool.ForgetAfter/10)
		}
	}
	return pause
}

// look returns the clones that can be forgotten, and whether any worker is heard from.
func (a *approver) look(ctx context.Context, entries []*store.Entry) ([]sighting, bool) {
	clones := make([]sighting, 0, len(entries))
	var heard atomic.Bool
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for _, entry := range entries {
		record := entry.Record
		reports := reporting(a.Nodes.Get(record.Name))
		if reports && !record.Has(pki.ControlPlane) && !record.Has(pki.Etcd) {
			heard.Store(true)
		}
		if record.Pool == nil || record.Pool.ForgetAfter == 0 {
			continue
		}
		clones = append(clones, sighting{name: record.Name, forgetAfter: record.Pool.ForgetAfter})
		if clone := &clones[len(clones)-1]; !reports {
			probes.Go(func() error {
				answers, _ := a.answers(ctx, record, nodeapi.VouchQuery{})
				if clone.silent = !answers; answers {
					heard.Store(true)
				}
				return nil
			})
		}
	}
	_ = probes.Wait() // none fails
	return clones, heard.Load()
}

// reporting is false once Kubernetes has stopped hearing from a kubelet. One that says "not ready" is alive.
func reporting(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
	})
}

// forget deletes the record last, since nothing else says that the Node is a clone's.
func (a *approver) forget(ctx context.Context, entry *store.Entry, onlyIfSilent bool) error {
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	name := entry.Record.Name
	// The Node is read first: should the name enrol again after its entry is read, the Node changes.
	node, err := a.API.Nodes.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		node = nil
	} else if err != nil {
		return fmt.Errorf("reading the Node %s: %w", name, err)
	}
	switch current, enrolled, err := a.Records.Entry(ctx, name); {
	case err != nil:
		return err
	case !enrolled, current.Enrolment != entry.Enrolment, onlyIfSilent && reporting(node):
		return store.ErrOvertaken
	}
	if node != nil {
		err := a.API.Nodes.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}})
		if apierrors.IsConflict(err) {
			return store.ErrOvertaken
		} else if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting the Node %s: %w", name, err)
		}
	}
	if err := a.Records.Forget(ctx, entry); err != nil {
		return err
	}
	slog.Info("forgot a clone", "node", name)
	return nil
}
