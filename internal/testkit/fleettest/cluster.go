// Package fleettest fakes a cluster's machines on loopback, behind the node API's real TLS, for the
// unit tests of the operator's commands.
package fleettest

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// The secrets of two clusters, made once since an RSA key takes its time.
var (
	ownSecrets   = sync.OnceValues(func() (*pki.Secrets, error) { return pki.NewSecrets("test", time.Now()) })
	otherSecrets = sync.OnceValues(func() (*pki.Secrets, error) { return pki.NewSecrets("other", time.Now()) })
)

// Cluster is a set of fake machines. Once a command runs, touch it only within Change.
type Cluster struct {
	Fleet      *fleet.Fleet
	Secrets    *pki.Secrets
	Kubernetes *Kubernetes
	// Calls lists the requests that change something, in order, as "NODE ROUTE" or "VERB OBJECT".
	Calls []string
	// Clones is what the control planes list.
	Clones nodeapi.Clones
	// Rollout is what they give as the latest, unless Machine.Routes serves that.
	Rollout nodeapi.Rollout
	// PatchStop is where they say that patching has stopped.
	PatchStop nodeapi.PatchStop

	t        *testing.T
	mu       sync.Mutex
	machines []*Machine
	api      *httptest.Server
}

// New starts a healthy cluster. Nodes named cp-* are control planes with etcd, etcd-* run only etcd,
// and the rest are workers. The first etcd node leads.
func New(t *testing.T, names ...string) *Cluster {
	t.Helper()
	secrets := must.Get(ownSecrets())
	c := &Cluster{t: t, Secrets: secrets}
	var nodes []fleet.Node
	var members []nodeapi.Member
	for i, name := range names {
		node := fleet.Node{
			Identity: pki.Identity{Name: name, Generation: 1, Roles: rolesOf(name)},
			Address:  netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}),
		}
		nodes = append(nodes, node)
		if node.Has(pki.Etcd) {
			members = append(members, nodeapi.Member{Peer: node.Peer(), ID: uint64(i + 1)})
		}
	}
	for _, node := range nodes {
		m := newMachine(c, node, members)
		m.serve(secrets, node.Identity)
		c.machines = append(c.machines, m)
	}

	c.Kubernetes = &Kubernetes{cluster: c}
	serving := must.Get(must.Get(secrets.KubernetesCA.Signer()).Issue(pki.Subject{
		CommonName: "kube-apiserver", Server: true, Addresses: addresses(nodes),
	}, time.Now(), time.Hour))
	c.api = c.listen(c.Kubernetes.routes(), &tls.Config{Certificates: []tls.Certificate{must.Get(serving.TLS())}, ClientAuth: tls.RequireAnyClientCert})

	c.Fleet = must.Get(fleet.New(secrets, nodes, c.dial))
	t.Cleanup(c.Fleet.Close)
	return c
}

func addresses(nodes []fleet.Node) []netip.Addr {
	var all []netip.Addr
	for _, node := range nodes {
		all = append(all, node.Address)
	}
	return all
}

// Change runs a function while no request is being served.
func (c *Cluster) Change(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// Machine finds a machine by its declared name.
func (c *Cluster) Machine(name string) *Machine {
	c.t.Helper()
	for _, m := range c.machines {
		if m.Node.Name == name {
			return m
		}
	}
	c.t.Fatalf("there is no machine %s", name)
	return nil
}

// Lineage returns that of a cluster which a recovery started on a node.
func (c *Cluster) Lineage(count int, node string) nodeapi.Lineage {
	epoch := plan.Epoch{Count: count, Cluster: "recovered", Node: node}
	return nodeapi.Lineage{Cluster: epoch.Cluster, Epoch: count, Proof: must.Get(plan.Sign(c.Fleet.Root, epoch))}
}

func (c *Cluster) listen(handler http.Handler, config *tls.Config) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.Change(func() { handler.ServeHTTP(w, r) })
	}))
	server.TLS, server.Config.ErrorLog = config, log.New(io.Discard, "", 0)
	// Every call dials, so that it meets the machine's present state.
	server.Config.SetKeepAlivesEnabled(false)
	server.StartTLS()
	c.t.Cleanup(server.Close)
	return server
}

// dial stands in for the network: no packet goes to a node's address.
func (c *Cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	to := netip.MustParseAddrPort(address)
	var server *httptest.Server
	var failure error = syscall.EHOSTUNREACH
	var hang bool
	c.Change(func() {
		for _, m := range c.machines {
			if m.Node.Address == to.Addr() {
				server, failure, hang = m.server, m.DialError, m.Hang
			}
		}
	})
	if hang {
		<-ctx.Done()
		failure = ctx.Err()
	}
	if failure != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(to), Err: failure}
	}
	if to.Port() == plan.APIServerPort {
		server = c.api
	}
	return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
}
