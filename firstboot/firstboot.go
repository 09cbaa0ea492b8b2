// Package firstboot is everything that runs on a node.
package firstboot

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/agent"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/balancer"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Run joins the machine to its cluster and keeps it there, until ctx is done. What it has started
// goes on running.
func Run(ctx context.Context) error { return agent.Run(ctx) }

// Consoles returns a writer to the machine's screen and serial ports, but for the one that systemd
// writes a unit's output to.
func Consoles() io.Writer { return host.OtherConsoles() }

// Trial watches a new plan, and keeps it or goes back to the last good one.
func Trial(ctx context.Context) error { return agent.Guard(ctx) }

// Balance serves the API on the loopback address until ctx is done.
func Balance(ctx context.Context) error {
	address := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), plan.BalancerPort)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return fmt.Errorf("the balancer needs its port: %w", err)
	}
	balancer.Serve(ctx, listener, balancer.BackendsPath)
	return nil
}

// WriteStatus asks this machine's firstboot how it is, and writes the answer as text or JSON.
func WriteStatus(ctx context.Context, to io.Writer, asJSON bool) error {
	return agent.WriteStatus(ctx, to, asJSON)
}
