// Package podnet is the built-in pod network: a bridge on each node, and a route to every other
// node's pod range, direct on the same link, and through VXLAN otherwise or on a cloud.
package podnet

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	bridgeName  = "rekindle0"
	vxlanName   = "rekindle-vx"
	networkName = "rekindle"
	podLink     = "eth0"
	// leasesDir is under /run, since no pod outlives a boot and a power cut would leak its lease.
	leasesDir = "/run/cni/networks"
)

// Site is a node as the pod network sees it.
type Site = nodeapi.Site

// addressOf returns a site's address in another's family.
func addressOf(s Site, like netip.Addr) (netip.Addr, bool) {
	for _, address := range s.Addresses {
		if address.Is4() == like.Is4() {
			return address, true
		}
	}
	return netip.Addr{}, false
}

// Network is this node's part of the pod network.
type Network struct {
	// Cluster is the pod ranges of the whole cluster.
	Cluster []netip.Prefix
	// BinDir holds ctr.
	BinDir string
	// table masquerades, and the other two guard the tunnel.
	table, tunnelIn, tunnelOut host.Table
	// routed is what the kernel's routes were last seen to fit, and routedAt is when.
	routed   routed
	routedAt time.Time
	// tunnelled are those of the paths that go through VXLAN.
	tunnelled []path
}

// Ensure sets up the bridge's config, masquerading and the routes.
func (n *Network) Ensure(ctx context.Context, self Site, all nodeapi.Sites) error {
	link, err := host.LinkOf(self.Addresses[0])
	if err != nil {
		return err
	}
	// Room for VXLAN is always left, since a node on another link may join later.
	mtu := link.Attrs().MTU - 50
	if self.Addresses[0].Is6() {
		mtu -= 20
	}
	n.table.Name, n.table.Action = "rekindle-pods", host.Masquerade
	if err := n.table.Load(masquerade(self.Ranges, n.Cluster)); err != nil {
		return fmt.Errorf("loading the masquerading rules: %w", err)
	}
	if err := mendBridge(self.Ranges, mtu); err != nil {
		return fmt.Errorf("putting the bridge %s right: %w", bridgeName, err)
	}
	path := plan.CNIConfPath
	before, _ := os.ReadFile(path) // there is none at the first boot
	config, err := json.MarshalIndent(configList(self.Ranges, mtu, hostPortBackend(before, host.HasProgram)), "", "  ")
	if err != nil {
		return err
	}
	if err := durable.Write(path, 0o644, config); err != nil {
		return err
	}
	if err := n.keepRoutes(link, mtu, self, all); err != nil {
		return err
	}
	return n.restartStrays(ctx, self.Ranges)
}

// masquerade hides pods behind the node only on their way out of the cluster. The bridge plugin's
// own rule would hide them from other nodes' pods too.
func masquerade(own, cluster []netip.Prefix) (rules []host.Rule) {
	for _, from := range own {
		multicast := netip.MustParsePrefix("224.0.0.0/4")
		if from.Addr().Is6() {
			multicast = netip.MustParsePrefix("ff00::/8")
		}
		for _, whole := range cluster {
			if whole.Overlaps(from) {
				rules = append(rules, host.Rule{From: from, NotTo: []netip.Prefix{whole.Masked(), multicast}})
			}
		}
	}
	return rules
}
