package nodeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Rollout asks a control-plane node for the latest rollout. It needs etcd quorum, and no API server.
func (c *Client) Rollout(ctx context.Context) (Rollout, error) {
	rollout, _, err := call(ctx, c, RouteRollout, Nothing{})
	return rollout, err
}

// Publish begins a rollout through a control-plane node, and returns its ID. plans holds the sealed
// plan of every owner, changed or not. Either all of them are published or none.
func (c *Client) Publish(ctx context.Context, publication Publication, plans [][]byte) (int, error) {
	publication.Plans = len(plans)
	header, err := json.Marshal(publication)
	if err != nil {
		return 0, err
	}
	parts := []io.Reader{bytes.NewReader(header)}
	for _, sealed := range plans {
		parts = append(parts, bytes.NewReader(sealed))
	}
	req, err := c.request(ctx, RoutePublish, io.MultiReader(parts...))
	if err != nil {
		return 0, err
	}
	begun, err := upload[Rollout](c, req)
	return begun.ID, err
}

// RunningPlan returns the sealed plan that PlanStatus.Good names. Any node answers, without quorum.
func (c *Client) RunningPlan(ctx context.Context) ([]byte, error) {
	running, _, err := call(ctx, c, RouteRunningPlan, Nothing{})
	return running.Sealed, err
}

// CommittedPlan asks a control-plane or etcd node for the plan that an owner would get on a reimage.
// No other identity is believed.
func (c *Client) CommittedPlan(ctx context.Context, query CommittedQuery) (Committed, error) {
	committed, id, err := call(ctx, c, RouteCommittedPlan, query)
	if err == nil && !id.Has(pki.ControlPlane) && !id.Has(pki.Etcd) {
		return Committed{}, fmt.Errorf("%s is no control-plane or etcd node", id.Name)
	}
	return committed, err
}

// Offer has the node download what a plan needs; its Status says when it is ready. It refuses a plan
// that is unsigned, another's, or not newer than its own.
func (c *Client) Offer(ctx context.Context, sealed []byte) error {
	_, _, err := call(ctx, c, RouteOffer, SealedPlan{Sealed: sealed})
	return err
}

// Try returns once the node has recorded the trial on its disk.
func (c *Client) Try(ctx context.Context, turn Try) error {
	_, _, err := call(ctx, c, RouteTry, turn)
	return err
}

// Move returns once the node has recorded the plan on its disk. Its firstboot then starts anew.
func (c *Client) Move(ctx context.Context, move Move) error {
	_, _, err := call(ctx, c, RouteMove, move)
	return err
}

// Safeguard has an etcd node with quorum save a snapshot on its own disk.
func (c *Client) Safeguard(ctx context.Context) (Safeguard, error) {
	saved, _, err := call(ctx, c, RouteSafeguard, Nothing{})
	return saved, err
}

// Artifact reads an uploaded file from a control-plane node, by its SHA-256 in hex. A node that
// lacks it answers CodeNotYet.
func (c *Client) Artifact(ctx context.Context, digest string, read func(io.Reader) error) error {
	return c.stream(ctx, RouteArtifact, url.Values{"sha256": {digest}}, func(body io.Reader, _ pki.Identity) error { return read(body) })
}

// HasArtifact reports whether a control-plane node has a file, so that it need not be uploaded.
func (c *Client) HasArtifact(ctx context.Context, digest string) (bool, error) {
	req, err := c.request(ctx, RouteArtifact, nil)
	if err != nil {
		return false, err
	}
	req.Method, req.URL.RawQuery = http.MethodHead, url.Values{"sha256": {digest}}.Encode()
	err = c.do(req, func(io.Reader, pki.Identity) error { return nil })
	if IsCode(err, CodeNotYet) {
		return false, nil
	}
	return err == nil, err
}

// Upload gives a control-plane node a file, which it keeps if the digest matches. It needs no quorum.
// Control-plane nodes that miss an upload copy it from the others.
func (c *Client) Upload(ctx context.Context, digest string, content io.Reader) error {
	req, err := c.request(ctx, RouteUpload, content)
	if err != nil {
		return err
	}
	req.URL.RawQuery = url.Values{"sha256": {digest}}.Encode()
	return c.do(req, func(io.Reader, pki.Identity) error { return nil })
}
