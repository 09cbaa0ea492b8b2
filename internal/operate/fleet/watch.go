package fleet

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"
)

const (
	// A node that has yet to join is asked often, since somebody is waiting for it.
	pollJoining = 100 * time.Millisecond
	pollJoined  = time.Second
	// callSpacing slows the polls of a large cluster down, to about 500 a second in all.
	callSpacing = 2 * time.Millisecond
)

// Watch keeps asking the nodes, and yields the latest answer of each whenever one has come. Each
// node is asked at its own pace, so one that is off delays no other; the answers are therefore of
// different ages. It ends with the context.
func (f *Fleet) Watch(ctx context.Context, nodes []Node) iter.Seq[Answers] {
	return func(yield func(Answers) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var pollers sync.WaitGroup
		defer pollers.Wait()
		defer cancel()

		var mu sync.Mutex
		latest := make(Answers, len(nodes))
		for i, node := range nodes {
			latest[i] = Answer{Node: node, Reach: Asking}
		}
		news := make(chan struct{}, 1)
		least := callSpacing * time.Duration(len(nodes))
		for i, node := range nodes {
			pollers.Go(func() {
				for {
					answer := f.ask(ctx, node, false)
					if Ended(ctx) {
						return // our own deadline says nothing about the node
					}
					mu.Lock()
					latest[i] = answer
					mu.Unlock()
					select {
					case news <- struct{}{}:
					default:
					}
					pause := pollJoining
					if answer.Status.Joined {
						pause = pollJoined
					}
					if !Pause(ctx, max(pause, least)) {
						return
					}
				}
			})
		}
		for {
			select {
			case <-ctx.Done():
				return
			case <-news:
			}
			mu.Lock()
			answers := slices.Clone(latest)
			mu.Unlock()
			if !yield(answers) || !Pause(ctx, pollJoining/4+least/20) {
				return
			}
		}
	}
}

// Ended reports whether a context has ended. It also covers the moment between a deadline, which a
// dial obeys by itself, and the context saying so.
func Ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}

// Within bounds a wait by a user's timeout, of which zero means never. context.Cause says how it ended.
func Within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
}

// Pause waits between two tries, and reports whether the context still allows the next.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return !Ended(ctx)
	}
}
