// Package follow keeps a node's picture of the control plane: which cluster it belongs to, which
// API servers its balancer uses, and when it must claim that the cluster exists.
package follow

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/balancer"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Memory is the cluster that a node remembers across boots.
type Memory struct {
	Lineage       nodeapi.Lineage `json:"lineage"`
	ControlPlanes []plan.Peer     `json:"controlPlanes"`
	Etcd          []plan.Peer     `json:"etcd"`
	ClaimEvery    time.Duration   `json:"claimEvery"`
}

// Source is one control-plane node as last heard.
type Source struct {
	Peer plan.Peer
	// View is current if Error is empty, and otherwise the last one.
	View  nodeapi.View
	Error string
}

// untried is the error of a source whose first call is still under way.
const untried = "not reached yet"

func (s Source) ready() bool { return s.Error == "" && s.View.Ready }

// Picture is all that the node knows of the control plane.
type Picture struct {
	Memory
	Sources []Source
	// Kubelet is the node's release.
	Kubelet plan.Version
}

// Ready returns the control-plane nodes of the remembered cluster whose API server is ready.
func (p Picture) Ready() []plan.Peer {
	var ready []plan.Peer
	for _, s := range p.Sources {
		if s.ready() && s.View.Cluster == p.Lineage.Cluster {
			ready = append(ready, s.Peer)
		}
	}
	return ready
}

// learn returns the memory after hearing a view. A higher epoch always wins. At the same epoch the
// node goes over to another cluster only if that is ready and its own is not, as when all etcd
// nodes were reimaged while it was off.
func (p Picture) learn(view nodeapi.View) Memory {
	memory := p.Memory
	switch {
	case view.Epoch > memory.Lineage.Epoch,
		view.Epoch == memory.Lineage.Epoch && view.Ready && p.orphaned():
		memory.Lineage = view.Lineage
	}
	if view.Ready && view.Cluster == memory.Lineage.Cluster && view.ControlPlanes != nil {
		memory.ControlPlanes, memory.Etcd, memory.ClaimEvery = view.ControlPlanes, view.Etcd, view.ClaimEvery
	}
	return memory
}

// orphaned reports whether the node has no cluster, or has asked all control-plane nodes and found
// none of its own ready. After a boot, the first to answer may be a stray one that founded alone.
func (p Picture) orphaned() bool {
	return p.Lineage.Cluster == "" || len(p.Ready()) == 0 && !slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Error == untried })
}

func (p Picture) backends() balancer.Backends {
	var b balancer.Backends
	if p.ClaimEvery > minClaimEvery { // a few nodes are no load, wherever they call
		b.EvenOut = time.Minute + p.ClaimEvery
	}
	for _, s := range p.Sources {
		address := netip.AddrPortFrom(s.Peer.Address, plan.APIServerPort)
		switch {
		case s.View.Cluster != "" && s.View.Cluster != p.Lineage.Cluster:
		case !s.View.Version.IsZero() && s.View.Version.CompareMinor(p.Kubelet) < 0:
			// A kubelet must not be newer than its API server, so in an upgrade this is the last resort.
			b.Unready = append(b.Unready, address)
		case s.Error != "":
			b.Unknown = append(b.Unknown, address)
		case s.View.Ready:
			b.Ready = append(b.Ready, address)
		case s.View.Cluster != "":
			b.Unready = append(b.Unready, address)
		}
	}
	return b
}

// Explain says why no API server is ready.
func (p Picture) Explain() error {
	var causes []string
	remedy := "see what the control-plane nodes wait for"
	if !slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Error == "" }) {
		remedy += "; if all of these were replaced, reimage this node from a newly generated config"
	}
	for _, s := range p.Sources {
		switch {
		case s.Error != "":
			causes = append(causes, fmt.Sprintf("%s does not answer: %s", s.Peer, s.Error))
		case s.View.Ready:
			causes = append(causes, fmt.Sprintf("%s serves epoch %d, and this node has seen epoch %d", s.Peer.Name, s.View.Epoch, p.Lineage.Epoch))
			remedy = "`rekindle recover` makes a higher epoch, and `rekindle reset NODE` makes a node forget its cluster"
		default:
			causes = append(causes, s.Peer.Name+" waits for "+cmp.Or(s.View.Wait.For, "its API server"))
		}
	}
	return steps.Wait("a ready API server", errors.New(strings.Join(slices.Compact(causes), "; ")), remedy)
}

// Unknown reports whether the remembered cluster may have an API server whose firstboot is silent.
func (p Picture) Unknown() bool { return p.Lineage.Cluster != "" && len(p.backends().Unknown) > 0 }
