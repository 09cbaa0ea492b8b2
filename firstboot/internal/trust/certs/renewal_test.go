package certs

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// node is one unit and its certificate. Times are counted from noon.
type node struct {
	t       *testing.T
	unit    string
	dir     string
	started time.Time
}

func (n *node) issue(at, lifetime time.Duration) {
	secrets, err := pki.NewSecrets("demo", noon)
	if err != nil {
		n.t.Fatal(err)
	}
	ca, err := secrets.KubernetesCA.Signer()
	if err != nil {
		n.t.Fatal(err)
	}
	pair, err := ca.Issue(pki.Subject{CommonName: "c"}, noon.Add(at), lifetime)
	if err != nil {
		n.t.Fatal(err)
	}
	path := filepath.Join(n.dir, "c.pem")
	if err := os.WriteFile(path, pair.PEM(), 0o600); err != nil {
		n.t.Fatal(err)
	}
	if err := os.Chtimes(path, time.Time{}, noon.Add(at)); err != nil {
		n.t.Fatal(err)
	}
}

// expect looks as a new process would, and wants a restart by some time, or with zero none.
func (n *node) expect(at, until time.Duration) {
	n.t.Helper()
	due, err := RenewalWatch{
		Uses: map[string]string{n.unit: filepath.Join(n.dir, "c.pem")}, StatePath: filepath.Join(n.dir, "state"),
		Started: func(context.Context, string) (time.Time, error) { return n.started, nil },
	}.Look(n.t.Context(), noon.Add(at))
	if err != nil || (due.Units != nil) != (until != 0) || until != 0 && !due.Until.Equal(noon.Add(until)) {
		n.t.Errorf("at %s, got %v, %v", at, due, err)
	}
}

func TestOnlyAProgramThatWouldReloadTooLateRestarts(t *testing.T) {
	const minute, day = time.Minute, 24 * time.Hour
	for name, story := range map[string]func(*node){
		"a long life": func(n *node) {
			n.issue(0, time.Hour)
			n.expect(minute, 0)
			n.issue(40*minute, time.Hour)
			n.expect(41*minute, 0)
			n.expect(50*minute, 0)
			n.issue(80*minute, time.Hour)
			n.expect(81*minute, 0)
		},
		"a short life": func(n *node) {
			n.issue(0, 4*minute)
			n.expect(minute, 0)
			n.issue(2*minute, 4*minute)
			n.expect(2*minute, 4*minute)
			n.expect(3*minute, 4*minute)
			n.started = noon.Add(3 * minute)
			n.expect(3*minute, 0)
		},
		"a long life that was renewed too late": func(n *node) {
			n.issue(0, day)
			n.expect(minute, 0)
			n.issue(2*day, day)
			n.expect(2*day, day)
		},
		"a file that was damaged for a while": func(n *node) {
			n.issue(0, 4*minute)
			n.expect(minute, 0)
			_ = os.Truncate(filepath.Join(n.dir, "c.pem"), 0)
			n.expect(minute, 0)
			n.issue(2*minute, 4*minute)
			n.expect(2*minute, 4*minute)
		},
		"a cold start after expiry": func(n *node) {
			n.issue(0, day)
			n.started = time.Time{}
			n.expect(9*day, 0)
			n.issue(9*day, day)
			n.started = noon.Add(9*day + time.Second)
			n.expect(9*day+minute, 0)
		},
		"years without a restart": func(n *node) {
			n.issue(0, 3650*day)
			n.expect(1050*day, 0)
			n.unit = plan.APIServerUnit
			n.expect(1000*day, 0)
			n.expect(1050*day, 1095*day+time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			story(&node{t: t, unit: plan.SchedulerUnit, dir: t.TempDir(), started: noon.Add(time.Second)})
		})
	}
}

func TestWhenAControlPlaneMayRestart(t *testing.T) {
	window := Window{From: noon, Until: noon.Add(100 * time.Second)}
	for name, row := range map[string]struct {
		company Company
		lock    LockState
		// first is the first second at which it may.
		first int
	}{
		"its lock":                         {Company{Others: 2, Ready: 2}, LockHeld, 0},
		"its lock, with one down":          {Company{Others: 2, Ready: 1}, LockHeld, 0},
		"its lock, alone":                  {Company{}, LockHeld, 0},
		"its lock, as the last one ready":  {Company{Others: 2}, LockHeld, 90},
		"behind another renewal":           {Company{Others: 2, Ready: 2}, LockComing, 90},
		"no lock, as the first":            {Company{Others: 2, Ready: 2}, LockBlocked, 51},
		"no lock, as the third":            {Company{Rank: 2, Others: 2, Ready: 2}, LockBlocked, 77},
		"no lock, while another restarts":  {Company{Others: 2, Ready: 1}, LockBlocked, 90},
		"no lock, and nobody else in view": {Company{Others: 2}, LockBlocked, 90},
	} {
		for second := range 120 {
			if got := MayRestart(window, row.company, row.lock, noon.Add(time.Duration(second)*time.Second)); got != (second >= row.first) {
				t.Errorf("%s: at %d s it says %t", name, second, got)
				break
			}
		}
	}
	if late := (Window{From: noon, Until: noon.Add(-time.Hour)}); !MayRestart(late, Company{Others: 2}, LockBlocked, noon) {
		t.Error("it waits with a certificate that has expired")
	}
}
