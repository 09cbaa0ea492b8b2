package uplink

import (
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestWhatProvesTheNetwork(t *testing.T) {
	gateway := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	var (
		unplugged = Sight{Link: "eth0", Heard: true}
		alone     = Sight{Link: "eth0", Carrier: true}
		blocked   = Sight{Link: "eth0", Carrier: true, Asked: gateway}
		answered  = Sight{Link: "eth0", Carrier: true, Heard: true}
	)
	type look struct {
		at    time.Duration
		sight Sight
		waits string // empty if the network works
	}
	for name, looks := range map[string][]look{
		"an ordinary boot loses no time":     {{0, answered, ""}},
		"a silent gateway is waited for":     {{0, blocked, "192.0.2.1"}, {time.Hour, blocked, "192.0.2.1"}, {time.Hour, answered, ""}},
		"a forgotten neighbour still counts": {{0, answered, ""}, {time.Hour, blocked, ""}},
		"a lost carrier undoes the proof":    {{0, answered, ""}, {1, unplugged, "no carrier"}, {2, blocked, "192.0.2.1"}},
		"alone, it outwaits spanning tree":   {{0, alone, "no gateway"}, {31 * time.Second, alone, "no gateway"}, {AloneAfter, alone, ""}},
		"counting from the last carrier":     {{0, alone, "no gateway"}, {1, unplugged, "no carrier"}, {AloneAfter, alone, "no gateway"}, {2 * AloneAfter, alone, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			var proof Proof
			start := time.Now()
			for _, l := range looks {
				err := proof.Update(start.Add(l.at), l.sight)
				if (err == nil) != (l.waits == "") || err != nil && !strings.Contains(err.Error(), l.waits) {
					t.Fatalf("at %v it says %v, want %q", l.at, err, l.waits)
				}
			}
		})
	}
}
