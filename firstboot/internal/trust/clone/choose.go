// Package clone gives a machine with a pool's config its name and addresses. The name comes from a
// MAC address, since clones of one template share their machine ID and all else on the disk.
package clone

import (
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Link is a link of the machine.
type Link struct {
	// MAC is that of the hardware under the link. It is zero if there is none, as for a tunnel.
	MAC [6]byte
	// Addresses are those that the machine can be reached at, the most lasting first.
	Addresses []netip.Addr
}

// Finding is who the machine is.
type Finding struct {
	plan.Clone
	// Placed is true if it has its addresses now, and they are in the ranges.
	Placed bool
	// Has are all of its addresses.
	Has []netip.Addr
}

// Choose takes an address in the ranges for each IP family, and the name from the link of the first.
// last is who the machine was before, and settles a choice between several.
//
// A machine that is not placed gets a name and addresses all the same, with which to say so: those
// from before while it only waits for its lease, and otherwise what it has.
func Choose(pool *plan.Pool, links []Link, last plan.Clone) Finding {
	found := Finding{Placed: true}
	for _, link := range links {
		found.Has = append(found.Has, link.Addresses...)
	}
	hardware := slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return l.MAC == [6]byte{} })
	var named Link
	for i, family := range pool.Families() {
		inFamily := func(a netip.Addr) bool { return a.Is4() == family.Is4() }
		inRange := func(a netip.Addr) bool { return inFamily(a) && pool.Contains(a) }
		link, address, ok := first(links, func(a netip.Addr) bool { return inRange(a) && slices.Contains(last.Addresses, a) })
		if !ok {
			link, address, ok = first(links, inRange)
		}
		if !ok {
			found.Placed = false
			if link, address, ok = first(hardware, inFamily); !ok {
				address = family
			}
		}
		if found.Addresses = append(found.Addresses, address); i == 0 {
			named = link
		}
	}
	if named.MAC == [6]byte{} && len(hardware) > 0 {
		named = hardware[0]
	}
	found.Name = plan.CloneName(pool.Name, named.MAC)
	if !found.Placed && awaitsLease(pool, hardware, last) {
		found.Clone = last
	}
	return found
}

func first(links []Link, fits func(netip.Addr) bool) (Link, netip.Addr, bool) {
	for _, link := range links {
		if i := slices.IndexFunc(link.Addresses, fits); i >= 0 {
			return link, link.Addresses[i], true
		}
	}
	return Link{}, netip.Addr{}, false
}

// awaitsLease reports whether the link that gave the machine its name is there, and has no address
// yet of some family.
func awaitsLease(pool *plan.Pool, links []Link, last plan.Clone) bool {
	own := slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return plan.CloneName(pool.Name, l.MAC) != last.Name })
	return len(own) > 0 && pool.Admits(last.Addresses) && slices.ContainsFunc(last.Addresses, func(before netip.Addr) bool {
		_, _, has := first(own, func(a netip.Addr) bool { return a.Is4() == before.Is4() })
		return !has
	})
}
