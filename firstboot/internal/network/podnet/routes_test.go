package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestFiveThousandRoutesInTheKernel(t *testing.T) {
	const nodes = 5000
	for name, filtered := range map[string]bool{"on the link": false, "in the tunnel": true} {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread() // for good, so that the thread ends with the test
			if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
				t.Skip("making a network namespace needs root:", err)
			}
			must.Do(netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}, PeerName: "peer"}))
			link := must.Get(netlink.LinkByName("eth0"))
			must.Do(errors.Join(netlink.AddrAdd(link, must.Get(netlink.ParseAddr("10.0.0.1/16"))), netlink.LinkSetUp(link), netlink.LinkSetUp(must.Get(netlink.LinkByName("peer")))))
			all := nodeapi.Sites{Digest: "first"}
			for i := range nodes {
				all.Set = append(all.Set, Site{
					Name: fmt.Sprint(i), Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(i / 250), byte(1 + i%250)})}, Filtered: filtered,
					Ranges: []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(128 + i/256), byte(i), 0}), 24)},
				})
			}
			var n Network
			keep := func(what string, want int) []netlink.Route {
				t.Helper()
				began := time.Now()
				must.Do(n.keepRoutes(link, 1450, all.Set[0], all))
				t.Logf("%s: %v", what, time.Since(began))
				routes := must.Get(netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: protocol}, netlink.RT_FILTER_PROTOCOL))
				if len(routes) != want {
					t.Fatalf("%s: %d routes, want %d", what, len(routes), want)
				}
				return routes
			}
			keep("at first", nodes-1)
			all.Set, all.Digest = all.Set[:nodes-1], "second"
			routes := keep("without a node", nodes-2)
			must.Do(netlink.RouteDel(&routes[0]))
			n.routedAt = n.routedAt.Add(-trustAtLength)
			keep("after a route was lost", nodes-2)
		})
	}
}
