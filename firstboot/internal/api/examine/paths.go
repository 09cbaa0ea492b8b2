package examine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// connectTimeout outlasts one lost SYN.
const connectTimeout = 2 * time.Second

// checkTargets keeps the route from being a scanner.
func checkTargets(targets []nodeapi.Target) error {
	if len(targets) > nodeapi.MaxTargets {
		return fmt.Errorf("%d targets are more than the %d of one query", len(targets), nodeapi.MaxTargets)
	}
	allowed := nodeapi.ProbedPorts()
	for _, target := range targets {
		if !target.Address.IsGlobalUnicast() {
			return fmt.Errorf("%s cannot be a node's address", target.Address)
		}
		for i, port := range target.Ports {
			if !slices.Contains(allowed, port) || slices.Contains(target.Ports[:i], port) {
				return fmt.Errorf("port %d cannot be probed; name each of %v at most once", port, allowed)
			}
		}
	}
	return nil
}

func (e *Examiner) path(ctx context.Context, target nodeapi.Target) nodeapi.Path {
	path := nodeapi.Path{To: target.Peer, Ports: make([]nodeapi.Probe, len(target.Ports))}
	var probes sync.WaitGroup
	for i, port := range target.Ports {
		probes.Go(func() {
			path.Ports[i] = nodeapi.Probe{Port: port, Outcome: e.connect(ctx, target.Address, port)}
			if port == plan.NodeAPIPort && path.Ports[i].Outcome == nodeapi.PortOpen {
				path.Loss, _ = nodeapi.FindPacketLoss(ctx, e.Dial, target.Address)
			}
		})
	}
	probes.Wait()
	return path
}

func (e *Examiner) connect(ctx context.Context, address netip.Addr, port uint16) nodeapi.Outcome {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := e.Dial(ctx, "tcp", netip.AddrPortFrom(address, port).String())
	switch {
	case err == nil:
		_ = conn.Close()
		return nodeapi.PortOpen
	case errors.Is(err, syscall.ECONNREFUSED):
		return nodeapi.PortRefused
	default:
		return nodeapi.PortSilent
	}
}

func (e *Examiner) listening(ctx context.Context) []uint16 {
	ports := nodeapi.ProbedPorts()
	var probes sync.WaitGroup
	for i, port := range ports {
		probes.Go(func() {
			if e.connect(ctx, e.Plan.Node.Peer().Address, port) != nodeapi.PortOpen {
				ports[i] = 0
			}
		})
	}
	probes.Wait()
	return slices.DeleteFunc(ports, func(port uint16) bool { return port == 0 })
}
