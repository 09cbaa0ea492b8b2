package live

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// Until waits for a condition, which it checks now and each time the signal is raised. It returns false
// if ctx ends first.
func (s *Signal) Until(ctx context.Context, holds func() bool) bool {
	for {
		changed := s.Next()
		if holds() {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
		}
	}
}

// Each calls a function now, and each time the signal is raised, until ctx is done.
func (s *Signal) Each(ctx context.Context, call func()) {
	s.Until(ctx, func() bool {
		call()
		return false
	})
}

// While does some work, and ends its context once a condition no longer holds.
func (s *Signal) While(ctx context.Context, holds func() bool, work func(context.Context)) {
	ctx, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		s.Until(ctx, func() bool { return !holds() })
		stop()
	})
	work(ctx)
}

// Streak tells a failure that lasts from one that a retry mends. The zero value is ready for use.
type Streak struct{ since time.Time }

// Warning notes how a try has ended. Once all tries have failed for as long as patience, it returns
// the text followed by the error, and otherwise nothing.
func (s *Streak) Warning(text string, err error, patience time.Duration) string {
	if err == nil {
		s.since = time.Time{}
		return ""
	}
	if s.since = cmp.Or(s.since, time.Now()); time.Since(s.since) < patience {
		return ""
	}
	return text + ": " + err.Error()
}
