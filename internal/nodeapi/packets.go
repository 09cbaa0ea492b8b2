package nodeapi

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// packetPatience lets TCP repeat a packet that was lost by chance, and follow a router's word that
// it is too large.
const packetPatience = 1500 * time.Millisecond

// packetSizes are the MTUs that links and tunnels tend to have. The last is above them all.
var packetSizes = []int{200, 576, 1000, 1200, 1280, 1350, 1400, 1420, 1440, 1450, 1460, 1480, 1492, 1500, 4000, 8950, 9000, 9400}

// PacketLoss is the largest size of IP packet that was seen to pass, and the next that was tried.
type PacketLoss struct {
	Passes  int `json:"passes"`
	Dropped int `json:"dropped"`
}

// FindPacketLoss reports whether the path to a node's API drops large packets without a word.
//
// It writes zeros, on which a TLS server hangs up at once, so silence means that they did not
// arrive. That needs no ICMP and no privilege, and meets the same clamping as the cluster's traffic.
func FindPacketLoss(ctx context.Context, dial DialFunc, address netip.Addr) (PacketLoss, bool) {
	last := len(packetSizes) - 1
	if !dropped(ctx, dial, address, packetSizes[last]) {
		return PacketLoss{}, false
	}
	lost := make([]bool, len(packetSizes))
	var probes sync.WaitGroup
	for i, size := range packetSizes {
		probes.Go(func() { lost[i] = dropped(ctx, dial, address, size) })
	}
	probes.Wait()
	// A machine that is merely slow loses the smallest too, or some and not others.
	first := slices.Index(lost, true)
	if first <= 0 || slices.Contains(lost[first:], false) || ctx.Err() != nil {
		return PacketLoss{}, false
	}
	return PacketLoss{Passes: packetSizes[first-1], Dropped: packetSizes[first]}, true
}

func dropped(ctx context.Context, dial DialFunc, address netip.Addr, size int) bool {
	ctx, cancel := context.WithTimeout(ctx, packetPatience)
	defer cancel()
	conn, err := dial(ctx, "tcp", netip.AddrPortFrom(address, plan.NodeAPIPort).String())
	if err != nil {
		return false
	}
	defer conn.Close()
	headers := 20 + 32 // IPv4, and TCP with timestamps
	if address.Is6() {
		headers += 20
	}
	if _, err = conn.Write(make([]byte, size-headers)); err == nil {
		err = conn.SetReadDeadline(time.Now().Add(packetPatience))
	}
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return errors.Is(err, os.ErrDeadlineExceeded)
}
