// Package repair holds the operator's word for what no node can decide by itself: to remove a node,
// to reset one, and to recover a cluster. Each says what it will do and asks first, and can be
// repeated after an interruption.
package repair

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const retryPause = 250 * time.Millisecond

// Lock is what the lock file remembers of repairs. What it records is written at once.
type Lock interface {
	Epoch() int
	RecordEpoch(count int) error
	Tombstones() []plan.Tombstone
	RecordRemoval(name string, generation int) error
}

// Operator repairs one cluster.
type Operator struct {
	Fleet *fleet.Fleet
	Lock  Lock
	Keys  Keys
	// Progress gets the findings and the steps.
	Progress io.Writer
	// Confirm asks a question, and returns an error unless the answer is yes.
	Confirm func(question string) error
	// Timeout bounds each wait that follows the question; zero means never to give up.
	Timeout time.Duration
	// DeleteLocalData is the consent to lose pods without a controller, and volumes outside a node's disks.
	DeleteLocalData bool
	// Wipe has each machine that is removed erase its keys and data.
	Wipe bool
}

func (o *Operator) say(format string, args ...any) {
	fmt.Fprintf(o.Progress, format+"\n", args...)
}

// persist repeats a call that is safe to repeat, until it works, a node refuses it or time is up.
func (o *Operator) persist(ctx context.Context, doing string, call func(context.Context) error) error {
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	var last error
	for {
		err := call(ctx)
		if err == nil {
			return nil
		}
		if final(err) {
			return fmt.Errorf("%s: %w", doing, err)
		}
		if !fleet.Ended(ctx) || last == nil {
			if last == nil || last.Error() != err.Error() {
				o.say("%s: %v; trying again", doing, err)
			}
			last = err
		}
		if !fleet.Pause(ctx, retryPause) {
			return fmt.Errorf("%s: %w; the last error was: %w", doing, context.Cause(ctx), last)
		}
	}
}

// final reports whether a node gave an answer that asking again would not change.
func final(err error) bool {
	reported, ok := errors.AsType[*nodeapi.Error](err)
	return ok && reported.Code != nodeapi.CodeNotYet
}

// hand gives a tombstone to each of the nodes. One that misses it finds it in etcd.
func (o *Operator) hand(ctx context.Context, tombstone plan.Signed[plan.Tombstone], to []fleet.Node) {
	for _, node := range to {
		ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
		if err := o.Fleet.Client(node).Tombstone(ctx, tombstone); err != nil {
			o.say("warning: handing the tombstone to %v", fleet.Explain(node, err))
		}
		cancel()
	}
}
