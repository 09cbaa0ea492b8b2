package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestClonesOfOneIdentityAreToldApart(t *testing.T) {
	const one, other = "burst-525400000001", "burst-525400000002"
	ctx := t.Context()
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	credentials := func(pair pki.KeyPair, clone string) nodeapi.Credentials {
		return nodeapi.Credentials{Trust: root.Trust, Certificate: must.Get(pair.TLS()), Clone: clone}
	}
	serve := func(record plan.Record) func(nodeapi.Credentials, plan.Peer) *nodeapi.Client {
		s := &Server{
			Plan: &plan.Plan{Node: record}, Credentials: credentials(must.Get(root.Identity(record.Owner())), ""),
			Tombstones: peers.OpenTombstones(filepath.Join(t.TempDir(), "tombstones"), root.Trust), Clones: new(approver.Clones),
			Status: func() nodeapi.Status { return nodeapi.Status{} },
			Reach:  func(context.Context, string) error { return nil },
		}
		listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		go func() { _ = s.Serve(ctx, listener) }()
		return func(creds nodeapi.Credentials, peer plan.Peer) *nodeapi.Client {
			peer.Address = netip.IPv6Loopback()
			return nodeapi.NewClient(creds, peer, func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
			})
		}
	}
	pool := plan.Record{Identity: pki.Identity{Name: "burst", Generation: 1, Roles: []pki.Role{pki.Worker}}, Pool: &plan.Pool{Name: "burst"}}

	callClone, operator := serve(pool.Resolve(plan.Clone{Name: one})), credentials(must.Get(root.Operator()), "")
	if _, err := callClone(operator, plan.Peer{Name: one, Pool: "burst"}).Status(ctx); err != nil {
		t.Error(err)
	}
	_, err := callClone(operator, plan.Peer{Name: other, Pool: "burst"}).Status(ctx)
	if wrong, ok := errors.AsType[*nodeapi.WrongNodeError](err); !ok || wrong.Got.Name != one {
		t.Errorf("a call for the clone that had the address before: %v", err)
	}

	callPlane := serve(plan.Record{Identity: pki.Identity{Name: "cp-1", Generation: 1, Roles: []pki.Role{pki.ControlPlane}}})
	as := func(clone string) *nodeapi.Client {
		return callPlane(credentials(must.Get(root.Identity(pool.Identity)), clone), plan.Peer{Name: "cp-1"})
	}
	if err := as(one).Reach(ctx, nodeapi.ReachQuery{Node: one}); err != nil {
		t.Error(err)
	}
	_, listErr := as(one).Clones(ctx)
	_, enrolledErr := as(one).Enrolled(ctx, plan.Clone{Name: other})
	for name, err := range map[string]error{
		"asks about another's kubelet": as(one).Reach(ctx, nodeapi.ReachQuery{Node: other}),
		"gives a node's name":          as("w-1").Reach(ctx, nodeapi.ReachQuery{Node: "w-1"}),
		"asks about another's record":  enrolledErr,
		"lists the clones":             listErr,
		"forgets one":                  as(one).Forget(ctx, other),
	} {
		if !nodeapi.IsCode(err, nodeapi.CodeForbidden) {
			t.Errorf("a clone %s: %v", name, err)
		}
	}
}
