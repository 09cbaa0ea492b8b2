// Package live holds values that one goroutine changes and others wait on.
package live

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"
)

// Signal wakes all who wait on it. The zero value is ready for use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes. Take it before reading what it guards.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Raise wakes the waiters.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Value raises its signal when it changes. What it holds must not be changed in place.
type Value[T any] struct {
	Signal
	guard sync.Mutex
	value T
}

// Get returns the value.
func (v *Value[T]) Get() T {
	v.guard.Lock()
	defer v.guard.Unlock()
	return v.value
}

// Set replaces the value.
func (v *Value[T]) Set(value T) {
	v.guard.Lock()
	defer v.guard.Unlock()
	if !reflect.DeepEqual(v.value, value) {
		v.value = value
		v.Raise()
	}
}

// Pause waits for the duration or for wake, which may be nil. It returns false once ctx is done.
func Pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// Backoff is the pause before another try, after failing for the given time: short while a change
// is likely soon, never above the limit, and spread so that nodes do not fall into step.
func Backoff(failing, limit time.Duration) time.Duration {
	return Jitter(min(limit, 100*time.Millisecond+failing/50))
}

// Jitter returns between three and five quarters of d.
func Jitter(d time.Duration) time.Duration {
	return d*3/4 + rand.N(d/2+1)
}

// Spread returns up to twice d, so that many nodes that start together arrive at an even rate.
func Spread(d time.Duration) time.Duration { return rand.N(2*d + 1) }
