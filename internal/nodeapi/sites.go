package nodeapi

import (
	"context"
	"net/netip"
	"net/url"
)

// RouteSites streams Sites from a control plane to any node. Its parameter "have" is the Digest of those that the caller has.
const RouteSites Route = "GET /v1/sites"

// Site is a Node as the pod network sees it.
type Site struct {
	Name      string         `json:"name"`
	Addresses []netip.Addr   `json:"addresses"`
	Ranges    []netip.Prefix `json:"ranges"`
	// Filtered is true if its network drops packets that carry a pod's address, as a cloud's does.
	Filtered bool `json:"filtered,omitempty"`
}

// Sites is a change to the table of all sites.
type Sites struct {
	// Whole is true if Set is all that there are.
	Whole bool     `json:"whole,omitempty"`
	Set   []Site   `json:"set,omitempty"`
	Gone  []string `json:"gone,omitempty"`
	// Digest is that of the table after the change. Equal tables have the same one on every control plane.
	Digest string `json:"digest"`
	// Size is how many sites it then has.
	Size int `json:"size"`
}

// Sites calls seen with what the caller lacks, and then with each change, until the stream breaks.
func (c *Client) Sites(ctx context.Context, have string, seen func(Sites)) error {
	return followStream(ctx, c, RouteSites, url.Values{"have": {have}}, func(change Sites) error {
		seen(change)
		return nil
	})
}
