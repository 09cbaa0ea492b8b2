package netboot

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
)

// Anybody who reaches the server can name a MAC address in a URL, and a pod does so from its node's
// address. This file says whose word an arming is not bound on.

// exchangeLasts is how long after its DHCP request a machine may take to ask what it is to boot.
const exchangeLasts = 10 * time.Minute

type exchange struct {
	address netip.Addr
	at      time.Time
}

// exchanges holds the last DHCP request of each declared MAC address.
type exchanges struct {
	// watched is true if the server hears the machines' link.
	watched bool
	mu      sync.Mutex
	last    map[string]exchange
}

// Requested notes that a machine has asked its link for an address, in order to netboot.
func (s *Server) Requested(mac net.HardwareAddr, address netip.Addr) {
	if !s.Declared(mac) {
		return
	}
	s.exchanges.mu.Lock()
	defer s.exchanges.mu.Unlock()
	if s.exchanges.last == nil {
		s.exchanges.last = map[string]exchange{}
	}
	s.exchanges.last[mac.String()] = exchange{address, time.Now()}
}

func (s *Server) mayBoot(x *index, n *generator.IndexedNode, mac net.HardwareAddr, from netip.Addr) error {
	if other := x.byAddress[from]; other != "" && other != n.Name {
		return fmt.Errorf("that is the address of %s, whose pods could be asking; keep DHCP leases apart from the nodes' addresses", other)
	}
	for _, pool := range x.Pools {
		if slices.ContainsFunc(pool.Ranges, func(r netip.Prefix) bool { return r.Contains(from) }) && x.byAddress[from] == "" {
			return fmt.Errorf("that address is in the range of the pool %s, whose pods could be asking; give the machine a lease outside it", pool.Name)
		}
	}
	s.exchanges.mu.Lock()
	defer s.exchanges.mu.Unlock()
	if last := s.exchanges.last[mac.String()]; s.exchanges.watched && (last.address != from || time.Since(last.at) > exchangeLasts) {
		return fmt.Errorf("%s has not asked this link for that address in order to netboot", mac)
	}
	return nil
}
