package store

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/etcdtest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// onEtcd returns a registry on a real etcd.
func onEtcd(t *testing.T) (*Records, *pki.Root) {
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	return &Records{Etcd: etcdtest.Start(t, "", Dial), Trust: root.Trust}, root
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
