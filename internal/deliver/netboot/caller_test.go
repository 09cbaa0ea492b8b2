package netboot

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestWhoMayTakeAnArming(t *testing.T) {
	s := &Server{Folder: newRoom(t, "").folder}
	x, mac := must.Get(s.Folder.index()), must.Get(net.ParseMAC(cp1MAC))
	n, lease := x.byName["cp-1"], netip.MustParseAddr("198.51.100.7")
	x.byAddress[netip.MustParseAddr("198.51.100.2")] = "w-9"
	x.Pools = append(x.Pools, generator.IndexedPool{})
	x.Pools[len(x.Pools)-1].Ranges = []netip.Prefix{netip.MustParsePrefix("198.51.100.128/25")}
	for from, allowed := range map[string]bool{n.Addresses[0].String(): true, lease.String(): true, "198.51.100.2": false, "198.51.100.130": false} {
		if err := s.mayBoot(x, n, mac, netip.MustParseAddr(from)); (err == nil) != allowed {
			t.Errorf("from %s: %v", from, err)
		}
	}
	s.exchanges.watched = true
	if s.mayBoot(x, n, mac, lease) == nil {
		t.Error("with PXE it needs no DHCP exchange")
	}
	s.Requested(mac, lease)
	if err := s.mayBoot(x, n, mac, lease); err != nil || s.mayBoot(x, n, mac, n.Addresses[0]) == nil {
		t.Errorf("the exchange does not decide which address may: %v", err)
	}
}

func TestAConfigThatWasTakenAndNotInstalledIsALeak(t *testing.T) {
	const ok = 200
	for name, row := range map[string]struct {
		then   func(r *room, job plan.Installation) (after time.Duration)
		leaked bool
	}{
		"it is installed": {func(r *room, job plan.Installation) time.Duration {
			r.machine(1).report(job.ReportURL, plan.InstallDone, "", ok)
			return 0
		}, false},
		"the install goes on": {func(*room, plan.Installation) time.Duration { return time.Minute }, false},
		"the arming runs out": {func(*room, plan.Installation) time.Duration { return 2 * time.Hour }, true},
		"it is armed anew":    {func(r *room, _ plan.Installation) time.Duration { r.arm("cp-1", time.Hour); return 0 }, true},
		"another installs it": {func(r *room, job plan.Installation) time.Duration {
			r.machine(1).report(job.ReportURL, plan.InstallFailed, "", ok)
			r.machine(2).report(r.machine(2).load("cp-1", cp1MAC).ReportURL, plan.InstallDone, "", ok)
			return 0
		}, true},
	} {
		r := newRoom(t, "")
		var log strings.Builder
		s, taken := &Server{Log: &log}, map[string]takenArming{}
		all := func() map[string]arming.Arming { return must.Get(r.folder.Armings.All()) }
		r.arm("cp-1", time.Hour)
		job := r.machine(1).load("cp-1", cp1MAC)
		s.noteLeaks(taken, all(), time.Now())
		later := time.Now().Add(row.then(r, job))
		s.noteLeaks(taken, all(), later)
		s.noteLeaks(taken, all(), later)
		if got := strings.Count(log.String(), "taken by 127.1.0.1, and no install"); (got == 1) != row.leaked || got > 1 {
			t.Errorf("%s: the log has %q", name, &log)
		}
	}
}
