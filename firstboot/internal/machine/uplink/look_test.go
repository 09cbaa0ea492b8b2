package uplink

import (
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// wire is a machine, which the test's thread is in, and a switch that is also its neighbour. Each has
// a network namespace of its own, with no way out.
type wire struct {
	t            *testing.T
	far          *netlink.Handle
	port, bridge netlink.Link
}

// newWire leaves the port with a carrier, and not forwarding.
func newWire(t *testing.T, own, neighbour string) wire {
	runtime.LockOSThread() // for good, so that the thread ends with the test
	outer, err := netns.New()
	if err != nil {
		t.Skip("making a network namespace needs root:", err)
	}
	defer outer.Close()
	w := wire{t: t}
	w.far, err = netlink.NewHandleAt(outer, unix.NETLINK_ROUTE)
	must.Do(err)
	t.Cleanup(w.far.Close)
	must.Do(unix.Unshare(unix.CLONE_NEWNET))
	must.Do(netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}, PeerName: "port", PeerNamespace: netlink.NsFd(outer)}))
	w.bridge = &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "switch"}}
	must.Do(w.far.LinkAdd(w.bridge))
	w.port, err = w.far.LinkByName("port")
	must.Do(err)
	must.Do(w.far.AddrAdd(w.bridge, address(t, neighbour)))
	must.Do(netlink.AddrAdd(w.link("eth0"), address(t, own)))
	must.Do(w.far.LinkSetARPOff(w.port)) // or it would answer for the bridge
	must.Do(w.far.LinkSetUp(w.bridge))
	must.Do(w.far.LinkSetUp(w.port))
	must.Do(netlink.LinkSetUp(w.link("eth0")))
	return w
}

func address(t *testing.T, prefix string) *netlink.Addr {
	addr, err := netlink.ParseAddr(prefix)
	must.Do(err)
	addr.Flags = unix.IFA_F_NODAD
	return addr
}

func (w wire) link(name string) netlink.Link {
	link, err := netlink.LinkByName(name)
	must.Do(err)
	return link
}

func (w wire) forward() { must.Do(w.far.LinkSetMaster(w.port, w.bridge)) }

func (w wire) sees(what, link string, peers []netip.Addr, holds func(Sight) bool) {
	w.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		sight, err := Look(w.link(link), peers)
		must.Do(err)
		if holds(sight) {
			return
		} else if time.Now().After(deadline) {
			w.t.Fatalf("it never sees %s: %+v", what, sight)
		}
	}
}

func heard(s Sight) bool { return s.Heard }

func asking(addr netip.Addr) func(Sight) bool {
	return func(s Sight) bool { return s.Carrier && !s.Heard && slices.Equal(s.Asked, []netip.Addr{addr}) }
}

func TestTheKernelTellsWhenAPortForwards(t *testing.T) {
	for name, row := range map[string]struct {
		own, neighbour string
		isPeer         bool
	}{
		"a gateway":               {"192.0.2.11/24", "192.0.2.1/24", false},
		"a gateway over IPv6":     {"2001:db8::11/64", "2001:db8::1/64", false},
		"a peer, with no gateway": {"192.0.2.11/24", "192.0.2.12/24", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWire(t, row.own, row.neighbour)
			neighbour, peers := netip.MustParsePrefix(row.neighbour).Addr(), []netip.Addr{netip.MustParseAddr("198.51.100.12")}
			if row.isPeer {
				peers = append(peers, neighbour)
			} else {
				must.Do(netlink.RouteAdd(&netlink.Route{LinkIndex: w.link("eth0").Attrs().Index, Gw: neighbour.AsSlice()}))
			}
			for range 100 {
				w.sees("a blocked port", "eth0", peers, asking(neighbour))
			}
			w.forward()
			w.sees("the answer", "eth0", peers, heard)

			must.Do(w.far.LinkSetNoMaster(w.port))
			must.Do(w.far.LinkSetDown(w.port))
			w.sees("the cable pulled", "eth0", peers, func(s Sight) bool { return !s.Carrier })
			must.Do(w.far.LinkSetUp(w.port))
			w.sees("the port blocked again", "eth0", peers, asking(neighbour))
		})
	}
}

func TestALoopbackAddressGoesByTheLinksWithAGateway(t *testing.T) {
	w := newWire(t, "192.0.2.11/24", "192.0.2.1/24")
	gateway := netip.MustParseAddr("192.0.2.1")
	must.Do(netlink.RouteAdd(&netlink.Route{LinkIndex: w.link("eth0").Attrs().Index, Gw: gateway.AsSlice()}))
	must.Do(netlink.LinkSetUp(w.link("lo")))
	w.sees("a blocked port", "lo", nil, asking(gateway))
	w.forward()
	w.sees("the answer", "lo", nil, heard)
}

func TestAFixedNeighbourProvesNothingAndStaysFixed(t *testing.T) {
	w := newWire(t, "192.0.2.11/24", "192.0.2.1/24")
	index, gateway := w.link("eth0").Attrs().Index, net.IPv4(192, 0, 2, 1)
	must.Do(netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: gateway}))
	must.Do(netlink.NeighSet(&netlink.Neigh{LinkIndex: index, IP: gateway, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}, State: netlink.NUD_PERMANENT}))
	w.sees("nobody to ask", "eth0", nil, func(s Sight) bool { return s.Carrier && !s.Heard && s.Asked == nil })
	if all, err := netlink.NeighList(index, netlink.FAMILY_V4); err != nil || len(all) != 1 || all[0].State != netlink.NUD_PERMANENT {
		t.Errorf("the neighbours are %+v, %v", all, err)
	}
}
