package scenario

import (
	"context"
	"sync"
	"time"
)

const (
	callerPause   = 100 * time.Millisecond
	callerTimeout = 3 * time.Second
)

// A Caller uses the API without a break, as a client would, and measures for how long it could not.
type Caller struct {
	logf    func(format string, args ...any)
	mu      sync.Mutex
	served  time.Time
	longest time.Duration
}

// KeepCalling makes a call ten times a second until the test ends. One that hangs holds up no other.
func (c *Cluster) KeepCalling(call Condition) *Caller {
	caller := &Caller{logf: c.Logf, served: time.Now()}
	var running sync.WaitGroup
	ctx := c.T.Context()
	running.Go(func() {
		for tick := time.Tick(callerPause); ctx.Err() == nil; <-tick {
			running.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, callerTimeout)
				defer cancel()
				if call(ctx) == nil {
					caller.mu.Lock()
					defer caller.mu.Unlock()
					caller.longest, caller.served = max(caller.longest, time.Since(caller.served)), time.Now()
				}
			})
		}
	})
	c.T.Cleanup(running.Wait)
	return caller
}

// Gap returns the longest time without an answer since the last call of Gap.
func (c *Caller) Gap() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	gap := max(c.longest, time.Since(c.served))
	c.longest = 0
	c.logf("the longest time without an answer was %.1f s", gap.Seconds())
	return gap
}
