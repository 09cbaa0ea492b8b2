// Package pxe takes a machine from its firmware to iPXE's first script, by proxy DHCP and TFTP. It
// hands out no address: that stays the job of the network's own DHCP server.
package pxe

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// Loader is a build of iPXE, by the name under which firmware fetches it.
type Loader string

// The loaders. Each uses the firmware's own network driver.
const (
	BIOS      Loader = "undionly.kpxe"
	UEFIAMD64 Loader = "ipxe-amd64.efi"
	UEFIARM64 Loader = "ipxe-arm64.efi"
)

// Loaders are all that there are.
var Loaders = []Loader{BIOS, UEFIAMD64, UEFIARM64}

// Paths on the HTTP server.
const (
	ScriptPath = "/boot.ipxe"
	// LoaderPath is followed by a Loader.
	LoaderPath = "/ipxe/"
)

const (
	pxeClient  = "PXEClient"
	httpClient = "HTTPClient"
	// ipxeOptions lists the features of an iPXE build, of which ipxeHTTP is one.
	ipxeOptions = dhcpv4.GenericOptionCode(175)
	ipxeHTTP    = 19
)

// loaderFor is keyed by option 93. The last two are UEFI's HTTP boot.
var loaderFor = map[uint16]Loader{0: BIOS, 7: UEFIAMD64, 9: UEFIAMD64, 11: UEFIARM64, 16: UEFIAMD64, 19: UEFIARM64}

// client is a machine that wants to netboot.
type client struct {
	class string
	arch  uint16
	// ipxe is true if it can run our scripts, and needs no loader.
	ipxe bool
}

// clientOf reports false for all other DHCP traffic.
func clientOf(request *dhcpv4.DHCPv4, kind dhcpv4.MessageType) (client, bool) {
	class, _, _ := strings.Cut(request.ClassIdentifier(), ":")
	if request.OpCode != dhcpv4.OpcodeBootRequest || request.MessageType() != kind || class != pxeClient && class != httpClient {
		return client{}, false
	}
	c := client{class: class}
	if arch := request.Options.Get(dhcpv4.OptionClientSystemArchitectureType); len(arch) >= 2 {
		c.arch = binary.BigEndian.Uint16(arch)
	}
	if bytes.Contains(request.Options.Get(dhcpv4.OptionUserClassInformation), []byte("iPXE")) {
		// Some network cards carry an iPXE that was built without HTTP.
		features, listed := dhcpv4.Options{}, request.Options.Get(ipxeOptions)
		c.ipxe = len(listed) == 0 || features.FromBytes(listed) != nil || features.Has(dhcpv4.GenericOptionCode(ipxeHTTP))
	}
	return c, true
}

// reply names what a client is to boot from the HTTP server at an address, or its TFTP server.
func reply(request *dhcpv4.DHCPv4, c client, server netip.AddrPort) (*dhcpv4.DHCPv4, error) {
	kind, ip := dhcpv4.MessageTypeAck, server.Addr().AsSlice()
	if request.MessageType() == dhcpv4.MessageTypeDiscover {
		kind = dhcpv4.MessageTypeOffer
	}
	answer, err := dhcpv4.NewReplyFromRequest(request,
		dhcpv4.WithMessageType(kind), dhcpv4.WithServerIP(ip), dhcpv4.WithClientIP(request.ClientIPAddr),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(ip)), dhcpv4.WithOption(dhcpv4.OptClassIdentifier(c.class)),
		dhcpv4.WithOptionCopied(request, dhcpv4.OptionClientMachineIdentifier))
	if err != nil {
		return nil, err
	}
	loader := loaderFor[c.arch]
	switch {
	case c.ipxe:
		answer.BootFileName = "http://" + server.String() + ScriptPath
	case c.class == httpClient:
		answer.BootFileName = "http://" + server.String() + LoaderPath + string(loader)
	case loader == BIOS:
		// This says to load the file without looking for a boot server. Some UEFI firmware ignores
		// an offer that has it, and without it all of them ask again on port 4011.
		answer.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{6, 1, 8, 255}))
		fallthrough
	default:
		answer.BootFileName = string(loader)
	}
	return answer, nil
}
