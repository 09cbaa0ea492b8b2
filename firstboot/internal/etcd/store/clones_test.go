package store

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// onEtcd returns a registry on a real etcd.
func onEtcd(t *testing.T) (*Records, *pki.Root) {
	bin := os.Getenv("REKINDLE_ETCD_BIN")
	if bin == "" {
		t.Skip("REKINDLE_ETCD_BIN is not set")
	}
	ctx := t.Context()
	t.Chdir(t.TempDir()) // a socket's path must be short
	etcd := exec.CommandContext(ctx, filepath.Join(bin, "etcd"), "--data-dir=data", "--unsafe-no-fsync",
		"--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0",
		"--listen-peer-urls=unix://peer:0", "--initial-advertise-peer-urls=unix://peer:0", "--initial-cluster=default=unix://peer:0")
	if err := etcd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = etcd.Wait() })
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	r := &Records{Etcd: must.Get(Dial(nil, "unix://client:0")), Trust: root.Trust}
	t.Cleanup(func() { _ = r.Etcd.Close() })
	must.Get(r.Etcd.Get(ctx, "up")) // it waits for etcd
	return r, root
}

// Several approvers work at once, each from what it has read.
func TestAStaleVerdictOnACloneChangesNothing(t *testing.T) {
	r, root := onEtcd(t)
	ctx := t.Context()
	const name = "burst-525400000001"
	pool := plan.Record{Identity: pki.Identity{Name: "burst"}, Pool: &plan.Pool{Name: "burst", Ranges: []netip.Prefix{netip.MustParsePrefix("192.0.2.128/25")}}}
	at := func(address string) Entry {
		clone := plan.Clone{Name: name, Addresses: []netip.Addr{netip.MustParseAddr(address)}}
		return Entry{Signed: must.Get(plan.Sign(root, pool)), Record: pool.Resolve(clone), Clone: clone, Enrolment: address}
	}
	expect := func(what string, err, want error, holder string) {
		t.Helper()
		entry, enrolled, readErr := r.Entry(ctx, name)
		if !errors.Is(err, want) || readErr != nil || enrolled != (holder != "") || enrolled && entry.Record.Peer().Address.String() != holder {
			t.Fatalf("%s: got %v, and the name is at %v (%v); want %v and %q", what, err, entry.Record.Addresses, readErr, want, holder)
		}
	}
	first, twin := at("192.0.2.131"), at("192.0.2.132")
	expect("the first enrols", r.EnrolOver(ctx, nil, first), nil, "192.0.2.131")
	expect("a twin was judged before that", r.EnrolOver(ctx, nil, twin), ErrOvertaken, "192.0.2.131")
	expect("it is judged against the first", r.EnrolOver(ctx, &first, twin), nil, "192.0.2.132")
	expect("the first is forgotten", r.Forget(ctx, &first), ErrOvertaken, "192.0.2.132")
	expect("the twin is", r.Forget(ctx, &twin), nil, "")
	expect("a record outside the ranges", r.EnrolOver(ctx, nil, at("192.0.2.11")), nil, "")
}
