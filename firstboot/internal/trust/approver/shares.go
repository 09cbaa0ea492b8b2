package approver

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// patience is how long a control plane leaves a task to a colleague who does not get on with it.
const patience = 2 * time.Second

// ownerOf picks a control plane by a task's name. All that know the same ones pick alike, and when one
// goes, only its share changes hands.
func ownerOf(name, self string, colleagues []plan.Peer) string {
	names := []string{self}
	for _, colleague := range colleagues {
		names = append(names, colleague.Name)
	}
	rank := func(plane string) []byte {
		sum := sha256.Sum256([]byte(plane + " " + name))
		return sum[:]
	}
	return slices.MaxFunc(names, func(a, b string) int { return bytes.Compare(rank(a), rank(b)) })
}

// shares tells a colleague who has a long queue from one who is stuck, or cannot do a task. It only saves work:
// whatever it says, the API lets one verdict in. The zero value is ready for use.
type shares struct {
	mu sync.Mutex
	// left holds the tasks that are being left to a colleague.
	left map[task]leftTask
	// fronts holds how far each colleague has come.
	fronts map[string]front
}

type leftTask struct {
	owner string
	since time.Time
}

// front is the latest task that a colleague has done: when that came up, and when it was done.
type front struct{ cameUp, done time.Time }

// leave reports whether a task that is a colleague's should still be left to that one, who works in order.
func (s *shares) leave(t task, owner string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.left == nil {
		s.left, s.fronts = map[task]leftTask{}, map[string]front{}
	}
	if s.left[t].owner != owner {
		s.left[t] = leftTask{owner, now}
	}
	since, front := s.left[t].since, s.fronts[owner]
	queued := front.cameUp.Before(since) && now.Sub(front.done) < patience
	return queued || now.Sub(since) < patience
}

// taken notes that this control plane has done a task itself, which says nothing of its owner.
func (s *shares) taken(t task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.left, t)
}

// done notes that a task needs no more work.
func (s *shares) done(t task, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left, was := s.left[t]; was {
		delete(s.left, t)
		last := s.fronts[left.owner]
		if last.done = now; left.since.After(last.cameUp) {
			last.cameUp = left.since
		}
		s.fronts[left.owner] = last
	}
}
