package plan

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestAWindowFollowsTheClockOnTheWall(t *testing.T) {
	w := Window{Days: []time.Weekday{time.Saturday}, Opens: 22 * time.Hour, Closes: 28 * time.Hour, Zone: "Europe/Berlin"}
	// Berlin's clocks go forward in the night before 28 March 2027.
	for now, want := range map[string]time.Duration{
		"2027-03-20T20:59:00Z": 0, "2027-03-20T21:00:00Z": 6 * time.Hour, "2027-03-21T02:59:00Z": 6 * time.Hour, "2027-03-21T03:00:00Z": 0,
		"2027-03-21T21:30:00Z": 0, "2027-03-28T01:59:00Z": 5 * time.Hour, "2027-03-28T02:00:00Z": 0,
	} {
		if opened, closes, err := w.At(must.Get(time.Parse(time.RFC3339, now))); err != nil || closes.Sub(opened) != want {
			t.Errorf("at %s it is open from %s to %s (%v); want %s", now, opened, closes, err, want)
		}
	}
}

func TestSettingsNeedNoReimage(t *testing.T) {
	from := &Plan{Machine: Machine{Network: &Network{}}}
	to := &Plan{Machine: Machine{
		SSHKeys: []string{"key"}, NTP: []string{"time.test"}, ImageUnits: []Unit{{Name: "a.service"}}, Network: &Network{DNS: []netip.Addr{netip.IPv6Loopback()}},
	}}
	if change := Compare(from, to, false); change.Reimage != nil || !change.Drain || len(to.Machine.Network.DNS) != 1 {
		t.Errorf("the change is %+v", change)
	}
	from.Migrated = true
	if change := Compare(from, to, false); !slices.Contains(change.Reimage, "sshKeys") {
		t.Errorf("the firstboot of format 1 would refuse %+v", change)
	}
}
