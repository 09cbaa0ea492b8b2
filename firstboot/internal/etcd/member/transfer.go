package member

import (
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// stillFor is how long a learner's folder may stay as it is before its wait is shown with its error. It
// covers the time in which etcd opens a large database.
const stillFor = 30 * time.Second

// transfer watches a learner's folder grow.
type transfer struct {
	size uint64
	grew time.Time
}

// progress returns the wait of a learner that is getting its data. etcd's own words for that are errors.
func (t *transfer) progress(out membership.Outcome, now time.Time, size func() uint64) (nodeapi.Wait, bool) {
	if entry, _, _ := listing(out.Observation); !entry.Learner || !out.Self.Running && out.Self.Error != "" {
		*t = transfer{}
		return nodeapi.Wait{}, false
	}
	if bytes := size(); bytes > t.size {
		t.size, t.grew = bytes, now
	}
	wait := nodeapi.Wait{For: "etcd's data from the leader", Underway: true, Progress: fmt.Sprintf("%d MiB on its disk", t.size>>20)}
	return wait, now.Sub(t.grew) < stillFor
}
