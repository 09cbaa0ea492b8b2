// Package fleet is the operator's way to a cluster's machines. It asks each one directly, so it
// works while Kubernetes does not, and it tells the ways in which a machine can fail to answer.
package fleet

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	// dialTimeout is shorter than CallTimeout, so that a machine that is off fails in the dial.
	dialTimeout = 3 * time.Second
	// CallTimeout bounds one question to one node.
	CallTimeout = 6 * time.Second
	// maxCalls bounds the questions in flight, and so the open files. 5,000 machines that are all off take half a minute.
	maxCalls = 500
)

// Node is a machine that the cluster file declares, or once did, or a clone.
type Node struct {
	pki.Identity
	Address netip.Addr
	// Undeclared marks a node that has left the cluster file, but was not removed from the cluster.
	Undeclared bool
	// Removed marks a node that is still declared after its removal. Its generation is the next,
	// which no config has yet.
	Removed bool
	// Pool and ForgetAfter are set for a clone, whose generation is its pool's.
	Pool        string
	ForgetAfter time.Duration
}

// Peer returns the node as others call it.
func (n Node) Peer() plan.Peer { return plan.Peer{Name: n.Name, Address: n.Address, Pool: n.Pool} }

// Fleet is a cluster's machines, with the means to call them. It is safe for concurrent use.
type Fleet struct {
	Nodes []Node
	// Pools have an identity and no address. Their clones are among Nodes only after FindClones.
	Pools []Node
	// Census is what FindClones last heard.
	Census Census
	Trust  *pki.Trust
	// Root is nil for the holder of a credential.
	Root *pki.Root
	// Revoked are the credentials' tombstones in the lock file.
	Revoked []plan.Tombstone
	// Wanted returns, by owner, the outlines of the plans that the cluster file asks for. It may be nil.
	Wanted func() (map[string]string, error)
	// Keys is how far the secrets file has been rotated, or for the holder of a credential the lock file.
	Keys pki.Rotation
	// OwnNetwork is true if the cluster file leaves the pod network to the user.
	OwnNetwork bool
	// Progress, if set, is told how the work on a large cluster gets on.
	Progress io.Writer

	secrets *pki.Secrets
	creds   nodeapi.Credentials
	dial    nodeapi.DialFunc
	slots   chan struct{}

	mu      sync.Mutex
	clients map[plan.Peer]*nodeapi.Client
}

// New returns the fleet of some nodes. A nil dial is a plain TCP dialer.
func New(secrets *pki.Secrets, nodes []Node, dial nodeapi.DialFunc) (*Fleet, error) {
	root, err := secrets.Root()
	if err != nil {
		return nil, err
	}
	pair, err := root.Operator()
	if err != nil {
		return nil, err
	}
	f, err := newFleet(secrets, pair, nodes, dial)
	if err == nil {
		f.Root = root
	}
	return f, err
}

// WithCredential is New without the secrets.
func WithCredential(c *pki.Credential, nodes []Node, dial nodeapi.DialFunc) (*Fleet, error) {
	return newFleet(c.Cluster, c.Pair, nodes, dial)
}

func newFleet(secrets *pki.Secrets, pair pki.KeyPair, nodes []Node, dial nodeapi.DialFunc) (*Fleet, error) {
	trust, err := secrets.Trust()
	if err != nil {
		return nil, err
	}
	cert, err := pair.TLS()
	if err != nil {
		return nil, fmt.Errorf("reading the operator's certificate: %w", err)
	}
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{
			Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 5,
		}}).DialContext
	}
	return &Fleet{
		Nodes: nodes, Trust: trust, secrets: secrets, dial: dial,
		creds:   nodeapi.Credentials{Trust: trust, Certificate: cert, Created: secrets.Created, By: WhoAmI()},
		slots:   make(chan struct{}, maxCalls),
		clients: map[plan.Peer]*nodeapi.Client{},
	}, nil
}

// Of returns a fleet of other nodes, which calls them in the same way.
func (f *Fleet) Of(nodes []Node) *Fleet {
	return &Fleet{Nodes: nodes, Trust: f.Trust, Root: f.Root, secrets: f.secrets, creds: f.creds, dial: f.dial, slots: f.slots, clients: map[plan.Peer]*nodeapi.Client{}}
}

// WhoAmI tells a colleague whom to ask about a call or a rollout.
func WhoAmI() string {
	host, _ := os.Hostname() // either half helps
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}

// Name is the cluster's name.
func (f *Fleet) Name() string { return f.secrets.Cluster }

// Client returns the client of a node's API.
func (f *Fleet) Client(node Node) *nodeapi.Client {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clients[node.Peer()] == nil {
		f.clients[node.Peer()] = nodeapi.NewClient(f.creds, node.Peer(), f.dial)
		if f.Large() && !node.Has(pki.ControlPlane) {
			f.clients[node.Peer()].KeepNoConnection()
		}
	}
	return f.clients[node.Peer()]
}

// Dial connects to a machine as the fleet's own calls do.
func (f *Fleet) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return f.dial(ctx, network, address)
}

// Close drops the connections that are kept between calls.
func (f *Fleet) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, client := range f.clients {
		client.Close()
	}
}

// Node finds a node by its name, in any letter case.
func (f *Fleet) Node(name string) (Node, error) {
	for _, node := range f.Nodes {
		if strings.EqualFold(node.Name, name) {
			return node, nil
		}
	}
	return Node{}, fmt.Errorf("cluster %s has no node %q; its nodes are %s", f.Name(), name, Names(f.Nodes))
}

// Where returns the nodes that pass a test.
func (f *Fleet) Where(keep func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(f.Nodes), func(n Node) bool { return !keep(n) })
}

// With returns the nodes that have a role.
func (f *Fleet) With(role pki.Role) []Node {
	return f.Where(func(n Node) bool { return n.Has(role) })
}

// Declared returns the nodes of the cluster file.
func (f *Fleet) Declared() []Node {
	return f.Where(func(n Node) bool { return !n.Undeclared && n.Pool == "" })
}

// String returns the node's name.
func (n Node) String() string { return n.Name }

// Names lists things for a sentence, as in "a, b and c". It cuts a long list short.
func Names[T fmt.Stringer](things []T) string {
	const most = 8
	var names []string
	for _, thing := range things[:min(len(things), most)] {
		names = append(names, thing.String())
	}
	if len(things) > most {
		names = append(names, fmt.Sprintf("%d more", len(things)-most))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
