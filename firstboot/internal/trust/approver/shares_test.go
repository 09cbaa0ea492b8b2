package approver

import (
	"fmt"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestEachControlPlaneOwnsAShare(t *testing.T) {
	three := []plan.Peer{{Name: "cp-1"}, {Name: "cp-2"}, {Name: "cp-3"}}
	counts := map[string]int{}
	for i := range 3000 {
		name := fmt.Sprint("csr-", i)
		owner := ownerOf(name, "cp-1", three)
		counts[owner]++
		if other := ownerOf(name, "cp-3", three[:2]); other != owner {
			t.Fatalf("cp-1 leaves %s to %s, and cp-3 to %s", name, owner, other)
		}
		if heir := ownerOf(name, "cp-1", three[:2]); heir == "cp-3" || owner != "cp-3" && heir != owner {
			t.Fatalf("without cp-3, %s goes from %s to %s", name, owner, heir)
		}
	}
	for _, plane := range three {
		if counts[plane.Name] < 900 {
			t.Errorf("the shares are %v", counts)
		}
	}
}

func TestATaskIsTakenOverOnlyFromAColleagueWhoDoesNotGetToIt(t *testing.T) {
	var s shares
	start := time.Now()
	at := func(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }
	csr := func(i int) task { return task{name: fmt.Sprint(i)} }
	for i := range 20 {
		s.leave(csr(i), "cp-2", at(float64(i)/1000))
	}
	for i := range 10 {
		if i != 4 {
			s.done(csr(i), at(float64(i)))
		}
	}
	if !s.leave(csr(15), "cp-2", at(10)) {
		t.Error("a task was taken from a colleague who is working through its queue")
	}
	if s.leave(csr(4), "cp-2", at(10)) {
		t.Error("a task that the colleague has passed over is still left to it")
	}
	s.taken(csr(14))
	s.done(csr(14), at(11))
	if s.leave(csr(15), "cp-2", at(11.5)) {
		t.Error("a task is still left to a colleague who has stopped")
	}
	if !s.leave(csr(20), "cp-2", at(12)) {
		t.Error("a new task was not left to its owner first")
	}
}
