package member

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// probeTimeout bounds a call to the node's own etcd, whose client port hangs without quorum.
const probeTimeout = 1500 * time.Millisecond

// learnerTimeout is shorter, since a learner is promoted whether it serves or not.
const learnerTimeout = 400 * time.Millisecond

// maxAsidesADay keeps a failing disk from being filled with one damaged copy after another.
const maxAsidesADay = 3

var (
	damage    = regexp.MustCompile(`(?i)\bwal\b|walpb|crc mismatch|bbolt|invalid database|failed to open database|checksum|snapshot|corrupt|tocommit|out of range|unexpected EOF|freepages|cannot unmarshal|consistent.index`)
	notDamage = regexp.MustCompile(`(?i)no space left|read-only file system|permission denied|too many open files|cannot allocate|flag|invalid value|locked|downgrade|version`)
)

// isDamage tells data that etcd cannot open from faults that moving the data aside would not cure.
func isDamage(lastWords string) bool {
	return damage.MatchString(lastWords) && !notDamage.MatchString(lastWords)
}

// Local implements membership.World.
func (w *world) Local(ctx context.Context) membership.Local {
	unit, err := w.Units.State(ctx, plan.EtcdUnit)
	if err != nil {
		return membership.Local{Error: err.Error()}
	}
	var local membership.Local
	if unit.Running {
		local = w.probe(ctx)
	}
	switch {
	case local.Quorum:
		w.Units.Forget(plan.EtcdUnit)
	case unit.Crashed && !local.Running:
		failure := w.Units.Failure(ctx, plan.EtcdUnit)
		local.Error, local.CannotOpen = failure.String(), unit.Restarts >= 2 && isDamage(failure.Latest)
		if strings.Contains(failure.Latest, inconsistent) {
			doubt := w.witnesses.doubt(ctx, w.othersAgree)
			if local.CannotOpen = unit.Restarts >= 2 && doubt == nil; doubt != nil {
				local.Error += "; " + doubt.Error()
			}
		}
		if local.CannotOpen && w.setAsideSince(time.Now().Add(-24*time.Hour)) >= maxAsidesADay {
			local.CannotOpen = false
			local.Error += "; its data was moved aside several times today, so suspect the disk"
		}
		local.Removed = strings.Contains(failure.Latest, "permanently removed from the cluster")
	}
	return local
}

func (w *world) probe(ctx context.Context) membership.Local {
	// The metrics port answers without quorum, and refuses at once while etcd is still starting.
	var local membership.Local
	timeout := probeTimeout
	if !w.serving.Load() {
		var err error
		if local, err = w.scrape(ctx); err != nil {
			return membership.Local{}
		} else if local.Error != "" {
			return local
		} else if local.Learner {
			timeout = learnerTimeout
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := w.read(ctx, &local)
	w.serving.Store(err == nil)
	if err != nil {
		local.Running, local.Quorum, local.Error = true, false, "its member does not serve: "+err.Error()
	}
	return local
}

func (w *world) read(ctx context.Context, local *membership.Local) error {
	status, err := etcdserverpb.NewMaintenanceClient(w.client.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{}, waitForReady)
	if err != nil {
		return err
	}
	*local = membership.Local{
		Running: true, MemberID: status.Header.MemberId, Revision: status.Header.Revision,
		Learner: status.IsLearner, Leader: status.Leader == status.Header.MemberId, Error: strings.Join(status.Errors, "; "),
	}
	if status.IsLearner {
		return nil
	}
	if status.Leader == 0 {
		return errors.New("it has no leader")
	}
	list, err := w.client.MemberList(ctx)
	if err != nil {
		return err
	}
	// Read after the list: a removal stores its tombstone first, so a node that is shown a list
	// without itself is always refused too.
	if _, err := w.records.LearnTombstones(ctx); err != nil {
		return err
	}
	local.Quorum, local.Members = true, store.Members(list.Members)
	return nil
}

var metricsURL = "http://" + netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), plan.EtcdMetricsPort).String() + "/metrics"

// scrape sets Error if the metrics show that the client port would hang.
func (w *world) scrape(ctx context.Context) (local membership.Local, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, metricsURL, nil)
	if err != nil {
		return local, err
	}
	resp, err := w.metrics.Do(req)
	if err != nil {
		return local, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return local, fmt.Errorf("etcd's metrics answered %s", resp.Status)
	}
	local.Running = true
	hasLeader, empty := false, false
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		name, text, _ := strings.Cut(lines.Text(), " ")
		value, _ := strconv.ParseFloat(text, 64)
		switch id, isID := strings.CutPrefix(name, `etcd_server_id{server_id="`); {
		case isID:
			local.MemberID, _ = strconv.ParseUint(strings.TrimSuffix(id, `"}`), 16, 64)
		case name == "etcd_server_has_leader":
			hasLeader = value == 1
		case name == "etcd_server_proposals_applied_total":
			empty = value == 0
		case name == "etcd_server_is_learner":
			local.Learner = value == 1
		case name == "etcd_debugging_mvcc_current_revision":
			local.Revision = int64(value)
		}
	}
	if !hasLeader {
		local.Error = "its member has no leader"
	} else if empty {
		// It calls itself a learner a moment before it has all of the leader's snapshot.
		local.Learner, local.Error = false, "its member has yet to get the data from the leader"
	}
	return local, lines.Err()
}
