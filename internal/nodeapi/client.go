package nodeapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// ByHeader holds Credentials.By.
const ByHeader = "Rekindle-By"

// Client calls one node. The caller's context sets the deadline of each call.
type Client struct {
	peer      plan.Peer
	trust     *pki.Trust
	http      *http.Client
	transport *http.Transport
	clone     string
	by        string
}

// NewClient returns a client for a node. A peer without a name may be any node of the cluster.
// It never uses a proxy. A nil dial is a plain TCP dialer.
func NewClient(creds Credentials, peer plan.Peer, dial DialFunc) *Client {
	if dial == nil {
		dial = (&net.Dialer{Timeout: 3 * time.Second, KeepAlive: 5 * time.Second}).DialContext
	}
	// With HTTP/1.1, a call that times out closes its connection, so the next one starts afresh
	// and finds a machine that has come back.
	transport := &http.Transport{
		DialContext:         dial,
		TLSClientConfig:     creds.clientTLS(cmp.Or(peer.Pool, peer.Name)),
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     10 * time.Second,
	}
	return &Client{peer: peer, trust: creds.Trust, clone: creds.Clone, by: creds.By, http: &http.Client{Transport: transport}, transport: transport}
}

// Kubernetes returns the URL and the transport of RouteKubernetes.
func (c *Client) Kubernetes() (string, http.RoundTripper) {
	return c.peer.URL(plan.NodeAPIPort) + string(RouteKubernetes), c.http.Transport
}

// KeepNoConnection makes a new client end its connection with each call, for a caller that has thousands of clients.
func (c *Client) KeepNoConnection() { c.transport.DisableKeepAlives = true }

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Status asks how the node is.
func (c *Client) Status(ctx context.Context) (Status, error) {
	status, _, err := call(ctx, c, RouteStatus, Nothing{})
	return status, err
}

// Etcd asks what the node holds and sees. Only an identity with the etcd role is believed.
func (c *Client) Etcd(ctx context.Context, query EtcdQuery) (EtcdState, error) {
	state, id, err := call(ctx, c, RouteEtcd, query)
	if err != nil {
		return EtcdState{}, err
	}
	if !id.Has(pki.Etcd) || id.Name != state.Name {
		return EtcdState{}, fmt.Errorf("%s is not an etcd node", id.Name)
	}
	if err := state.Verify(c.trust); err != nil {
		return EtcdState{}, err
	}
	return state, nil
}

// Claim tells the node that a cluster exists.
func (c *Client) Claim(ctx context.Context, claim Claim) error {
	_, _, err := call(ctx, c, RouteClaim, claim)
	return err
}

// Vouch asks whether a CSR is the node's own, and returns who answered.
func (c *Client) Vouch(ctx context.Context, query VouchQuery) (Vouch, pki.Identity, error) {
	return call(ctx, c, RouteVouch, query)
}

// Reach fails, with the API server's own error, unless that reaches a kubelet over verified TLS.
func (c *Client) Reach(ctx context.Context, query ReachQuery) error {
	_, _, err := call(ctx, c, RouteReach, query)
	return err
}

// Tombstone hands any node a tombstone to keep. A node that gets its own stops.
func (c *Client) Tombstone(ctx context.Context, tombstone plan.Signed[plan.Tombstone]) error {
	_, _, err := call(ctx, c, RouteTombstone, tombstone)
	return err
}

// Remove has an etcd node retire another node.
func (c *Client) Remove(ctx context.Context, removal Removal) error {
	_, _, err := call(ctx, c, RouteRemove, removal)
	return err
}

// Reset makes the node move its etcd data aside, forget the cluster and enrol again. A member
// that has quorum refuses, with CodeRefused, to break it.
func (c *Client) Reset(ctx context.Context) (Aside, error) {
	aside, _, err := call(ctx, c, RouteReset, Nothing{})
	return aside, err
}

// Wipe has a node that knows of its own tombstone erase its keys and data. It can be repeated until the next boot.
func (c *Client) Wipe(ctx context.Context) (Wiped, error) {
	wiped, _, err := call(ctx, c, RouteWipe, Nothing{})
	return wiped, err
}

// Snapshot streams a snapshot from a node that has quorum, with etcd's SHA-256 at its end.
func (c *Client) Snapshot(ctx context.Context, to io.Writer) error {
	return c.KeptSnapshot(ctx, "", to)
}

