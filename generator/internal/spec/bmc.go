package spec

import "net/url"

// BMC is a machine's management controller.
type BMC struct {
	// Address has the scheme https for Redfish, or ipmi.
	Address *url.URL
	User    string
	// Password is where that is to be found.
	Password *Value
	// Fingerprint is the SHA-256 of its certificate, and UUID the machine's 16 bytes. Either may be nil.
	Fingerprint, UUID []byte
	BIOS              bool
	Pos               Pos
}
