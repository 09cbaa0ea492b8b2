package nodeapi

import "net/netip"

// MaxTrafficPods bounds Traffic.Pods.
const MaxTrafficPods = 4

// Traffic is what every pod must be able to reach. The ports are fixed.
type Traffic struct {
	// Service is the address of the Service kubernetes, whose port 443 must take a connection.
	Service netip.Addr `json:"service"`
	// DNS is the address of the cluster's DNS, if it has one, and Pods are some of those behind it.
	// Each must resolve the name of Service.
	DNS  netip.Addr   `json:"dns,omitzero"`
	Pods []netip.Addr `json:"pods,omitempty"`
}

// TrafficReport is what came of trying it.
type TrafficReport struct {
	// FromHost is true if the node tried from its own network, since the pod network is not the built-in one.
	FromHost bool `json:"fromHost,omitempty"`
	// NoPod is why a pod can get no network, in which case nothing was tried.
	NoPod string `json:"noPod,omitempty"`
	// Failed has the error for each address that did not answer as it should.
	Failed map[netip.Addr]string `json:"failed,omitempty"`
}
