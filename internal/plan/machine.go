package plan

import (
	"encoding/json"
	"net/netip"
)

// Machine is what the config sets up once, so that only a reimage can change it. It is in the plan
// to be signed and hashed with the rest; firstboot does not act on it.
type Machine struct {
	OS        string `json:"os"`
	OSVersion string `json:"osVersion,omitempty"`
	Arch      string `json:"arch"`
	Platform  string `json:"platform"`
	// Network is nil when DHCP or the image gives every address.
	Network *Network `json:"network,omitempty"`
	NTP     []string `json:"ntp,omitempty"`
	SSHKeys []string `json:"sshKeys,omitempty"`
	// ImageUnits are units of the OS image to enable or disable. They have no content.
	ImageUnits []Unit `json:"imageUnits,omitempty"`
	// Butane and CloudConfig are the user's additions to the config. They may hold secrets.
	Butane      json.RawMessage `json:"butane,omitempty"`
	CloudConfig json.RawMessage `json:"cloudConfig,omitempty"`
}

// Network is the configuration of the link that has the node's addresses.
type Network struct {
	// Interface selects the link; without it, MAC does; without both, any Ethernet link fits.
	Interface string         `json:"interface,omitempty"`
	MAC       string         `json:"mac,omitempty"`
	MTU       int            `json:"mtu,omitempty"`
	Addresses []netip.Prefix `json:"addresses"`
	Gateways  []netip.Addr   `json:"gateways,omitempty"`
	DNS       []netip.Addr   `json:"dns,omitempty"`
}
