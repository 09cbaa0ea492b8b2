package main

import (
	"fmt"
	"net/netip"
	"slices"
)

// initialiseNodes gives each new Node a provider ID, a public address and a DNS name, and lifts the
// taint that it registered with.
func initialiseNodes() error {
	nodes, err := listNodes()
	if err != nil {
		return err
	}
	uninitialised := func(taint map[string]string) bool {
		return taint["key"] == "node.cloudprovider.kubernetes.io/uninitialized"
	}
	for _, n := range nodes {
		if !slices.ContainsFunc(n.Spec.Taints, uninitialised) {
			continue
		}
		name := n.Metadata.Name
		internal, err := netip.ParseAddr(n.Metadata.Annotations["alpha.kubernetes.io/provided-node-ip"])
		if err != nil {
			return fmt.Errorf("the address that the kubelet of %s provided: %w", name, err)
		}
		var status, spec node
		status.Status.Addresses = []address{
			{"InternalIP", internal.String()},
			{"ExternalIP", netip.AddrFrom4([4]byte{203, 0, 113, internal.As16()[15]}).String()},
			{"InternalDNS", name + ".cloud.invalid"},
			{"Hostname", name},
		}
		if err := patch("/api/v1/nodes/"+name+"/status", status); err != nil {
			return err
		}
		if n, err = get[node]("/api/v1/nodes/" + name); err != nil {
			return err
		}
		spec.Metadata.ResourceVersion = n.Metadata.ResourceVersion
		spec.Spec.ProviderID, spec.Spec.Taints = "lab://"+name, slices.DeleteFunc(n.Spec.Taints, uninitialised)
		if err := patch("/api/v1/nodes/"+name, spec); err != nil {
			return err
		}
	}
	return nil
}
