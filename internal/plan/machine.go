package plan

import (
	"encoding/json"
	"net/netip"
	"slices"
)

// Machine is what the config sets up. Only a reimage can change it, but for its Settings.
type Machine struct {
	OS        string `json:"os"`
	OSVersion string `json:"osVersion,omitempty"`
	Arch      string `json:"arch"`
	Platform  string `json:"platform"`
	// Install is the disk that a netboot writes the OS to.
	Install *DiskSelector `json:"install,omitempty"`
	// EtcdDisk is mounted at EtcdDir.
	EtcdDisk *DiskSelector `json:"etcdDisk,omitempty"`
	// Disks are sorted by mount.
	Disks []Disk `json:"disks,omitempty"`
	// Network is nil when the image's own network settings are left alone.
	Network *Network `json:"network,omitempty"`
	// Links are more networks, which the cluster does not use. Several may share a link or a bond.
	Links   []Link   `json:"links,omitempty"`
	NTP     []string `json:"ntp,omitempty"`
	SSHKeys []string `json:"sshKeys,omitempty"`
	// ImageUnits are units of the OS image to enable or disable. They have no content.
	ImageUnits []Unit `json:"imageUnits,omitempty"`
	// Butane and CloudConfig are the user's additions to the config. They may hold secrets.
	Butane      json.RawMessage `json:"butane,omitempty"`
	CloudConfig json.RawMessage `json:"cloudConfig,omitempty"`
}

// Settings are the parts of a Machine that firstboot changes while it runs.
type Settings struct {
	SSHKeys []string     `json:"sshKeys,omitempty"`
	NTP     []string     `json:"ntp,omitempty"`
	DNS     []netip.Addr `json:"dns,omitempty"`
	Units   []Unit       `json:"units,omitempty"`
}

// Settings returns them.
func (m Machine) Settings() Settings {
	s := Settings{SSHKeys: m.SSHKeys, NTP: m.NTP, Units: m.ImageUnits}
	if m.Network != nil {
		s.DNS = m.Network.DNS
	}
	return s
}

func (m Machine) withoutSettings() Machine {
	m.SSHKeys, m.NTP, m.ImageUnits = nil, nil, nil
	if m.Network != nil {
		m.Network = new(*m.Network)
		m.Network.DNS = nil
	}
	return m
}

// Network is the configuration of a link that has addresses.
type Network struct {
	// Interface selects the link; without it, MAC does; without both, any Ethernet link fits.
	Interface string         `json:"interface,omitempty"`
	MAC       string         `json:"mac,omitempty"`
	MTU       int            `json:"mtu,omitempty"`
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	Gateways  []netip.Addr   `json:"gateways,omitempty"`
	DNS       []netip.Addr   `json:"dns,omitempty"`
	// DHCP holds the addresses that a DHCP server gives the link. Addresses is then empty.
	DHCP []netip.Addr `json:"dhcp,omitempty"`
	// Bond, if set, takes the place of Interface and MAC.
	Bond *Bond `json:"bond,omitempty"`
	// VLAN, if not zero, puts the addresses on that tagged VLAN of the link or the bond.
	VLAN int `json:"vlan,omitempty"`
}

// Link is one of a machine's other networks. It has no gateway and no DNS server.
type Link struct {
	Network
	Routes []Route `json:"routes,omitempty"`
}

// Route leads to a range through a router on the link.
type Route struct {
	To  netip.Prefix `json:"to"`
	Via netip.Addr   `json:"via"`
}

// SharesCarrier reports whether two networks are on the same link or bond.
func (n Network) SharesCarrier(other Network) bool {
	if n.Bond != nil || other.Bond != nil {
		return n.Bond != nil && other.Bond != nil && slices.Equal(slices.Sorted(slices.Values(n.Bond.MACs)), slices.Sorted(slices.Values(other.Bond.MACs)))
	}
	return n.Interface != "" && n.Interface == other.Interface || n.MAC != "" && n.MAC == other.MAC
}

// Bond joins several links into one, which has the first one's MAC address.
type Bond struct {
	// Mode is the kernel's name for it, such as 802.3ad or active-backup.
	Mode string   `json:"mode"`
	MACs []string `json:"macs"`
}