// Logs streams lines of the node's journal.
func (c *Client) Logs(ctx context.Context, query LogsQuery, to io.Writer) error {
	values := url.Values{"unit": {query.Unit}, "lines": {strconv.Itoa(query.Lines)}, "follow": {strconv.FormatBool(query.Follow)}}
	return c.stream(ctx, RouteLogs, values, func(body io.Reader, _ pki.Identity) error {
		_, err := io.Copy(to, body)
		return err
	})
}

// Views calls seen with each view of a control-plane node, until the stream breaks.
func (c *Client) Views(ctx context.Context, seen func(View)) error {
	return followStream(ctx, c, RouteView, nil, func(view View) error {
		err := view.Verify(c.trust)
		if err == nil {
			seen(view)
		}
		return err
	})
}

// followStream reads a control-plane node's messages, until the stream breaks or seen fails.
func followStream[Message View | Sites](ctx context.Context, c *Client, route Route, query url.Values, seen func(Message) error) error {
	return c.stream(ctx, route, query, func(body io.Reader, id pki.Identity) error {
		if !id.Has(pki.ControlPlane) {
			return fmt.Errorf("%s is not a control-plane node", id.Name)
		}
		for messages := json.NewDecoder(body); ; {
			var message Message
			if err := messages.Decode(&message); err != nil {
				return err
			}
			if err := seen(message); err != nil {
				return err
			}
		}
	})
}

// Recover starts a new cluster on the node. The snapshot is nil unless it is the source. It
// returns once the new data is in place, which is shortly before etcd serves it.
func (c *Client) Recover(ctx context.Context, recovery Recovery, snapshot io.Reader) (Aside, error) {
	header, err := json.Marshal(recovery)
	if err != nil {
		return Aside{}, err
	}
	req, err := c.request(ctx, RouteRecover, snapshot)
	if err != nil {
		return Aside{}, err
	}
	req.Header.Set(RecoveryHeader, string(header))
	return upload[Aside](c, req)
}

// call also returns who answered.
func call[In, Out any](ctx context.Context, c *Client, route Call[In, Out], in In) (out Out, id pki.Identity, err error) {
	message, err := json.Marshal(in)
	if err != nil {
		return out, id, err
	}
	req, err := c.request(ctx, route.Route(), bytes.NewReader(message))
	if err != nil {
		return out, id, err
	}
	err = c.do(req, func(body io.Reader, from pki.Identity) (err error) {
		id = from
		out, err = Read[Out](body)
		return err
	})
	return out, id, err
}

// upload sends a request whose body is no message, and reads the reply.
func upload[Reply any](c *Client, req *http.Request) (reply Reply, err error) {
	err = c.do(req, func(body io.Reader, _ pki.Identity) (err error) {
		reply, err = Read[Reply](body)
		return err
	})
	return reply, err
}

func (c *Client) stream(ctx context.Context, route Route, query url.Values, read func(io.Reader, pki.Identity) error) error {
	req, err := c.request(ctx, route, nil)
	if err != nil {
		return err
	}
	req.URL.RawQuery = query.Encode()
	return c.do(req, read)
}

func (c *Client) request(ctx context.Context, route Route, body io.Reader) (*http.Request, error) {
	method, path, _ := strings.Cut(string(route), " ")
	return http.NewRequestWithContext(ctx, method, c.peer.URL(plan.NodeAPIPort)+path, body)
}

func (c *Client) do(req *http.Request, read func(io.Reader, pki.Identity) error) error {
	if c.peer.Pool != "" {
		req.Header.Set(CalleeHeader, c.peer.Name)
	}
	if c.clone != "" {
		req.Header.Set(CallerHeader, c.clone)
	}
	if c.by != "" {
		req.Header.Set(ByHeader, c.by)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		if wrong, ok := errors.AsType[*WrongNodeError](err); ok {
			return &WrongNodeError{Want: c.peer.Name, Got: wrong.Got}
		}
		if foreign, ok := asForeign(err); ok {
			return foreign
		}
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			return wrapped.Err // the URL adds nothing to the node's name
		}
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		reported, err := Read[Error](resp.Body)
		if err != nil || reported.Message == "" {
			reported.Message = "the node answered " + resp.Status
		}
		if reported.Code = Code(resp.StatusCode); reported.Code == CodeMisdirected {
			return &WrongNodeError{Want: c.peer.Name, Got: pki.Identity{Name: reported.Message}}
		}
		return &reported
	}
	id, _ := pki.IdentityOf(resp.TLS.PeerCertificates[0])
	return read(resp.Body, id)
}
