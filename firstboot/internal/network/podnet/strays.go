package podnet

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
)

// strays returns the sandboxes that hold an address outside the ranges.
func strays(leases string, ranges []netip.Prefix) []string {
	entries, _ := os.ReadDir(leases) // absent until the first pod
	var sandboxes []string
	for _, entry := range entries {
		address, err := netip.ParseAddr(entry.Name())
		if err != nil || slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) }) {
			continue
		}
		if sandbox := lessee(leases, address); sandbox != "" && !slices.Contains(sandboxes, sandbox) {
			sandboxes = append(sandboxes, sandbox)
		}
	}
	return sandboxes
}

// lessee returns the sandbox that holds an address, if one does. host-local keeps a file for each
// address, which begins with the sandbox's ID.
func lessee(leases string, address netip.Addr) string {
	lease, _ := os.ReadFile(filepath.Join(leases, address.String())) // it may just have been released
	if fields := strings.Fields(string(lease)); len(fields) > 0 {
		return fields[0]
	}
	return ""
}

// restartStrays has the kubelet start anew the pods that have an address of an earlier range, which
// nothing routes to any more. A Node's range changes when a snapshot is restored or the Node is
// deleted, and Kubernetes never looks at the addresses of running pods.
func (n *Network) restartStrays(ctx context.Context, ranges []netip.Prefix) error {
	for _, sandbox := range strays(filepath.Join(leasesDir, networkName), ranges) {
		_, err := host.Run(ctx, filepath.Join(n.BinDir, "ctr"), "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", "--", sandbox)
		switch {
		case err == nil:
			slog.Info("restarting a pod whose address is outside the node's range", "sandbox", sandbox)
		case strings.Contains(err.Error(), "not found"):
			// It has stopped, or has yet to start and is caught next time.
		default:
			return fmt.Errorf("restarting a pod whose address is outside the node's range: %w", err)
		}
	}
	return nil
}
