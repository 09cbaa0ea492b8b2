package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/rollout"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func failure[T any](_ T, err error) error { return err }

type emptyKeeper struct{ Keeper }

func (emptyKeeper) Committed(context.Context, string) (nodeapi.Committed, error) {
	return nodeapi.Committed{}, nil
}

func TestWhoMayCallWhat(t *testing.T) {
	// The cluster was made in this machine's future, as a node with a dead clock sees it.
	created := time.Now().AddDate(5, 0, 0)
	root := must.Get(must.Get(pki.NewSecrets("demo", created)).Root())
	identity := func(name string, role pki.Role) pki.Identity {
		return pki.Identity{Name: name, Generation: 1, Roles: []pki.Role{role}}
	}
	credentials := func(root *pki.Root, pair pki.KeyPair) nodeapi.Credentials {
		return nodeapi.Credentials{Trust: root.Trust, Certificate: must.Get(pair.TLS()), Created: created}
	}
	self := identity("cp-1", pki.ControlPlane)
	s := &Server{
		Plan: &plan.Plan{Node: plan.Record{Identity: self}}, Credentials: credentials(root, must.Get(root.Identity(self))),
		Tombstones: peers.OpenTombstones(filepath.Join(t.TempDir(), "tombstones"), root.Trust),
		Keeper:     emptyKeeper{}, Uploads: &rollout.Uploads{Dir: t.TempDir()},
		Status:      func() nodeapi.Status { return nodeapi.Status{} },
		Vouch:       func(nodeapi.VouchQuery) nodeapi.Vouch { return nodeapi.Vouch{} },
		Reboot:      func(context.Context, nodeapi.Reboot) (nodeapi.Rebooting, error) { return nodeapi.Rebooting{}, nil },
		InstallDisk: func(plan.Installation) nodeapi.InstallDisk { return nodeapi.InstallDisk{} },
		Reach:       func(context.Context, string) error { return nil },
	}
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	ctx := t.Context()
	go func() { _ = s.Serve(ctx, listener) }()
	client := func(creds nodeapi.Credentials, expecting string) *nodeapi.Client {
		return nodeapi.NewClient(creds, plan.Peer{Name: expecting, Address: netip.IPv6Loopback()}, func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
		})
	}
	operator := client(credentials(root, must.Get(root.Operator())), "cp-1")
	worker := client(credentials(root, must.Get(root.Identity(identity("w-1", pki.Worker)))), "cp-1")
	peer := client(credentials(root, must.Get(root.Identity(identity("cp-2", pki.ControlPlane)))), "cp-1")
	status := func(c *nodeapi.Client) error { _, err := c.Status(ctx); return err }
	vouch := func(c *nodeapi.Client) error { _, _, err := c.Vouch(ctx, nodeapi.VouchQuery{}); return err }
	reset := func(c *nodeapi.Client) error { _, err := c.Reset(ctx); return err }
	reboot := func(c *nodeapi.Client, boot string) error {
		_, err := c.Reboot(ctx, nodeapi.Reboot{BootID: boot})
		return err
	}
	const upload = "a newer firstboot"
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(upload)))
	download := func(c *nodeapi.Client, digest string) error {
		return c.Artifact(ctx, digest, func(body io.Reader) error {
			if got := string(must.Get(io.ReadAll(body))); got != upload {
				return errors.New("it sent " + got)
			}
			return nil
		})
	}
	tombstone := must.Get(plan.Sign(root, plan.Tombstone{Name: "cp-2", Generation: 1}))
	foreign := must.Get(must.Get(pki.NewSecrets("other", created)).Root())

	for _, row := range []struct {
		name string
		err  error
		want nodeapi.Code
	}{
		{"the operator asks for the status", status(operator), 0},
		{"a control plane does", status(peer), 0},
		{"a worker does", status(worker), nodeapi.CodeForbidden},
		{"a worker offers a plan", worker.Offer(ctx, nil), nodeapi.CodeForbidden},
		{"or gives a turn", worker.Try(ctx, nodeapi.Try{}), nodeapi.CodeForbidden},
		{"or reads the node's plan", failure(worker.RunningPlan(ctx)), nodeapi.CodeForbidden},
		{"or another's committed one", failure(worker.CommittedPlan(ctx, nodeapi.CommittedQuery{Owner: "cp-1"})), nodeapi.CodeForbidden},
		{"or its own", failure(worker.CommittedPlan(ctx, nodeapi.CommittedQuery{Owner: "w-1"})), 0},
		{"a control plane publishes", failure(peer.Publish(ctx, nodeapi.Publication{}, nil)), nodeapi.CodeForbidden},
		{"or uploads", peer.Upload(ctx, digest, strings.NewReader(upload)), nodeapi.CodeForbidden},
		{"a worker asks for a file that was not uploaded", download(worker, digest), nodeapi.CodeNotYet},
		{"the operator uploads it damaged", operator.Upload(ctx, digest, strings.NewReader("damaged")), nodeapi.CodeFailed},
		{"and then whole", operator.Upload(ctx, digest, strings.NewReader(upload)), 0},
		{"the worker asks again", download(worker, digest), 0},
		{"and for what is no digest", download(worker, "firstboot"), nodeapi.CodeInvalid},
		{"a control plane asks for a vouch", vouch(peer), 0},
		{"a worker does", vouch(worker), nodeapi.CodeForbidden},
		{"a control plane resets", reset(peer), nodeapi.CodeForbidden},
		{"or reboots", reboot(peer, "this"), nodeapi.CodeForbidden},
		{"or orders a patch", peer.Patch(ctx, nodeapi.PatchOrder{ID: "a"}), nodeapi.CodeForbidden},
		{"the operator takes a node's turn to patch", operator.Turn(ctx, nodeapi.Turn{}), nodeapi.CodeInvalid},
		{"the operator does", reboot(operator, "this"), 0},
		{"and names no boot", reboot(operator, ""), nodeapi.CodeInvalid},
		{"a control plane asks about the disks", failure(peer.InstallDisk(ctx, plan.Installation{})), nodeapi.CodeForbidden},
		{"the operator asks", failure(operator.InstallDisk(ctx, plan.Installation{})), 0},
		{"a worker asks about its kubelet", worker.Reach(ctx, nodeapi.ReachQuery{Node: "w-1"}), 0},
		{"and about another", worker.Reach(ctx, nodeapi.ReachQuery{Node: "w-2"}), nodeapi.CodeForbidden},
		{"a claim to a node without etcd", worker.Claim(ctx, nodeapi.Claim{}), nodeapi.CodeWrongRole},
		{"another cluster's tombstone", operator.Tombstone(ctx, must.Get(plan.Sign(foreign, plan.Tombstone{Name: "cp-2", Generation: 1}))), nodeapi.CodeInvalid},
		{"this cluster's", operator.Tombstone(ctx, tombstone), 0},
		{"the removed node asks again", vouch(peer), nodeapi.CodeRemoved},
	} {
		if (row.want == 0 && row.err != nil) || (row.want != 0 && !nodeapi.IsCode(row.err, row.want)) {
			t.Errorf("%s: got %v, want code %d", row.name, row.err, row.want)
		}
	}
	if _, ok := errors.AsType[*nodeapi.WrongNodeError](status(client(credentials(root, must.Get(root.Operator())), "cp-3"))); !ok {
		t.Error("cp-1 passed for cp-3")
	}
	if got, ok := errors.AsType[*nodeapi.ForeignError](status(client(credentials(foreign, must.Get(foreign.Operator())), "cp-1"))); !ok || got.Cluster != "demo" {
		t.Errorf("another cluster's operator is told %v", got)
	}
	intruder := credentials(foreign, must.Get(foreign.Operator()))
	intruder.Trust = root.Trust
	if status(client(intruder, "cp-1")) == nil {
		t.Error("another cluster's operator was let in")
	}
}
