package podnet

import (
	"encoding/json"
	"net/netip"
	"slices"
)

type cniList struct {
	CNIVersion string      `json:"cniVersion"`
	Name       string      `json:"name"`
	Plugins    []cniPlugin `json:"plugins"`
}

type cniPlugin struct {
	Type             string          `json:"type"`
	Bridge           string          `json:"bridge,omitempty"`
	MTU              int             `json:"mtu,omitempty"`
	IsDefaultGateway bool            `json:"isDefaultGateway,omitempty"`
	ForceAddress     bool            `json:"forceAddress,omitempty"`
	HairpinMode      bool            `json:"hairpinMode,omitempty"`
	IPAM             *cniIPAM        `json:"ipam,omitempty"`
	Backend          backend         `json:"backend,omitempty"`
	Capabilities     map[string]bool `json:"capabilities,omitempty"`
}

type cniIPAM struct {
	Type    string       `json:"type"`
	DataDir string       `json:"dataDir"`
	Ranges  [][]cniRange `json:"ranges"`
}

type cniRange struct {
	Subnet netip.Prefix `json:"subnet"`
}

func configList(ranges []netip.Prefix, mtu int, hostPorts backend) cniList {
	ipam := &cniIPAM{Type: "host-local", DataDir: leasesDir}
	for _, subnet := range ranges {
		ipam.Ranges = append(ipam.Ranges, []cniRange{{subnet}})
	}
	return cniList{CNIVersion: "1.0.0", Name: networkName, Plugins: []cniPlugin{
		// forceAddress replaces the address that the bridge has from an earlier range.
		{Type: "bridge", Bridge: bridgeName, MTU: mtu, IsDefaultGateway: true, ForceAddress: true, HairpinMode: true, IPAM: ipam},
		{Type: "portmap", Backend: hostPorts, Capabilities: map[string]bool{"portMappings": true}},
	}}
}

// backend is how the plugin portmap makes its rules.
type backend string

const (
	nftablesBackend backend = "nftables"
	iptablesBackend backend = "iptables"
)

// hostPortBackend keeps the backend of the config that the node has, whatever programs it gains. When
// a pod ends, portmap removes only the present backend's rules, so the other's would lead nowhere.
func hostPortBackend(config []byte, hasProgram func(string) bool) backend {
	var list cniList
	kept := json.Unmarshal(config, &list) == nil &&
		slices.ContainsFunc(list.Plugins, func(p cniPlugin) bool { return p.Backend == iptablesBackend })
	if hasProgram("iptables") && (kept || !hasProgram("nft")) {
		return iptablesBackend
	}
	return nftablesBackend
}
