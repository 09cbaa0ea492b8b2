package rollout

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestWhatIsLeftOver(t *testing.T) {
	// A node is written as NAME@N, for the address that ends in N, and with a star if it has the etcd role.
	each := func(nodes string, do func(plan.Record)) {
		for _, node := range strings.Fields(nodes) {
			name, number, _ := strings.Cut(strings.TrimSuffix(node, "*"), "@")
			record := plan.Record{Identity: pki.Identity{Name: name}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2." + number)}}
			if strings.HasSuffix(node, "*") {
				record.Roles = []pki.Role{pki.Etcd}
			}
			do(record)
		}
	}
	for name, row := range map[string]struct{ members, enrolled, published, want string }{
		"nothing has changed":              {"a@1 b@2", "a@1* b@2* w@3", "a@1 b@2 w@3", ""},
		"a member has yet to enrol":        {"a@1 b@2", "a@1*", "", ""},
		"or to start":                      {"a@1 @2", "a@1* w@2", "a@1 w@2", ""},
		"demoted, without any rollout":     {"a@1 b@2", "a@1* b@2", "", "member b"},
		"demoted and moved":                {"a@1 b@2", "a@1* b@7", "", "member b"},
		"renamed":                          {"a@1 c@2", "a@1* b@2* c@2*", "a@1 c@2", "name b"},
		"renamed and demoted":              {"a@1 b@2", "a@1* b@2* w@2", "a@1 w@2", "member b, name b"},
		"renamed, but nobody has said so":  {"a@1", "a@1* v@2 w@2", "", ""},
		"two are swapping their addresses": {"a@1 b@2", "a@1* b@2* w@2", "a@1 b@3 w@2", ""},
		"undeclared, with nobody after it": {"a@1 b@2", "a@1* b@2*", "a@1", ""},
	} {
		var members []nodeapi.Member
		enrolled, published := map[string]*store.Entry{}, Entries{}
		each(row.members, func(r plan.Record) { members = append(members, nodeapi.Member{Peer: r.Peer()}) })
		each(row.enrolled, func(r plan.Record) { enrolled[r.Name] = &store.Entry{Record: r} })
		each(row.published, func(r plan.Record) { published[r.Name] = Entry{Peer: r.Peer()} })
		var got []string
		for _, l := range leftovers(members, enrolled, published) {
			if l.name != nil {
				got = append(got, "name "+l.name.Record.Name)
			} else {
				got = append(got, "member "+l.member.Name)
			}
		}
		if strings.Join(got, ", ") != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestLargePlansAreSentOneAtATime(t *testing.T) {
	k, _ := newKeeper(t)
	large := must.Get(k.Store.committed(t.Context()))["cp-1"]
	large.Size = plan.MaxContent
	first, sent := context.WithCancel(t.Context())
	must.Get(k.Store.toSend(first, large))
	if _, err := k.Store.toSend(t.Context(), large); !errors.Is(err, errBusy) {
		t.Errorf("the second: %v", err)
	}
	sent()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if _, err := k.Store.toSend(t.Context(), large); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
