package server

import (
	"bytes"
	"context"
	"log"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

type onePlan struct {
	Keeper
	sealed []byte
}

func (k onePlan) Committed(context.Context, string) (nodeapi.Committed, error) {
	return nodeapi.Committed{SealedPlan: nodeapi.SealedPlan{Sealed: k.sealed}, Current: true}, nil
}

func TestAPlanGoesOnlyToItsAddressAndComesOnlyFromAKeeper(t *testing.T) {
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	credentials := func(pair pki.KeyPair, err error) nodeapi.Credentials {
		return nodeapi.Credentials{Trust: root.Trust, Certificate: must.Get(must.Get(pair, err).TLS()), By: "ops@laptop"}
	}
	worker := pki.Identity{Name: "w-1", Generation: 1, Roles: []pki.Role{pki.Worker}}
	const home, elsewhere = "127.0.0.2", "127.0.0.3"
	record := plan.Record{Identity: worker, Addresses: []netip.Addr{netip.MustParseAddr(home)}}
	sealed := must.Get(plan.Seal(root, &plan.Plan{Format: plan.Format, Node: record}, 5, "digest"))
	ask := func(role pki.Role, caller nodeapi.Credentials, from string, serial int) (nodeapi.Committed, error) {
		self := pki.Identity{Name: "keeper", Generation: 1, Roles: []pki.Role{role}}
		s := &Server{
			Plan: &plan.Plan{Node: plan.Record{Identity: self}}, Credentials: credentials(root.Identity(self)), Keeper: onePlan{sealed: sealed},
			Tombstones: peers.OpenTombstones(filepath.Join(t.TempDir(), "tombstones"), root.Trust),
		}
		listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		go func() { _ = s.Serve(t.Context(), listener) }()
		return nodeapi.NewClient(caller, plan.Peer{Address: netip.IPv6Loopback()}, func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(ctx, network, listener.Addr().String())
		}).CommittedPlan(t.Context(), nodeapi.CommittedQuery{Owner: "w-1", Serial: serial})
	}
	node := credentials(root.Identity(worker))
	if got, err := ask(pki.ControlPlane, node, home, 1); !bytes.Equal(got.Sealed, sealed) {
		t.Errorf("its own address got no plan: %v", err)
	}
	if _, err := ask(pki.ControlPlane, node, elsewhere, 5); !nodeapi.IsCode(err, nodeapi.CodeForbidden) {
		t.Errorf("another address got %v", err)
	}
	if got, err := ask(pki.ControlPlane, node, elsewhere, 6); err != nil || got.Sealed != nil || !got.Current {
		t.Errorf("a node that has moved got %+v, %v", got, err)
	}
	if _, err := ask(pki.Worker, node, home, 1); err == nil {
		t.Error("a worker was believed")
	}

	said := make(lines, 1)
	defer log.SetOutput(log.Writer())
	log.SetOutput(said)
	must.Get(ask(pki.Etcd, credentials(root.Operator()), elsewhere, 0))
	if line := <-said; !strings.Contains(line, `call="POST /v1/plan/committed" identity=`+pki.OperatorName+" from=127.0.0.3 by=ops@laptop") {
		t.Errorf("the log has %q", line)
	}
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}
