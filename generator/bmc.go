package generator

import (
	"net/url"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// BMC is a machine's management controller.
type BMC struct {
	// Address has the scheme https for Redfish, or ipmi.
	Address *url.URL
	User    string
	// Password reads it from where the cluster file says that it is.
	Password func() (string, error)
	// Fingerprint is the SHA-256 of its certificate, and UUID the machine's 16 bytes. Either may be nil.
	Fingerprint, UUID []byte
	// TrustedCAs are the node's, in PEM.
	TrustedCAs string
	// BIOS is true unless the machine boots by UEFI.
	BIOS bool
}

// BMCs returns those of the nodes that have one, by name.
func (c *Cluster) BMCs() map[string]BMC {
	all := map[string]BMC{}
	for _, n := range c.file.Cluster.Nodes {
		if b := n.BMC; b != nil {
			all[n.Name] = BMC{
				Address: new(*b.Address), User: b.User, Password: func() (string, error) { return c.password(b.Password) },
				Fingerprint: b.Fingerprint, UUID: b.UUID, TrustedCAs: strings.Join(n.TrustedCAs, ""), BIOS: b.BIOS,
			}
		}
	}
	return all
}

func (c *Cluster) password(ref *spec.Value) (string, error) {
	password, found := c.file.Password(ref)
	if found.HasErrors() {
		return "", export(found)
	}
	return string(password), nil
}
