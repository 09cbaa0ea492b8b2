package metrics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Facts are what the metrics are made from.
type Facts struct {
	Status       nodeapi.Status
	Certificates []nodeapi.Certificate
	// Snapshots is nil on a node that takes none.
	Snapshots *plan.Snapshots
	// Rollout is empty unless the node is a control plane that knows of one.
	Rollout nodeapi.RolloutState
	// Policy is empty unless the node is to enforce some.
	Policy nodeapi.PolicyState
}

// A gauge has one label at most. Its values are Rekindle's own words and paths, which need no escaping beyond Go's.
type gauge struct {
	name, label, help string
	values            map[string]float64
}

func only(value float64) map[string]float64 { return map[string]float64{"": value} }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// oneOf is empty for the empty word.
func oneOf[T ~string](word T) map[string]float64 {
	if word == "" {
		return nil
	}
	return map[string]float64{string(word): 1}
}

func (f Facts) gauges() []gauge {
	s := f.Status
	failing, _ := s.Current()
	expiry, overdue := map[string]float64{}, map[string]float64{}
	for _, cert := range f.Certificates {
		expiry[cert.Path], overdue[cert.Path] = float64(cert.NotAfter.Unix()), float64(cert.Overdue.Unix())
	}
	all := []gauge{
		{"joined", "", "1 while every step of the node is done.", only(truth(s.Joined))},
		{"failing_step", "step", "The first step that is not done.", oneOf(failing.Name)},
		{"warnings", "", "How many warnings the node's status has.", only(float64(len(s.Warnings)))},
		{"etcd_role", "role", "What the node's etcd member is.", oneOf(etcdRole(s.Etcd))},
		{"plan_serial", "", "The serial of the plan that the node has kept.", only(float64(s.Plan.Good.Serial))},
		{"plan_on_trial", "", "1 while the node tries a new plan.", only(truth(!s.Plan.Trial.IsZero()))},
		{"rollout_state", "state", "The state of the latest rollout, on control planes.", oneOf(f.Rollout)},
		{"network_policy_state", "state", "Whether the node enforces NetworkPolicies, if there are any.", oneOf(f.Policy)},
		{"certificate_expiry_timestamp_seconds", "path", "When a certificate ends.", expiry},
		{"certificate_overdue_timestamp_seconds", "path", "When it should long have been replaced.", overdue},
	}
	if f.Snapshots == nil || s.Backups == nil {
		return all
	}
	// A backup that was never made is as old as the wait for it.
	age := func(taken time.Time) float64 {
		return max(0, s.Time.Sub(cmp.Or(taken, s.Started)).Round(time.Second).Seconds())
	}
	ages := map[string]float64{"node": age(s.Backups.OnDisk)}
	if s.Backups.Uploads {
		ages["bucket"] = age(s.Backups.InBucket)
	}
	return append(all,
		gauge{"backup_age_seconds", "place", "The age of the newest snapshot, or without one of firstboot's run.", ages},
		gauge{"backup_interval_seconds", "", "The time between snapshots.", only(f.Snapshots.Every.Seconds())})
}

func etcdRole(member *nodeapi.EtcdState) string {
	switch {
	case member == nil:
		return ""
	case member.Learner:
		return "learner"
	case !member.Quorum:
		return "none"
	case member.Leader:
		return "leader"
	}
	return "follower"
}

// Text returns the metrics in Prometheus' text format.
func (f Facts) Text() string {
	var text strings.Builder
	for _, g := range f.gauges() {
		if len(g.values) > 0 {
			fmt.Fprintf(&text, "# HELP rekindle_%s %s\n# TYPE rekindle_%[1]s gauge\n", g.name, g.help)
		}
		for _, word := range slices.Sorted(maps.Keys(g.values)) {
			label := ""
			if g.label != "" {
				label = fmt.Sprintf("{%s=%q}", g.label, word)
			}
			fmt.Fprintf(&text, "rekindle_%s%s %s\n", g.name, label, strconv.FormatFloat(g.values[word], 'f', -1, 64))
		}
	}
	return text.String()
}
