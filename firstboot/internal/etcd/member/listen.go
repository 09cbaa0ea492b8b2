package member

import (
	"context"
	"net/netip"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/uplink"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// How often the network is looked at: at first, by a blank node, and by one that holds data.
const (
	lookSoon   = 10 * time.Millisecond
	lookBlank  = 200 * time.Millisecond
	lookSeldom = 2 * time.Second
)

// Listen lets the time in which claims are awaited run only while the network works, until ctx is
// done. Silence on a port that does not forward yet says nothing about whether a cluster exists.
func (m *Member) Listen(ctx context.Context) {
	var proof uplink.Proof
	for began := time.Now(); ; {
		worked := proof.Holds()
		err := m.prove(&proof)
		m.deaf.Store(&err)
		pause := min(lookSoon+time.Since(began)/20, lookBlank)
		switch {
		case err != nil:
			m.node.Claims.Deafen()
		case !worked:
			m.node.Claims.Listen(time.Now())
			fallthrough
		case m.Last.Get().Holds != nodeapi.HoldsData:
			pause = lookBlank
		default:
			pause = lookSeldom
		}
		if !live.Pause(ctx, pause, nil) {
			return
		}
	}
}

func (m *Member) prove(proof *uplink.Proof) error {
	// A call proves the network also where the kernel learns no neighbours.
	called := m.called.Swap(false)
	link, err := host.LinkOf(m.node.Self.Address)
	if err != nil {
		*proof = uplink.Proof{}
		return err
	}
	sight := uplink.Carrier(link)
	if !proof.Holds() {
		var peers []netip.Addr
		for _, peer := range plan.MergePeers(m.node.Declared, m.world.Plan.Cluster.ControlPlanes) {
			if peer.Address != m.node.Self.Address {
				peers = append(peers, peer.Address)
			}
		}
		if sight, err = uplink.Look(link, peers); err != nil {
			return err
		}
	}
	sight.Heard = sight.Heard || called
	return proof.Update(time.Now(), sight)
}
