package bmc

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// Identity is what a controller says of its machine.
type Identity struct {
	On bool
	// UUID has 16 bytes, or is nil.
	UUID []byte
	// MACs may lack those of cards that were added.
	MACs []string
	// Unlisted is why it gave no MACs, or not all.
	Unlisted error
}

// Machine is what is known of a node's from elsewhere.
type Machine struct {
	Name string
	// MACs and Pinned, a UUID, are from the cluster file.
	MACs   []string
	Pinned []byte
	// Answers is true if the node does, and UUID is then its firmware's, if that has one.
	Answers bool
	UUID    []byte
}

// ParseUUID returns nil for a text that is none, and for the two that stand for "not set".
func ParseUUID(text string) []byte {
	uuid, err := hex.DecodeString(strings.NewReplacer("-", "", " ", "", "\n", "").Replace(text))
	if err != nil || len(uuid) != 16 || slices.Max(uuid) == 0 || slices.Min(uuid) == 0xff {
		return nil
	}
	return uuid
}

func formatUUID(u []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// hasUUID allows for the three orders in which controllers send the bytes: as they are written, as SMBIOS keeps them, and as IPMI asks.
func (id Identity) hasUUID(uuid []byte) bool {
	if id.UUID == nil || uuid == nil {
		return false
	}
	smbios, ipmi := slices.Clone(uuid), slices.Clone(uuid)
	for _, reversed := range [][]byte{smbios[:4], smbios[4:6], smbios[6:8], ipmi} {
		slices.Reverse(reversed)
	}
	return bytes.Equal(id.UUID, uuid) || bytes.Equal(id.UUID, smbios) || bytes.Equal(id.UUID, ipmi)
}

func (id Identity) hasMAC(m Machine) bool {
	return slices.ContainsFunc(m.MACs, func(mac string) bool { return slices.Contains(id.MACs, mac) })
}

// Belongs decides whether a controller is that of a node's machine. Where nothing can be compared, it is neither sure nor an error.
func (id Identity) Belongs(own Machine, all []Machine) (sure bool, err error) {
	const correct = "correct bmc.address"
	if own.Answers && !id.On {
		return false, fmt.Errorf("it says that its machine is off, and %s is running; %s", own.Name, correct)
	}
	ownUUID, twin := id.hasUUID(own.UUID), false
	for _, other := range all {
		sameUUID := other.Name != own.Name && (id.hasUUID(other.UUID) || id.hasUUID(other.Pinned))
		sameMAC := other.Name != own.Name && id.hasMAC(other)
		// Some makers give every board the same UUID.
		twin = twin || sameUUID
		if sameMAC || (sameUUID && !ownUUID && !id.hasMAC(own)) {
			return false, fmt.Errorf("its machine is that of %s; %s", other.Name, correct)
		}
	}
	switch {
	case own.Pinned != nil && id.UUID == nil:
		return false, fmt.Errorf("it reports no UUID; %s, or remove bmc.uuid", correct)
	case own.Pinned != nil && !id.hasUUID(own.Pinned):
		return false, fmt.Errorf("its machine has the UUID %s, and not the one in bmc.uuid; %s, or else that", formatUUID(id.UUID), correct)
	case own.Pinned != nil, id.hasMAC(own), ownUUID && !twin:
		return true, nil
	case id.UUID == nil && len(own.MACs) > 0 && len(id.MACs) > 0:
		return false, fmt.Errorf("its machine has the MAC addresses %s, and none of %s; %s", strings.Join(slices.Compact(id.MACs), ", "), own.Name, correct)
	case !ownUUID && id.UUID != nil && (own.UUID != nil || len(own.MACs) > 0 && len(id.MACs) > 0):
		return false, fmt.Errorf("its machine has neither the UUID nor a MAC address of %s; %s, or if it is right, set bmc.uuid to %s", own.Name, correct, formatUUID(id.UUID))
	case id.Unlisted != nil && id.On && id.UUID != nil && len(own.MACs) > 0:
		return false, fmt.Errorf("listing its MAC addresses: %w; try again, or if it is the right one, set bmc.uuid to %s", id.Unlisted, formatUUID(id.UUID))
	}
	return false, nil
}
