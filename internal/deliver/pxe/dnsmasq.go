package pxe

import (
	"fmt"
	"net/netip"
)

// Dnsmasq returns the lines that make a dnsmasq which hands out the network's addresses do this
// package's job, for the HTTP server at an address.
func Dnsmasq(http netip.AddrPort) string {
	return fmt.Sprintf(`# Put iPXE in the TFTP folder, from http://%[1]s%[2]sNAME
enable-tftp
tftp-root=/srv/tftp
dhcp-userclass=set:ipxe,iPXE
dhcp-match=set:bios,option:client-arch,0
dhcp-match=set:uefi-amd64,option:client-arch,7
dhcp-match=set:uefi-amd64,option:client-arch,9
dhcp-match=set:uefi-arm64,option:client-arch,11
dhcp-boot=tag:!ipxe,tag:bios,%[3]s
dhcp-boot=tag:!ipxe,tag:uefi-amd64,%[4]s
dhcp-boot=tag:!ipxe,tag:uefi-arm64,%[5]s
dhcp-boot=tag:ipxe,http://%[1]s%[6]s
`, http, LoaderPath, BIOS, UEFIAMD64, UEFIARM64, ScriptPath)
}
