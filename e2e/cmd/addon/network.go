package main

import (
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
)

const cniConfig = `{"cniVersion": "1.0.0", "name": "addon", "plugins": [{"type": "ptp",
	"ipam": {"type": "host-local", "ranges": [[{"subnet": %q}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}`

// network is a pod network for nodes on one link, made of the stock CNI plugins. It adds each route
// only once, so that one which the host removes stays missing.
type network struct {
	self   string
	routed map[string]bool
}

func (w *network) sync() error {
	nodes, err := listNodes()
	if err != nil {
		return err
	}
	for _, n := range nodes {
		name := n.Metadata.Name
		if w.routed[name] || !n.Spec.PodCIDR.IsValid() {
			continue
		}
		if err := w.route(n); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		w.routed[name] = true
	}
	return nil
}

func (w *network) route(n node) error {
	pods := n.Spec.PodCIDR
	if n.Metadata.Name == w.self {
		const path = "/etc/cni/net.d/10-addon.conflist"
		if err := os.WriteFile(path+".new", fmt.Appendf(nil, cniConfig, pods), 0o644); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	}
	for _, a := range n.Status.Addresses {
		if a.Type == "InternalIP" {
			to := &net.IPNet{IP: pods.Addr().AsSlice(), Mask: net.CIDRMask(pods.Bits(), pods.Addr().BitLen())}
			return netlink.RouteReplace(&netlink.Route{Dst: to, Gw: net.ParseIP(a.Address)})
		}
	}
	return fmt.Errorf("it has no InternalIP among %v", n.Status.Addresses)
}
