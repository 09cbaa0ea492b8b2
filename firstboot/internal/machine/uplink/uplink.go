// Package uplink tells when a machine's network really carries packets. An address is there long
// before that: while a cable is out, a bond negotiates or a switch port learns its spanning tree.
package uplink

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
)

// AloneAfter is how long a link with a carrier must be silent, with nobody to ask, to count as
// working. Classic spanning tree blocks a port for 30 seconds.
const AloneAfter = 45 * time.Second

const waitingFor = "a working network, on which a cluster that exists could be heard"

// Sight is one look at the link that has the node's address.
type Sight struct {
	Link    string
	Carrier bool
	// Heard is true if another machine's packet has come in since the link got its carrier.
	Heard bool
	// Asked are the gateways and peers on the link, which would answer.
	Asked []netip.Addr
}

// Proof remembers what has been seen of the link. The zero value has seen nothing.
type Proof struct {
	carrierSince time.Time
	works        bool
}

// Holds reports whether only the carrier is left to watch.
func (p *Proof) Holds() bool { return p.works }

// Update returns nil if the network works, and otherwise what is waited for. What was heard once
// counts until the carrier is lost, since the kernel forgets neighbours that have gone quiet.
func (p *Proof) Update(now time.Time, s Sight) error {
	if !s.Carrier {
		*p = Proof{}
		return steps.Wait(waitingFor, errors.New(s.Link+" has no carrier"), "check its cable, its switch port and any bond")
	}
	if p.carrierSince.IsZero() {
		p.carrierSince = now
	}
	p.works = p.works || s.Heard || len(s.Asked) == 0 && now.Sub(p.carrierSince) >= AloneAfter
	switch {
	case p.works:
		return nil
	case len(s.Asked) == 0:
		return steps.Wait(waitingFor, fmt.Errorf("nothing has been heard on %s, and it has no gateway to ask", s.Link),
			"it goes on after "+AloneAfter.String()+", or once any machine calls it, as `rekindle wait` does")
	}
	return steps.Wait(waitingFor, fmt.Errorf("nothing has been heard on %s, where it asks for %v", s.Link, s.Asked),
		"check the switch port, the VLAN and the gateway; it goes on once any machine calls it, as `rekindle wait` does")
}
