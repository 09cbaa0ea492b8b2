package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// This file keeps an etcd member under its quota. A database file only ever grows, so the
// members rewrite theirs, in turn, when it nears the limit, and lift the alarm once there is room.

const (
	defaultQuota  = 2 << 30
	quotaTimeout  = 3 * time.Second
	defragTimeout = 10 * time.Minute
)

// Defragmenter looks after one member.
type Defragmenter struct {
	// Etcd has the member as its only endpoint.
	Etcd *clientv3.Client
	// Others asks the other members' nodes. One that does not answer has the zero state.
	Others func(context.Context) []nodeapi.EtcdState
	// Free returns the bytes that are left on the member's disk.
	Free func() (uint64, error)

	last          atomic.Pointer[nodeapi.EtcdSpace]
	defragmenting atomic.Bool
	// mu is held for a round or a purge.
	mu sync.Mutex
	// tried is the revision at which the database was last rewritten.
	tried     int64
	notBefore time.Time
}

// Last is what the member tells the others. It does not call etcd.
func (d *Defragmenter) Last() (space nodeapi.EtcdSpace) {
	if last := d.last.Load(); last != nil {
		space = *last
	}
	space.Defragmenting = d.defragmenting.Load()
	return space
}

// Measure asks the member how full it is.
func (d *Defragmenter) Measure(ctx context.Context) (nodeapi.EtcdSpace, error) {
	space, _, err := d.measure(ctx)
	return space, err
}

// alarmText is how a member's status lists an alarm. The call that lists alarms needs quorum.
var alarmText = regexp.MustCompile(`(?:memberID:(\d+)\s+)?alarm:(\w+)`)

func (d *Defragmenter) measure(ctx context.Context) (space nodeapi.EtcdSpace, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	status, err := etcdserverpb.NewMaintenanceClient(d.Etcd.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return space, 0, err
	}
	space = nodeapi.EtcdSpace{Size: status.DbSize, InUse: status.DbSizeInUse, Quota: cmp.Or(status.DbSizeQuota, defaultQuota)}
	for _, text := range status.Errors {
		if match := alarmText.FindStringSubmatch(text); match != nil {
			id, _ := strconv.ParseUint(match[1], 10, 64) // zero means the whole cluster
			space.Alarms = append(space.Alarms, nodeapi.EtcdAlarm{Name: match[2], MemberID: id})
		}
	}
	d.last.Store(new(space))
	return space, status.Header.Revision, nil
}

func alarmed(s nodeapi.EtcdSpace) bool {
	return slices.ContainsFunc(s.Alarms, func(a nodeapi.EtcdAlarm) bool { return a.Name == nodeapi.AlarmNoSpace })
}

// roomy leaves a margin, so that the next few writes do not raise the alarm again. A quota below
// zero is none.
func roomy(s nodeapi.EtcdSpace) bool { return s.Quota <= 0 || s.Size < s.Quota/10*9 }

// worthRewriting reports whether the file is near the quota, and a tenth of that can be won.
func worthRewriting(s nodeapi.EtcdSpace) bool {
	return s.Quota > 0 && s.Size >= s.Quota/10*8 && s.Size-s.InUse >= s.Quota/10
}

// mayGo reports whether the member can stop serving for a while. Under the alarm nothing can be
// written anyway, so a member that is down is then no reason to wait.
func mayGo(own nodeapi.EtcdSpace, others []nodeapi.EtcdState) bool {
	return !slices.ContainsFunc(others, func(s nodeapi.EtcdState) bool {
		return s.Space.Defragmenting || !s.Quorum && !alarmed(own)
	})
}

// Round does what is due on a member that has quorum.
func (d *Defragmenter) Round(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	space, revision, err := d.measure(ctx)
	if err != nil {
		return err
	}
	// Under the alarm InUse says little, since the old revisions have yet to be dropped.
	due := worthRewriting(space) || alarmed(space) && !roomy(space) && revision != d.tried
	switch {
	case due && time.Now().After(d.notBefore):
		// The API server compacts otherwise, but it writes a key to do so.
		if err := d.defragment(ctx, space, revision, alarmed(space)); !errors.Is(err, errNotItsTurn) {
			return err
		}
	case alarmed(space) && roomy(space):
		return d.disarm(ctx, space)
	}
	return nil
}

// Purge compacts and rewrites the database, however full that is.
func (d *Defragmenter) Purge(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	space, revision, err := d.measure(ctx)
	if err != nil {
		return err
	}
	return d.defragment(ctx, space, revision, true)
}

var errNotItsTurn = nodeapi.Errorf(nodeapi.CodeNotYet, "another etcd member is down or busy")

// defragment says that it wants its turn before it asks the others, so of two that try at once, at
// least one hears of the other. A lock in etcd would not do: a full etcd takes no writes.
func (d *Defragmenter) defragment(ctx context.Context, space nodeapi.EtcdSpace, revision int64, compact bool) error {
	free, err := d.Free()
	if err != nil {
		return err
	}
	if need := uint64(space.InUse + space.InUse/10); free < need {
		return fmt.Errorf("its disk has %d MiB free, and rewriting the database needs %d MiB", free>>20, need>>20)
	}
	d.defragmenting.Store(true)
	defer d.defragmenting.Store(false)
	if !mayGo(space, d.Others(ctx)) {
		return errNotItsTurn
	}
	ctx, cancel := context.WithTimeout(ctx, defragTimeout)
	defer cancel()
	began := time.Now()
	// However it ends, the member serves for ten times as long before the next try.
	defer func() { d.notBefore = time.Now().Add(10 * time.Since(began)) }()
	if compact {
		if _, err := d.Etcd.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return fmt.Errorf("compacting: %w", err)
		}
	}
	if _, err := etcdserverpb.NewMaintenanceClient(d.Etcd.ActiveConnection()).Defragment(ctx, &etcdserverpb.DefragmentRequest{}); err != nil {
		return fmt.Errorf("defragmenting: %w", err)
	}
	d.tried = revision
	after, err := d.Measure(ctx)
	slog.Info("etcd: defragmented its member", "before", space.Size, "after", after.Size, "quota", space.Quota)
	return err
}

// disarm lifts the alarms of all members, since one that has left the cluster cannot lift its own.
func (d *Defragmenter) disarm(ctx context.Context, space nodeapi.EtcdSpace) error {
	if slices.ContainsFunc(d.Others(ctx), func(s nodeapi.EtcdState) bool { return s.Space.Defragmenting || s.Quorum && !roomy(s.Space) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	for _, alarm := range space.Alarms {
		if alarm.Name != nodeapi.AlarmNoSpace {
			continue
		}
		if _, err := d.Etcd.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: alarm.MemberID, Alarm: etcdserverpb.AlarmType_NOSPACE}); err != nil {
			return fmt.Errorf("lifting the alarm: %w", err)
		}
	}
	slog.Info("etcd: lifted the NOSPACE alarm, since there is room again")
	return nil
}
