package fleet

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// progressEvery is how long a command may work on a large cluster without a word.
const progressEvery = 3 * time.Second

// Large reports whether there are more nodes than are called at once.
func (f *Fleet) Large() bool { return len(f.Nodes) > maxCalls }

// Each calls do for 0 to n-1, so many at once. what begins its lines to Progress, as in "Asked".
func (f *Fleet) Each(what string, n, atOnce int, do func(i int)) {
	count, stop := f.Count(what, n)
	defer stop()
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i := range n {
		calls.Go(func() error {
			defer count()
			do(i)
			return nil
		})
	}
	_ = calls.Wait() // none fails
}

// Count tells Progress how much of some work on a large cluster is done, until stop is called.
func (f *Fleet) Count(what string, n int) (count, stop func()) {
	var done atomic.Int64
	ended := make(chan struct{})
	var teller sync.WaitGroup
	if f.Progress != nil && f.Large() {
		teller.Go(func() {
			for tick := time.Tick(progressEvery); ; {
				select {
				case <-ended:
					return
				case <-tick:
					f.mu.Lock()
					fmt.Fprintf(f.Progress, "%s %d of %d nodes.\n", what, done.Load(), n)
					f.mu.Unlock()
				}
			}
		})
	}
	return func() { done.Add(1) }, func() {
		close(ended)
		teller.Wait()
	}
}
